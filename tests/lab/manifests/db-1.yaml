# A pod on cloud-node whose EBS volume waits for a test to attach it.
apiVersion: v1
kind: PersistentVolume
metadata:
  name: pv-db-1
spec:
  capacity: {storage: 100Gi}
  accessModes: [ReadWriteOnce]
  storageClassName: gp3
  claimRef: {namespace: lab, name: data-db-1}
  csi:
    driver: ebs.csi.aws.com
    volumeHandle: vol-0a1b2c3d4e5f60001
    fsType: ext4
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: data-db-1
  namespace: lab
spec:
  accessModes: [ReadWriteOnce]
  storageClassName: gp3
  volumeName: pv-db-1
  resources:
    requests: {storage: 100Gi}
---
apiVersion: v1
kind: Pod
metadata:
  name: db-1
  namespace: lab
spec:
  # Scheduled, unlike the pods on lab-node: the scheduler holds it until its claim
  # is bound, so the attach-detach controller never sees an unbound claim.
  nodeSelector: {kubernetes.io/hostname: cloud-node}
  serviceAccountName: workload
  containers:
    - name: main
      image: 127.0.0.1:1/none
      volumeMounts:
        - {name: data, mountPath: /data}
  volumes:
    - name: data
      persistentVolumeClaim: {claimName: data-db-1}
