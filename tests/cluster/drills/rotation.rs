//! The CA and every key are replaced under load, as docs/operators/rotation.md says, with one agent off throughout.

use std::time::Instant;

use orch_api::{ControllerName, KeyNumbers, Keyring, Lease, Node, NodePhase, ObjectKey};
use orch_client::CurrentCredential;

use crate::credentials::{assert_refused, client_of, words};
use crate::harness::*;
use crate::security::callers::authority;

/// Three servers, each with a root key file of its own, and a process for each controller.
async fn start() -> (Cluster, Vec<Process>) {
    let mut cluster = Cluster::start(Plan::on_etcd(&["apiserver"], 1)).await;
    for name in ["server-1", "server-2"] {
        let file = cluster.keep_copy(&cluster.sandbox.path("root.key"), &format!("{name}.key"));
        let arguments = ["apiserver", "--etcd", &cluster.etcd.urls[0], "--root-key-file", &file];
        let mut server = Server::spawn(&cluster.sandbox, Site::Loopback, name, &arguments);
        server.ready().await;
        cluster.servers.push(server);
    }
    let spawn = |controller: &ControllerName| cluster.spawn_controller(*controller, controller.as_str(), &[]);
    let controllers = ControllerName::ALL.iter().map(spawn).collect();
    cluster.reaches_new_version().await;
    // Like real ones, the agents have a copy of the join token, which nobody replaces.
    let token = cluster.keep_copy(&cluster.servers[0].file("join-token"), "join-token");
    for _ in 0..3 {
        cluster.add_agent_with_token(&token).await;
    }
    (cluster, controllers)
}

fn hand_out(cluster: &Cluster, server: &str) {
    let text = std::fs::read(cluster.sandbox.path("root.key")).unwrap();
    orch_files::write_private(cluster.sandbox.path(&format!("{server}.key")).as_ref(), &text).unwrap();
}

async fn leaders(cluster: &Cluster) -> Vec<String> {
    let leases = cluster.all::<Lease>("").await;
    leases.iter().map(|lease| lease.spec.holder.to_string()).collect()
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn the_ca_and_every_key_are_replaced_under_load_with_one_agent_off() {
    let (mut cluster, mut controllers) = start().await;
    cluster
        .orchctl(&words("create secret generic login --from-literal word=swordfish"))
        .await;
    // One on each node. The cluster waits for the one whose agent is off.
    let mut job = serde_json::json!(cluster.sleeper("web", 3));
    let group = &mut job["spec"]["groups"][0];
    group["disconnect"] = serde_json::json!({"lostAfter": "1h", "replace": false});
    group["tasks"][0]["resources"] = serde_json::json!({"cpu": "2.5"});
    group["tasks"][0]["templates"] =
        serde_json::json!([{"destination": "secrets/word", "data": "{{ secret \"login\" \"word\" }}"}]);
    let processes = cluster.launch(&serde_json::from_value(job).unwrap()).await;
    let old_admin = cluster.keep_copy(&cluster.servers[0].file("admin.kubeconfig"), "old-admin");
    let old_authority = authority(&cluster.servers[0]);
    cluster
        .orchctl(&words("keyring rotate --signing --signs-after 1s --wait"))
        .await;
    let old_keyring: Keyring = cluster.admin.get(&Keyring::key()).await.unwrap();
    let nodes = cluster.node_states().await;
    let old_leaders = leaders(&cluster).await;

    // One writer is a user who never hears of the rotation. The others follow a server's admin.kubeconfig.
    let user = cluster.sandbox.path("user");
    let line = format!("token create user --role admin -A --output-file {user}");
    cluster.orchctl(&words(&line)).await;
    let mut writers = vec![Writer::start_apart(client_of(&user), "user").await];
    for server in &cluster.servers[1..] {
        let credential = CurrentCredential::in_file(server.file("admin.kubeconfig").into(), None);
        let client = server.client().following(credential).unwrap();
        writers.push(Writer::start_apart(client, &server.process.name).await);
    }
    cluster.agents[2].terminate().await;

    let file = cluster.sandbox.path("root.key");
    cluster.root_key(&format!("rotate {file} --all")).await.unwrap();
    hand_out(&cluster, "server-1");
    until("the new keys wait for just the last server", async || {
        let status = cluster.orchctl(&words("credentials status")).await;
        status.matches("waits for the root key file of").count() == 2
    })
    .await;
    assert_eq!(authority(&cluster.servers[0]), old_authority);
    hand_out(&cluster, "server-2");
    let began = Instant::now();
    cluster.moves_to(1, 1).await;
    until("only the agent that is off has not moved", async || {
        cluster.stragglers().await == ["node/node-2"]
    })
    .await;
    report("from the last copy until all have moved", began.elapsed(), seconds(20));

    cluster.orchctl(&words("keyring rotate --wait")).await;
    cluster
        .orchctl(&words("keyring rotate --signing --signs-after 1s --wait"))
        .await;
    for key in &old_keyring.status.signing.keys {
        // Without tokens to wait for, it may be gone already.
        drop(run(cluster.orchctl_command(&["keyring", "withdraw", &key.id])).await);
    }
    let pruned = cluster.prune(&file, "").await.unwrap();
    assert!(pruned.contains("1 of the wrapping keys, 1 of the token keys and 1 of the CAs"));
    hand_out(&cluster, "server-1");
    hand_out(&cluster, "server-2");
    cluster.orchctl(&words("credentials revoke controllers")).await;

    let keyring: Keyring = cluster.admin.get(&Keyring::key()).await.unwrap();
    assert_ne!(keyring.status.wrapping_key, old_keyring.status.wrapping_key);
    assert_eq!(Vec::from_iter(keyring.status.keys.iter().map(|key| key.id)), [2]);
    let [signing_key] = &keyring.status.signing.keys[..] else {
        panic!("{:?}", keyring.status.signing);
    };
    assert!(old_keyring.status.signing.get(&signing_key.id).is_none());
    assert_eq!(signing_key.wrapped_by, keyring.status.wrapping_key);
    for server in &cluster.servers {
        assert_ne!(authority(server), old_authority);
        assert_refused(&client_of(&old_admin).only_to(server.url()).unwrap()).await;
    }

    let began = Instant::now();
    cluster.agents[2].start();
    until("the agent is back, with the new keys", async || {
        let node: Node = cluster.admin.get(&ObjectKey::global("node-2")).await.unwrap();
        let keys = KeyNumbers {
            token_key: 1,
            authority: 1,
        };
        node.status.keys == keys && node.status.phase == NodePhase::Ready && !node.status.agent_stopped
    })
    .await;
    report("until the agent is back", began.elapsed(), seconds(10));

    // Each server reaches each agent, through the others if it must.
    for (server, allocation) in cluster
        .servers
        .iter()
        .cycle()
        .skip(1)
        .zip(cluster.allocations("web").await)
    {
        let line = format!(
            "logs {} --kubeconfig {}",
            allocation.metadata.name,
            server.file("admin.kubeconfig")
        );
        assert!(cluster.orchctl(&words(&line)).await.contains("started"));
    }
    cluster.launch(&cluster.sleeper("new", 3)).await;
    assert_eq!((cluster.running("web", 3).await, cluster.starts("web")), (processes, 3));
    assert_eq!(cluster.node_states().await[..2], nodes[..2]);
    assert_eq!(leaders(&cluster).await, old_leaders);
    assert!(controllers.iter_mut().all(Process::is_running));
    for writer in writers {
        writer.assert_none_failed();
        report(
            "the longest pause in writes",
            writer.finish(&cluster.admin).await,
            seconds(5),
        );
    }

    // The pruned file is still the cluster's.
    cluster.servers[1].process.terminate().await;
    cluster.start_servers().await;
    let line = format!(
        "get secret login -o yaml --kubeconfig {}",
        cluster.servers[1].file("admin.kubeconfig")
    );
    assert!(cluster.orchctl(&words(&line)).await.contains("c3dvcmRmaXNo"));
}
