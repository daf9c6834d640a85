{{- define "orch.binary" -}}
{{ .Values.binary | default (printf "/opt/orch/%s/orch" (.Values.version | default .Chart.AppVersion)) }}
{{- end }}

{{/* Takes `root`, `component`, and maybe `predecessors`: the components that it takes over from. */}}
{{- define "orch.metadata" -}}
name: {{ printf "%s-%s" .root.Release.Name .component | quote }}
labels:
  app.kubernetes.io/name: {{ .root.Chart.Name }}
  app.kubernetes.io/instance: {{ .root.Release.Name | quote }}
  app.kubernetes.io/component: {{ .component }}
annotations:
  # No part goes unless another has taken over from it, and so an uninstall can be undone.
  helm.sh/resource-policy: keep
  {{- with .predecessors }}
  {{- $prefix := printf "%s-" $.root.Release.Name }}
  orch.dev/takes-over-from: {{ printf "%s%s" $prefix (join (printf ",%s" $prefix) .) | quote }}
  {{- end }}
{{- end }}

{{/* What all groups share. */}}
{{- define "orch.policies" -}}
constraints:
  - {attribute: {{ printf "labels.%s" .Values.nodes.label | quote }}, value: {{ quote .Values.nodes.value }}}
{{- with .Values.nodes.taint }}
tolerations:
  - {key: {{ quote . }}}
{{- end }}
# It never gives up, as there may be nobody left to replace it. The waits let a standby lead while it keeps crashing.
restart: {attempts: 3, interval: 30s, onExhausted: wait}
update:
  minAvailable: 1
  autoRevert: true
  minHealthyTime: {{ quote .Values.update.minHealthyTime }}
  healthyDeadline: {{ quote .Values.update.healthyDeadline }}
{{- end }}

{{/* Takes `name` and `scheme`. */}}
{{- define "orch.services" -}}
services:
  - {name: {{ .name }}, port: http}
  # Apart, so that the metrics of one that is not ready are still collected.
  - {name: {{ .name }}-metrics, port: http}
checks:
  - {name: ready, service: {{ .name }}, port: http, http: {scheme: {{ .scheme }}, path: /readyz}, interval: 1s}
  # An API server does not answer until it has read the store.
  - {name: alive, port: http, http: {scheme: {{ .scheme }}, path: /healthz}, restart: {failures: 12, grace: 10m}}
{{- end }}
