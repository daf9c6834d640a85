{{- if .Values.login.password }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "example.metadata" . | nindent 2 }}
data:
  login: {{ printf "%s:%s" .Values.login.user .Values.login.password | b64enc }}
{{- end }}
