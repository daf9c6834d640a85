# A web server at a public address. `orch dev` serves it at http://shop.example.localhost:8080.
apiVersion: orch.dev/v1
kind: Job
metadata:
  name: shop
spec:
  groups:
    - name: web
      count: 2
      ports:
        - name: http
      services:
        - name: shop
          port: http
          routes:
            - {host: shop.example, tls: auto}
      tasks:
        - name: server
          command:
            - sh
            - -c
            - cd "$ORCH_LOCAL_DIR"; echo "Hello from $ORCH_ALLOCATION" > index.html; exec python3 -m http.server "$ORCH_PORT_http"
