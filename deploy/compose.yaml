# A cluster to try failures on: three members of etcd, three servers and two agents. See docs/operators/packaging.md.
x-etcd: &etcd
  image: ${ETCD_IMAGE:-quay.io/coreos/etcd:v3.5.33}
  user: "0"
  restart: unless-stopped
  networks: [store]
  entrypoint:
    - etcd
    - --data-dir=/var/lib/etcd/data
    - --pre-vote
    - --listen-client-urls=http://0.0.0.0:2379
    - --listen-peer-urls=http://0.0.0.0:2380
    - --initial-cluster=etcd-1=http://etcd-1:2380,etcd-2=http://etcd-2:2380,etcd-3=http://etcd-3:2380

x-orch: &orch
  image: ${ORCH_IMAGE:-orch:0.2.0}
  restart: unless-stopped

x-server: &server
  <<: *orch
  depends_on: [etcd-1, etcd-2, etcd-3]
  networks: [default, store]
  environment:
    ORCH_SERVER_DATA_DIR: /var/lib/orch
    ORCH_SERVER_LISTEN: 0.0.0.0:7443
    ORCH_SERVER_ETCD: http://etcd-1:2379,http://etcd-2:2379,http://etcd-3:2379
    # The first server to start makes it, and the others read it.
    ORCH_SERVER_ROOT_KEY_FILE: /var/lib/orch-key/root.key
    ORCH_KUBECONFIG: /var/lib/orch/admin.kubeconfig

x-agent: &agent
  <<: *orch
  # As root, an agent gives each allocation a user of its own.
  user: "0"
  init: true
  depends_on: [join-token]
  command:
    - agent
    - --server=server-1,server-2,server-3
    - --token-file=/etc/orch/join-token
    - --data-dir=/var/lib/orch-agent
    - --docker=off

services:
  etcd-1:
    <<: *etcd
    command: --name=etcd-1 --advertise-client-urls=http://etcd-1:2379 --initial-advertise-peer-urls=http://etcd-1:2380
    volumes: ["etcd-1:/var/lib/etcd"]
  etcd-2:
    <<: *etcd
    command: --name=etcd-2 --advertise-client-urls=http://etcd-2:2379 --initial-advertise-peer-urls=http://etcd-2:2380
    volumes: ["etcd-2:/var/lib/etcd"]
  etcd-3:
    <<: *etcd
    command: --name=etcd-3 --advertise-client-urls=http://etcd-3:2379 --initial-advertise-peer-urls=http://etcd-3:2380
    volumes: ["etcd-3:/var/lib/etcd"]

  server-1:
    <<: *server
    hostname: server-1
    command: server --advertise=server-1
    ports: ["127.0.0.1:${ORCH_PORT:-7443}:7443"]
    volumes: ["server-1:/var/lib/orch", "root-key:/var/lib/orch-key"]
  server-2:
    <<: *server
    hostname: server-2
    command: server --advertise=server-2
    volumes: ["server-2:/var/lib/orch", "root-key:/var/lib/orch-key"]
  server-3:
    <<: *server
    hostname: server-3
    command: server --advertise=server-3
    volumes: ["server-3:/var/lib/orch", "root-key:/var/lib/orch-key"]

  # Hands the agents this one file, and none of the server's other credentials.
  join-token:
    <<: *orch
    user: "0"
    restart: "no"
    network_mode: none
    depends_on: [server-1]
    entrypoint: [sh, -c, "until cp /server/join-token /etc/orch/ 2>/dev/null; do sleep 0.2; done"]
    volumes: ["server-1:/server:ro", "join-token:/etc/orch"]

  agent-1:
    <<: *agent
    hostname: agent-1
    volumes: ["agent-1:/var/lib/orch-agent", "join-token:/etc/orch:ro"]
  agent-2:
    <<: *agent
    hostname: agent-2
    volumes: ["agent-2:/var/lib/orch-agent", "join-token:/etc/orch:ro"]

networks:
  # etcd has no TLS here, so tasks must not reach it.
  store: {internal: true}

volumes:
  etcd-1:
  etcd-2:
  etcd-3:
  server-1:
  server-2:
  server-3:
  root-key:
  join-token:
  agent-1:
  agent-2:
