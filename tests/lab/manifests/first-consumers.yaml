# A class that binds for a first consumer and has no provisioner. One pod gets as far as waiting for its claim, of which
# the scheduler says nothing for ten minutes. The other fits on no node.
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: late
provisioner: absent.csi.example
volumeBindingMode: WaitForFirstConsumer
---
apiVersion: v1
kind: Pod
metadata:
  name: consumer
  namespace: lab
spec:
  serviceAccountName: workload
  containers:
    - {name: main, image: 127.0.0.1:1/none}
  volumes:
    - name: data
      ephemeral:
        volumeClaimTemplate:
          spec:
            accessModes: [ReadWriteOnce]
            storageClassName: late
            resources:
              requests: {storage: 1Gi}
---
apiVersion: v1
kind: Pod
metadata:
  name: greedy
  namespace: lab
spec:
  serviceAccountName: workload
  containers:
    - name: main
      image: 127.0.0.1:1/none
      resources:
        requests: {cpu: "999"}
  volumes:
    - name: data
      ephemeral:
        volumeClaimTemplate:
          spec:
            accessModes: [ReadWriteOnce]
            storageClassName: late
            resources:
              requests: {storage: 1Gi}
