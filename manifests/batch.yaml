# Three instances that each do a share of the work and end.
# Try: orchctl wait job/squares --for=condition=Complete && orchctl logs squares
apiVersion: orch.dev/v1
kind: Job
metadata:
  name: squares
spec:
  type: batch
  groups:
    - name: worker
      count: 3
      tasks:
        - name: sum
          command:
            - /bin/sh
            - -c
            - |
              first=$((ORCH_INDEX * SHARE + 1))
              last=$((first + SHARE - 1))
              number=$first
              sum=0
              while [ $number -le $last ]; do
                sum=$((sum + number * number))
                number=$((number + 1))
              done
              echo "The squares of $first to $last add up to $sum"
          env: {SHARE: 100}
          resources: {cpu: 50m, memory: 16Mi}
