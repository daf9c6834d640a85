{{- $name := include "example.name" . }}
{{- $root := ternary "/" "" (not (empty .Values.image.repository)) }}
apiVersion: orch.dev/v1
kind: Job
metadata:
  {{- include "example.metadata" . | nindent 2 }}
spec:
  groups:
    - name: web
      count: {{ int .Values.count }}
      {{- with .Values.update }}
      update:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      ports:
        - name: http
          {{- with .Values.port }}
          static: {{ int . }}
          {{- end }}
      services:
        - {name: {{ $name | quote }}, port: http}
      checks:
        - {name: ready, port: http, tcp: {}, interval: 1s}
      tasks:
        - name: server
          {{- with .Values.image.repository }}
          image: {{ printf "%s:%s" . ($.Values.image.tag | default $.Chart.AppVersion) | quote }}
          # As the first process of a container, it would ignore SIGTERM.
          stop: {signal: SIGKILL}
          {{- end }}
          command:
            - busybox
            - httpd
            - -f
            - -p
            - ${ORCH_PORT_http}
            - -h
            - {{ $root }}local/www
            {{- if .Values.login.password }}
            - -c
            - ../../secrets/httpd.conf
            {{- end }}
          {{- with .Values.env }}
          env:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          {{- with .Values.resources }}
          resources:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          # The agent fills these in. Their own delimiters keep them apart from the chart's.
          templates:
            {{- range keys .Values.pages | sortAlpha }}
            - destination: local/www/{{ . }}
              delimiters: ["[[", "]]"]
              data: '[[ configMap {{ quote $name }} {{ quote . }} ]]'
              onChange: {action: none}
            {{- end }}
            {{- if .Values.login.password }}
            - destination: secrets/httpd.conf
              delimiters: ["[[", "]]"]
              data: |
                /:[[ secret {{ quote $name }} "login" ]]
            {{- end }}
