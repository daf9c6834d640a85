# Two groups with different policies, in a namespace of their own.
# Try: orchctl -n shop describe job shop
apiVersion: v1
kind: Namespace
metadata:
  name: shop
---
apiVersion: orch.dev/v1
kind: Job
metadata:
  name: shop
  namespace: shop
  labels: {team: web}
spec:
  groups:
    - name: web
      count: 2
      # Three restarts on the same node, then another node.
      restart: {attempts: 3, interval: 10m, delay: 2s}
      reschedule: {delay: 5s, maxDelay: 1m}
      tasks:
        - &task
          name: server
          command:
            - /bin/sh
            - -c
            - |
              trap 'echo "$ORCH_TASK is stopping"; exit 0' TERM
              while true; do
                echo "$ORCH_TASK $ORCH_INDEX runs release $RELEASE"
                sleep 15 &
                wait
              done
          env: {RELEASE: 1.10}
          resources: {cpu: 50m, memory: 16Mi}
          stop: {signal: SIGTERM, timeout: 5s}
        # The same task under another name, with less log kept.
        - <<: *task
          name: metrics
          logs: {maxFiles: 2, maxFileSize: 1Mi}
    - name: ledger
      # It stays on its node, and never runs twice: no replacement starts while the node is silent.
      restart: {attempts: 5, interval: 1m30s, onExhausted: wait}
      disconnect: {lostAfter: 1h, replace: false}
      tasks:
        - <<: *task
          name: ledger
