{{/* Short enough that a StatefulSet's revision label, which adds two suffixes, fits in 63 characters. */}}
{{- define "mountwatch.name" -}}
{{- ternary .Release.Name (printf "%s-mountwatch" .Release.Name) (contains "mountwatch" .Release.Name) | trunc 40 | trimSuffix "-" -}}
{{- end }}

{{/* Takes (list ROOT COMPONENT). */}}
{{- define "mountwatch.selector" -}}
app.kubernetes.io/name: mountwatch
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{/* Takes (list ROOT COMPONENT). */}}
{{- define "mountwatch.labels" -}}
{{ include "mountwatch.selector" . }}
app.kubernetes.io/version: {{ (first .).Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ (first .).Release.Service }}
{{- end }}
