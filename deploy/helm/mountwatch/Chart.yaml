apiVersion: v2
name: mountwatch
description: Finds why Kubernetes volumes fail to attach or mount
type: application
version: 0.1.0
appVersion: 0.1.0
