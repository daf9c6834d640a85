{{- define "orch-ingress.binary" -}}
{{ .Values.binary | default (printf "/opt/orch/%s/orch" (.Values.version | default .Chart.AppVersion)) }}
{{- end }}
