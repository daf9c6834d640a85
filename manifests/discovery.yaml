# A web server in a container, which finds a back end by discovery and gets a secret through a template.
# It needs Docker, and the program busybox on the node.
# Try: orchctl get services, then fetch / and /api/ from the address of `front`, and change the secret.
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
          command: [httpd, -f, -p, "${ORCH_PORT_http}", -h, /secrets/www, -c, /local/httpd.conf]
          # As the first process of a container, it would ignore SIGTERM.
          stop: {signal: SIGKILL}
          templates:
            # The server reads this for each request, so nothing else has to happen.
            - destination: secrets/www/index.html
              data: |
                The motto is {{ secret "front" "motto" }}
              onChange: {action: none}
            # It reads this once, so it is restarted, which is the default.
            - destination: local/httpd.conf
              data: |
                {{ with first (service "back") }}P:/api/:http://{{ .Address }}:{{ .Port }}/{{ end }}
