# Never mounts: the node has no such directory.
apiVersion: v1
kind: Pod
metadata:
  name: bad-hostpath
  namespace: lab
spec:
  nodeName: lab-node
  serviceAccountName: workload
  containers:
    - name: main
      image: 127.0.0.1:1/none
      volumeMounts:
        - {name: data, mountPath: /data}
  volumes:
    - name: data
      hostPath: {path: /no/such/directory, type: Directory}
