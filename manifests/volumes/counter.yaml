# A volume that follows its job from node to node, with no cloud. As root, with orch on the tasks' PATH:
#   orch dev --nodes 2 -f manifests/volumes/counter.yaml
apiVersion: orch.dev/v1
kind: Job
metadata: {name: folders}
spec:
  type: system
  groups:
    - name: plugin
      restart: {onExhausted: wait, interval: 30s}
      tasks:
        - name: plugin
          command: [orch, csi-plugin, --storage, /var/lib/orch-volumes, --node-id, "${ORCH_NODE}"]
          csiPlugin: {id: folders, type: monolith}
---
apiVersion: orch.dev/v1
kind: Volume
metadata: {name: counter}
spec:
  plugin: folders
  capacity: 1Gi
  reclaim: delete
---
apiVersion: orch.dev/v1
kind: Job
metadata: {name: counter}
spec:
  groups:
    - name: counter
      volumes: [{name: data, source: counter}]
      tasks:
        - name: counter
          # Each allocation runs as another user, so the file is left open to the next.
          command: [/bin/sh, -c, "umask 0; echo $ORCH_NODE >> data/starts; cat data/starts; exec sleep infinity"]
          mounts: [{volume: data, path: data}]
