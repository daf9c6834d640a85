apiVersion: orch.dev/v1
kind: Job
metadata:
  name: {{ quote .Release.Name }}
  labels:
    app.kubernetes.io/name: {{ .Chart.Name }}
    app.kubernetes.io/instance: {{ quote .Release.Name }}
spec:
  type: system
  priority: 100
  groups:
    - name: proxy
      constraints:
        - {attribute: {{ printf "labels.%s" .Values.nodes.label | quote }}, value: {{ quote .Values.nodes.value }}}
      {{- with .Values.nodes.taint }}
      tolerations:
        - {key: {{ quote . }}}
      {{- end }}
      # It never gives up, and no wait outlasts the 15s for which the node keeps its sockets open.
      restart: {attempts: 3, interval: 10s, delay: 250ms, onExhausted: wait}
      update:
        autoRevert: true
        minHealthyTime: {{ quote .Values.update.minHealthyTime }}
        healthyDeadline: {{ quote .Values.update.healthyDeadline }}
      ports:
        - {name: http, static: {{ int .Values.httpPort }}, socket: true}
        - {name: https, static: {{ int .Values.httpsPort }}, socket: true}
        {{- range .Values.tcpPorts }}
        - {name: tcp-{{ int . }}, static: {{ int . }}, socket: true}
        {{- end }}
        - {name: status}
      services:
        - {name: orch-ingress, port: status}
        # Apart, so that the metrics of one that is not ready are still collected.
        - {name: orch-ingress-metrics, port: status}
      checks:
        - {name: ready, service: orch-ingress, port: status, http: {path: /readyz}, interval: 1s}
        - {name: token, service: orch-ingress, port: status, http: {path: /tokenz}, interval: 1s}
        - {name: alive, port: status, http: {path: /healthz}, restart: {failures: 6}}
      tasks:
        # With no `user`, it runs as one of its own that has no rights on the node.
        - name: proxy
          command: [{{ include "orch-ingress.binary" . | quote }}, ingress]
          args:
            - --kubeconfig=${ORCH_SECRETS_DIR}/kubeconfig
            - --data-dir=${ORCH_LOCAL_DIR}/ingress
            - --http=0.0.0.0:{{ int .Values.httpPort }}
            - --https=0.0.0.0:{{ int .Values.httpsPort }}
            {{- range .Values.tcpPorts }}
            - --tcp=0.0.0.0:{{ int . }}
            {{- end }}
            - --listen=0.0.0.0:${ORCH_PORT_status}
            {{- if .Values.accessLog }}
            - --access-log
            {{- end }}
            {{- range .Values.args }}
            - {{ quote . }}
            {{- end }}
          # It takes up to 20s to finish its requests.
          stop: {timeout: 30s}
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          templates:
            # The agent fills this in. Its own delimiters keep it apart from the chart's.
            - destination: secrets/kubeconfig
              mode: "0600"
              delimiters: ["[[", "]]"]
              data: '[[ secret {{ quote .Values.secret }} "kubeconfig" ]]'
