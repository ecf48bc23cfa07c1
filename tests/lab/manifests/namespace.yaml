# Apply this first. The pods use a service account of their own because a new
# namespace refuses pods until a controller has created its default one.
apiVersion: v1
kind: Namespace
metadata:
  name: lab
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: workload
  namespace: lab
# The token is a volume too, and its passing failures would blur those under test.
automountServiceAccountToken: false
