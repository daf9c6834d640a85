apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "example.metadata" . | nindent 2 }}
data:
  {{- range $name, $text := .Values.pages }}
  {{ $name | quote }}: {{ tpl $text $ | toJson }}
  {{- end }}
