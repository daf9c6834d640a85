# Run it with `orchctl apply -f FILE`. Apply it again after each edit.
apiVersion: orch.dev/v1
kind: Job
metadata:
spec:
  type: service           # Or batch, which runs until it succeeds.
  groups:                 # The tasks of a group run together on one node.
    - name: main
      count: 1            # Instances of the group.
      tasks:
        - name: main
          command:
            - /bin/sh
            - -c
            - while true; do echo "$GREETING from $ORCH_ALLOCATION"; sleep 10; done
          env:
            GREETING: Hello
          resources:
            cpu: 100m     # Thousandths of a core.
            memory: 64Mi
