{{- if .Values.nodeCollector.enabled }}
{{- $name := include "mountwatch.name" . }}
{{- $values := .Values.nodeCollector }}
{{- $hasHostZone := eq $values.timeZone "host" }}
{{- if not (or $values.units $values.files) }}
{{- fail "nodeCollector.units or nodeCollector.files must name something to follow" }}
{{- end }}
# It has no rights in Kubernetes, and gives an admission policy something to exempt.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}-node
  namespace: {{ .Release.Namespace }}
  labels: {{- include "mountwatch.labels" (list . "node") | nindent 4 }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ $name }}-node
  namespace: {{ .Release.Namespace }}
  labels: {{- include "mountwatch.labels" (list . "node") | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "mountwatch.selector" (list . "node") | nindent 6 }}
  updateStrategy:
    # A restart loses nothing, as the cursors stay on the host.
    rollingUpdate: {maxUnavailable: 25%}
  template:
    {{- include "mountwatch.pod" (list . "node" "node" $values) | nindent 4 }}
      containers:
        - name: node
          {{- include "mountwatch.container" (list . $values "HTTP") | nindent 10 }}
          command: [mountwatch-collector]
          args:
            - node
            {{- include "mountwatch.collectorArgs" . | nindent 12 }}
            {{- range $values.units }}
            - {{ printf "--unit=%s" . | quote }}
            {{- end }}
            {{- range $values.files }}
            {{- if not (hasPrefix "/var/log/" .) }}
            {{- fail (printf "nodeCollector.files: %s is not under /var/log, which is all that the pod sees" .) }}
            {{- end }}
            - {{ printf "--file=%s" . | quote }}
            {{- end }}
            {{- range $values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: MOUNTWATCH_NODE
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
            - {name: TZ, value: {{ ternary ":/etc/host-localtime" $values.timeZone $hasHostZone | quote }}}
            {{- include "mountwatch.kafkaEnv" . | nindent 12 }}
          ports:
            - {name: http, containerPort: 8750}
          volumeMounts:
            - {name: state, mountPath: /var/lib/mountwatch}
            - {name: var-log, mountPath: /var/log, readOnly: true}
            {{- if $values.units }}
            - {name: run-log, mountPath: /run/log, readOnly: true}
            - {name: machine-id, mountPath: /etc/machine-id, readOnly: true}
            {{- end }}
            {{- if $hasHostZone }}
            # The image's /etc/localtime is a link, and the zone would be taken from its target's name.
            - {name: localtime, mountPath: /etc/host-localtime, readOnly: true}
            {{- end }}
            {{- include "mountwatch.kafkaMount" . | nindent 12 }}
      volumes:
        - name: state
          hostPath: {path: {{ quote $values.stateDir }}, type: DirectoryOrCreate}
        # The journal folders' parents. A host may have only one of the two, and creating
        # /var/log/journal would switch its journald to persistent storage.
        - name: var-log
          hostPath: {path: /var/log, type: Directory}
        {{- if $values.units }}
        - name: run-log
          hostPath: {path: /run/log, type: Directory}
        # journalctl reads only the folder that is named after this id.
        - name: machine-id
          hostPath: {path: /etc/machine-id, type: File}
        {{- end }}
        {{- if $hasHostZone }}
        - name: localtime
          hostPath: {path: /etc/localtime, type: File}
        {{- end }}
        {{- include "mountwatch.kafkaVolume" . | nindent 8 }}
---
{{ include "mountwatch.headless" (list . "node") }}
{{- end }}
