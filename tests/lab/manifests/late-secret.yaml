# Fails to mount until a test runs: kubectl -n lab create secret generic created-late
apiVersion: v1
kind: Pod
metadata:
  name: late-secret
  namespace: lab
spec:
  nodeName: lab-node
  serviceAccountName: workload
  containers:
    - name: main
      image: 127.0.0.1:1/none
      volumeMounts:
        - {name: credentials, mountPath: /credentials}
  volumes:
    - name: credentials
      secret: {secretName: created-late}
