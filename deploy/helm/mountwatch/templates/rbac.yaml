{{- if .Values.clusterCollector.enabled }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "mountwatch.name" . }}-collector
  namespace: {{ .Release.Namespace }}
  labels: {{- include "mountwatch.labels" (list . "collector") | nindent 4 }}
  annotations: {{ toJson .Values.clusterCollector.serviceAccountAnnotations }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "mountwatch.name" . }}-collector
  labels: {{- include "mountwatch.labels" (list . "collector") | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [events, nodes, pods, persistentvolumes, persistentvolumeclaims]
    verbs: [list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [volumeattachments, csinodes]
    verbs: [list, watch]
  # Only diagnoses read these. Without one, the checks that need it say so.
  - apiGroups: [""]
    resources: [resourcequotas]
    verbs: [list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses, csidrivers]
    verbs: [list, watch]
  - apiGroups: [snapshot.storage.k8s.io]
    resources: [volumesnapshots]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [deployments, daemonsets]
    verbs: [list, watch]
  # Its UID tells this cluster from another of the same name.
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: [kube-system]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "mountwatch.name" . }}-collector
  labels: {{- include "mountwatch.labels" (list . "collector") | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ include "mountwatch.name" . }}-collector
subjects:
  - kind: ServiceAccount
    name: {{ include "mountwatch.name" . }}-collector
    namespace: {{ .Release.Namespace }}
{{- end }}
