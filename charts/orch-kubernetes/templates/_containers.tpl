{{- define "orch.serverContainer" -}}
{{- $name := include "orch.name" . -}}
name: server
image: {{ include "orch.image" . | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
command: [orch, {{ if .Values.controllers.split }}apiserver{{ else }}server{{ end }}]
args:
  - --data-dir=/var/lib/orch
  - --listen=0.0.0.0:7443
  - --root-key-file=/etc/orch/root-key/root.key
  - {{ printf "--etcd=%s" (include "orch.etcdEndpoints" .) | quote }}
  {{- if .Values.externalEtcd.tlsSecret }}
  - --etcd-ca-file=/etc/orch/etcd/ca.crt
  {{- end }}
  {{- if .Values.externalEtcd.clientCertificate }}
  - --etcd-cert-file=/etc/orch/etcd/tls.crt
  - --etcd-key-file=/etc/orch/etcd/tls.key
  {{- end }}
  - --tls-san={{ $name }},{{ $name }}.{{ .Release.Namespace }},{{ $name }}.{{ .Release.Namespace }}.svc
  {{- range .Values.server.tlsNames }}
  - {{ printf "--tls-san=%s" . | quote }}
  {{- end }}
  - {{ printf "--region=%s" .Values.server.region | quote }}
  - --log-level={{ .Values.server.logLevel }}
  {{- range .Values.server.extraArgs }}
  - {{ quote . }}
  {{- end }}
env:
  - {name: ORCH_KUBECONFIG, value: /var/lib/orch/admin.kubeconfig}
ports:
  - {name: api, containerPort: 7443}
# A server answers nothing until it has reached etcd, and loaded the cluster.
startupProbe:
  httpGet: {scheme: HTTPS, port: 7443, path: /readyz}
  periodSeconds: 2
  failureThreshold: 300
readinessProbe:
  httpGet: {scheme: HTTPS, port: 7443, path: /readyz}
  periodSeconds: 2
  timeoutSeconds: 2
  failureThreshold: 2
livenessProbe:
  httpGet: {scheme: HTTPS, port: 7443, path: /healthz}
  timeoutSeconds: 5
  failureThreshold: 6
volumeMounts:
  - {name: data, mountPath: /var/lib/orch}
  - {name: root-key, mountPath: /etc/orch/root-key, readOnly: true}
  {{- if .Values.externalEtcd.tlsSecret }}
  - {name: etcd-tls, mountPath: /etc/orch/etcd, readOnly: true}
  {{- end }}
{{ include "orch.confinement" .Values.server.resources }}
{{- end }}

{{/* They have no readiness probe, as one that failed would take the pod's API server out of the Service. */}}
{{- define "orch.controllerContainers" -}}
{{- $names := list "scheduler" "heartbeat-expiry" "node-lifecycle" "rescheduler" "drain" "periodic" -}}
{{- range $index, $name := concat $names (list "csi-attach" "csi-detach" "keyring" "garbage-collector" "certificates") }}
- name: {{ $name }}
  image: {{ include "orch.image" $ | quote }}
  imagePullPolicy: {{ $.Values.image.pullPolicy }}
  command: [orch, controller, {{ $name }}]
  args:
    - --kubeconfig=/etc/orch/kubeconfig
    - --listen=0.0.0.0:{{ add 7450 $index }}
    - --log-level={{ $.Values.server.logLevel }}
  ports:
    - {name: metrics-{{ $index }}, containerPort: {{ add 7450 $index }}}
  livenessProbe:
    httpGet: {port: {{ add 7450 $index }}, path: /healthz}
    timeoutSeconds: 5
    failureThreshold: 6
  volumeMounts:
    - {name: data, subPath: controllers/{{ $name }}.kubeconfig, mountPath: /etc/orch/kubeconfig, readOnly: true}
  {{- include "orch.confinement" $.Values.controllers.resources | nindent 2 }}
{{- end }}
{{- end }}
