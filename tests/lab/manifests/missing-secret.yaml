# Never mounts: nothing creates its secret.
apiVersion: v1
kind: Pod
metadata:
  name: missing-secret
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
      secret: {secretName: never-created}
