# A service that needs only /bin/sh. Try: orchctl logs hello -f
apiVersion: orch.dev/v1
kind: Job
metadata:
  name: hello
spec:
  groups:
    - name: hello
      tasks:
        - name: greet
          command:
            - /bin/sh
            - -c
            - |
              while true; do
                echo "Hello from $ORCH_ALLOCATION on $ORCH_NODE"
                sleep 10
              done
          resources: {cpu: 50m, memory: 16Mi}
