{{/* The name of every object, and of the service. */}}
{{- define "example.name" -}}
{{ .Release.Name | replace "." "-" }}
{{- end }}

{{- define "example.labels" -}}
{{- $own := dict "app.kubernetes.io/name" .Chart.Name "app.kubernetes.io/instance" .Release.Name -}}
{{ merge $own (.Values.labels | default dict) | toYaml }}
{{- end }}

{{- define "example.metadata" -}}
name: {{ include "example.name" . | quote }}
labels:
  {{- include "example.labels" . | nindent 2 }}
{{- end }}
