{{- $values := .Values.controllers }}
{{- /* The scheduler's job is there in both layouts, and takes over from the others or hands over to them. */}}
{{- $others := list "heartbeat-expiry" "node-lifecycle" "rescheduler" "drain" "periodic" }}
{{- $others = concat $others (list "csi-attach" "csi-detach" "keyring" "garbage-collector" "certificates") }}
{{- $combined := not (empty $values.combined) }}
{{- range $name := concat (list "scheduler") (ternary (list) $others $combined) }}
{{- $runs := ternary "all" $name $combined }}
{{- $predecessors := ternary $others (ternary (list) (list "scheduler") (eq $name "scheduler")) $combined }}
---
apiVersion: orch.dev/v1
kind: Job
metadata:
  {{- include "orch.metadata" (dict "root" $ "component" $name "predecessors" $predecessors) | nindent 2 }}
spec:
  priority: 100
  dependsOn:
    - {job: {{ printf "%s-apiserver" $.Release.Name | quote }}}
  groups:
    - name: controller
      count: {{ int $values.replicas }}
      distinctNodes: true
      {{- include "orch.policies" $ | nindent 6 }}
      {{- include "orch.services" (dict "name" "orch-controller" "scheme" "http") | nindent 6 }}
      ports:
        - {name: http}
      tasks:
        - name: controller
          user: {{ quote $.Values.user }}
          command: [{{ include "orch.binary" $ | quote }}, controller, {{ $runs }}]
          args:
            - --listen=0.0.0.0:${ORCH_PORT_http}
            - {{ printf "--kubeconfig=%s/controllers/%s.kubeconfig" $.Values.dataDir $runs | quote }}
            {{- if eq $name "scheduler" }}
            - --trial
            {{- end }}
            {{- range $values.args }}
            - {{ quote . }}
            {{- end }}
          resources:
            {{- toYaml (ternary $values.schedulerResources $values.resources (eq $name "scheduler")) | nindent 12 }}
{{- end }}
