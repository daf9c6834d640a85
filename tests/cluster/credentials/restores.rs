//! A restore revives nothing that the cluster has revoked.

use super::*;
use crate::security::callers::{bearer, enrol, join_token, joiner, node};

#[tokio::test]
async fn what_was_revoked_since_the_snapshot_stays_refused() {
    let mut cluster = Cluster::with_agents(0).await;
    let from_file = |name: &str| client_of(&cluster.servers[0].file(&format!("{name}.kubeconfig")));
    let (kept, _) = node(&cluster, "kept").await;
    let (deleted, uid) = node(&cluster, "deleted").await;
    let revoked = [
        from_file("admin"),
        from_file("controllers/scheduler"),
        from_file("controllers/all"),
        cluster.admin.with_token(&bearer(&cluster, "alice").await).unwrap(),
        deleted.clone(),
    ];
    let old_joiner = joiner(&cluster, &join_token(&cluster.servers[0]));
    let snapshot = cluster.save_snapshot("before").await;

    for line in [
        "delete node deleted",
        "token revoke alice",
        "token join --rotate",
        "credentials revoke controllers",
        "credentials revoke admin",
    ] {
        cluster.orchctl(&words(line)).await;
    }
    cluster.admin = cluster.servers[0].roaming_client();
    // The second finds the deleted Node alive.
    for _ in 0..2 {
        cluster.restore_snapshot(&snapshot).await;
        for client in revoked.iter().chain([&old_joiner]) {
            assert_refused(client).await;
        }
        kept.get::<Node>(&ObjectKey::global("kept")).await.unwrap();
    }

    // Neither does the retirement of its key let the deleted Node in by its secret.
    let file = cluster.servers[0].file("root.key");
    cluster.root_key(&format!("rotate {file} --token-key")).await.unwrap();
    cluster.moves_to(1, 0).await;
    cluster.prune(&file, "--force").await.unwrap();
    assert_eq!(refusal(enrol(&deleted, "deleted").await), Reason::Unauthorized);
    let (returned, same_uid) = node(&cluster, "deleted").await;
    assert_eq!(same_uid, uid);
    returned.get::<Node>(&ObjectKey::global("deleted")).await.unwrap();
}

#[tokio::test]
async fn snapshots_from_either_side_of_a_rotation_are_restored_and_no_old_key_returns() {
    let mut cluster = Cluster::with_agents(1).await;
    cluster
        .orchctl(&words("create secret generic a --from-literal b=c"))
        .await;
    let processes = cluster.launch(&cluster.sleeper("web", 1)).await;
    let file = cluster.servers[0].file("root.key");
    let old_admin = cluster.admin.clone();
    let earlier = cluster.save_snapshot("earlier").await;
    cluster.root_key(&format!("rotate {file} --all")).await.unwrap();
    cluster.moves_to(1, 1).await;
    let with_both = cluster.keep_copy(&file, "both.key");
    cluster.prune(&file, "--force").await.unwrap();
    let pruned = cluster.keep_copy(&file, "pruned.key");
    let revoked_admin = cluster.admin.clone();
    cluster.orchctl(&words("credentials revoke admin")).await;
    let later = cluster.save_snapshot("later").await;

    // All servers are lost. A new cluster with the pruned file takes the later snapshot, and the agent returns.
    cluster.lose_servers();
    cluster.start_servers().await;
    cluster.reaches_new_version().await;
    assert_refused(&old_admin).await;
    cluster.restore_snapshot(&later).await;
    assert_refused(&revoked_admin).await;
    cluster.admin = cluster.servers[0].roaming_client();
    cluster.node_turns("node-0", orch_api::NodePhase::Ready).await;
    assert_eq!(cluster.running("web", 1).await, processes);

    let restore = || cluster.orchctl_command(&["snapshot", "restore", &earlier, "--yes"]);
    assert!(run(restore()).await.unwrap_err().contains("from before the prune"));
    std::fs::copy(with_both, &file).unwrap();
    until("the server has read the file", async || run(restore()).await.is_ok()).await;
    assert_refused(&old_admin).await;
    assert_refused(&revoked_admin).await;
    cluster.node_turns("node-0", orch_api::NodePhase::Ready).await;
    assert_eq!(cluster.running("web", 1).await, processes);
    until("the node is known to have moved", async || {
        cluster.stragglers().await.is_empty()
    })
    .await;
    cluster.prune(&file, "").await.unwrap();
    assert_eq!(std::fs::read(&file).unwrap(), std::fs::read(pruned).unwrap());
    assert!(cluster.orchctl(&words("get secret a -o yaml")).await.contains("Yw=="));
}

#[tokio::test]
async fn a_new_cluster_with_a_file_from_before_the_rotation_refuses_a_later_snapshot() {
    let mut cluster = Cluster::with_agents(0).await;
    let file = cluster.servers[0].file("root.key");
    let old_file = cluster.keep_copy(&file, "old.key");
    cluster.root_key(&format!("rotate {file} --ca")).await.unwrap();
    cluster.moves_to(0, 1).await;
    let snapshot = cluster.save_snapshot("later").await;
    cluster.lose_servers();
    std::fs::copy(old_file, file).unwrap();
    cluster.start_servers().await;
    let error = run(cluster.orchctl_command(&["snapshot", "restore", &snapshot, "--yes"])).await;
    assert!(error.unwrap_err().contains("needs the CA 1"));
    assert_eq!(cluster.last_restore().await, None);
}
