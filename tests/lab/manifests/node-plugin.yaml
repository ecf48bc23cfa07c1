# A CSI node plugin that tolerates no taint. Its images do not exist.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: ebs-node
  namespace: lab
spec:
  selector:
    matchLabels: {app: ebs-node}
  template:
    metadata:
      labels: {app: ebs-node}
    spec:
      serviceAccountName: workload
      nodeSelector: {kubernetes.io/hostname: cloud-node}
      containers:
        - {name: ebs, image: 127.0.0.1:1/ebs, args: [--drivername=ebs.csi.aws.com]}
        - {name: node-driver-registrar, image: 127.0.0.1:1/registrar}
