# A node with no kubelet. The real attach-detach controller creates
# VolumeAttachments for its pods, and a test plays the CSI attacher by patching
# their status. Its pods stay Pending even once attached.
apiVersion: v1
kind: Node
metadata:
  name: cloud-node
  labels:
    kubernetes.io/hostname: cloud-node
    kubernetes.io/os: linux
    node.kubernetes.io/instance-type: r5.2xlarge
    topology.kubernetes.io/region: us-east-1
    topology.kubernetes.io/zone: us-east-1b
  annotations:
    volumes.kubernetes.io/controller-managed-attach-detach: "true"
# The API server accepts a Node's status on creation.
status:
  capacity: {cpu: "8", memory: 64Gi, pods: "58"}
  allocatable: {cpu: "8", memory: 64Gi, pods: "58"}
  conditions:
    - {type: Ready, status: "True", reason: KubeletReady}
  nodeInfo:
    kubeletVersion: v1.33.5
    operatingSystem: linux
    architecture: amd64
---
apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata:
  name: ebs.csi.aws.com
spec:
  attachRequired: true
