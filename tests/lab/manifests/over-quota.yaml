# A StatefulSet whose claim a quota refuses, so that neither the claim nor its pod comes to exist.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: no-large-class
  namespace: lab
spec:
  hard: {large.storageclass.storage.k8s.io/requests.storage: 1Gi}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: big
  namespace: lab
spec:
  serviceName: big
  selector:
    matchLabels: {app: big}
  template:
    metadata:
      labels: {app: big}
    spec:
      serviceAccountName: workload
      containers:
        - {name: main, image: 127.0.0.1:1/none}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        storageClassName: large
        resources:
          requests: {storage: 2Gi}
