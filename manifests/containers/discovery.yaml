# A web server in a container, which finds a back end by discovery and gets a secret through a template.
# It needs Docker, and the program busybox on the node.
# Try: orchctl get services, then fetch / and /cgi-bin/back from the address of `front`, and change the secret.
apiVersion: v1
kind: Secret
metadata:
  name: front
stringData:
  motto: open sesame
---
apiVersion: orch.dev/v1
kind: Job
metadata:
  name: back
spec:
  groups:
    - name: api
      ports: [{name: http}]
      services: [{name: back, port: http}]
      checks: [{name: ready, port: http, http: {path: /}, interval: 1s}]
      tasks:
        - name: server
          command: [busybox, httpd, -f, -p, "${ORCH_PORT_http}", -h, local]
          templates:
            - destination: local/index.html
              data: |
                Hello from {{ env "ORCH_ALLOCATION" }}
---
apiVersion: orch.dev/v1
kind: Job
metadata:
  name: front
spec:
  groups:
    - name: web
      # The nodes of `orch dev` have a loopback address, which a container on a bridge could not reach.
      network: {mode: host}
      ports: [{name: http}]
      services: [{name: front, port: http}]
      checks: [{name: ready, port: http, http: {path: /}, interval: 1s}]
      tasks:
        - name: server
          image: busybox:1.37
          command: [httpd, -f, -p, "${ORCH_PORT_http}", -h, /secrets/www]
          # As the first process of a container, it would ignore SIGTERM.
          stop: {signal: SIGKILL}
          templates:
            # The server reads these for each request, so it needs no restart when they change.
            - destination: secrets/www/index.html
              data: |
                The motto is {{ secret "front" "motto" }}
              onChange: {action: none}
            - destination: secrets/www/cgi-bin/back
              mode: "0755"
              data: |
                #!/bin/sh
                printf 'Content-Type: text/plain\r\n\r\n'
                {{- range service "back" }}
                wget -q -O - http://{{ .Address }}:{{ .Port }}/
                {{- end }}
              onChange: {action: none}
