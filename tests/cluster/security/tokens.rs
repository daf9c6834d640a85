//! Users' tokens and the join token.

use std::os::unix::fs::MetadataExt;

use orch_api::{Job, Kind, Node, NodePhase, ObjectKey, Reason, Token};
use orch_client::{Kubeconfig, Request};

use super::callers::*;
use crate::harness::*;

#[tokio::test]
async fn a_token_works_until_it_is_revoked_or_expires_and_so_do_its_streams() {
    let cluster = Cluster::with_agents(1).await;
    cluster.launch(&cluster.sleeper("web", 1)).await;
    let file = cluster.sandbox.path("alice.kubeconfig");
    cluster
        .orchctl(&[
            "token",
            "create",
            "alice",
            "--role",
            "developer",
            "--output-file",
            &file,
        ])
        .await;
    assert_eq!(std::fs::metadata(&file).unwrap().mode() & 0o777, 0o600);
    assert!(
        cluster
            .orchctl(&["get", "jobs", "--kubeconfig", &file])
            .await
            .contains("web")
    );
    assert!(cluster.orchctl(&["token", "list"]).await.contains("developer"));
    for (words, complaint) in [
        ("alice", "already exists"),
        ("bob --role vewer", "not found"),
        ("Bob", "is invalid"),
    ] {
        let arguments: Vec<_> = ["token", "create"].into_iter().chain(words.split(' ')).collect();
        assert!(
            run(cluster.orchctl_command(&arguments))
                .await
                .unwrap_err()
                .contains(complaint),
            "{words}"
        );
    }

    let token = Kubeconfig::load(file.as_ref()).unwrap().token().unwrap().to_owned();
    let secret = token.rsplit_once('.').unwrap().1;
    for name in ["store.redb", "audit.log"] {
        let stored = std::fs::read(cluster.servers[0].file(name)).unwrap();
        assert!(!String::from_utf8_lossy(&stored).contains(secret), "{name}");
    }
    let hash = cluster
        .admin
        .get::<Token>(&ObjectKey::global("alice"))
        .await
        .unwrap()
        .hash;
    let with_hash = cluster.admin.with_token(&Token::bearer("alice", &hash)).unwrap();
    assert_eq!(refusal(with_hash.get::<Job>(&key("web")).await), Reason::Unauthorized);

    let alice = cluster.admin.with_token(&token).unwrap();
    let log = Kind::Allocation.path(&cluster.allocations("web").await[0].metadata.key()) + "/log?follow=true";
    let streams = [
        watch(&alice, Kind::Job, &key("")).await.unwrap(),
        alice.send(Request::get(log)).await.unwrap(),
    ];
    let command = cluster.orchctl_command(&[
        "exec",
        "web",
        "--kubeconfig",
        &file,
        "--",
        "sh",
        "-c",
        "echo inside; sleep 600",
    ]);
    let mut exec = Process::spawn(&cluster.sandbox, Site::Loopback, "exec", command);
    exec.prints("inside").await;
    cluster.orchctl(&["token", "revoke", "alice"]).await;
    assert!(
        !exec.exit().await.success() && exec.output().contains("revoked"),
        "{}",
        exec.output()
    );
    let audit = || std::fs::read_to_string(cluster.servers[0].file("audit.log")).unwrap();
    until("the exec is in the audit log", async || {
        audit().contains(r#""program":"sh""#)
    })
    .await;
    assert!(!audit().contains("inside"));
    for stream in streams {
        ends(stream).await;
    }
    bearer(&cluster, "alice --role developer").await;
    assert_eq!(refusal(alice.get::<Job>(&key("web")).await), Reason::Unauthorized);

    let brief = user(&cluster, "brief --role viewer --ttl 5s").await;
    ends(watch(&brief, Kind::Job, &key("")).await.unwrap()).await;
    assert!(
        brief
            .get::<Job>(&key("web"))
            .await
            .unwrap_err()
            .to_string()
            .contains("expired")
    );
}

#[tokio::test]
async fn a_rotation_ends_the_old_join_token_and_no_node() {
    let mut cluster = Cluster::with_agents(1).await;
    let old = join_token(&cluster.servers[0]);
    assert_eq!(cluster.orchctl(&["token", "join"]).await, old);
    let (enrolled, _) = node(&cluster, "early").await;

    let new = cluster.orchctl(&["token", "join", "--rotate"]).await;
    assert_eq!(
        refusal(enrol(&joiner(&cluster, &old), "late").await),
        Reason::Unauthorized
    );
    enrol(&joiner(&cluster, &new), "late").await.unwrap();
    enrol(&enrolled, "early").await.unwrap();
    until("the file has the new token", async || {
        join_token(&cluster.servers[0]) == new
    })
    .await;

    cluster.servers[0].process.terminate().await;
    cluster.servers[0].process.start();
    cluster.servers[0].ready().await;
    assert_eq!(join_token(&cluster.servers[0]), new);
    assert_eq!(
        refusal(enrol(&joiner(&cluster, &old), "later").await),
        Reason::Unauthorized
    );
    cluster.add_agent().await;
}

#[tokio::test]
async fn an_agent_with_a_taken_name_waits_and_then_inherits_nothing() {
    let mut cluster = Cluster::start(Plan::embedded(&["server", "--heartbeat-ttl", "4s"])).await;
    cluster.add_agent().await;
    cluster.launch(&cluster.sleeper("web", 1)).await;
    let name = ObjectKey::global("node-0");
    let uid = async |cluster: &Cluster| Some(cluster.admin.get::<Node>(&name).await.ok()?.metadata.uid);
    let first = uid(&cluster).await;
    let old = cluster.allocations("web").await.remove(0);

    let server = &cluster.servers[0];
    let mut command = cluster.sandbox.command(ORCH);
    command.args([
        "agent",
        "--server",
        &server.url().to_string(),
        "--token-file",
        &server.file("join-token"),
    ]);
    command.args(["--name", "node-0", "--data-dir", &cluster.sandbox.path("twin")]);
    let twin = Process::spawn(&cluster.sandbox, Site::Loopback, "twin", command);
    twin.prints("in use by another agent").await;
    assert_eq!(uid(&cluster).await, first);

    cluster.agents[0].kill();
    until("the twin has the name", async || {
        uid(&cluster).await.is_some_and(|uid| Some(uid) != first)
    })
    .await;
    cluster.node_turns("node-0", NodePhase::Ready).await;
    until("the job runs as a new allocation", async || cluster.starts("web") == 2).await;
    let all = cluster.allocations("web").await;
    assert!(
        all.iter()
            .all(|one| (one.metadata.uid == old.metadata.uid) == (Some(one.spec.node_uid) == first))
    );
}

#[tokio::test]
async fn a_restore_keeps_the_present_credentials_and_revives_no_old_one() {
    let cluster = Cluster::with_agents(0).await;
    let revoked = user(&cluster, "revoked --role viewer").await;
    let old_join = join_token(&cluster.servers[0]);
    let file = cluster.sandbox.path("snapshot");
    cluster.orchctl(&["snapshot", "save", &file]).await;
    cluster.orchctl(&["token", "revoke", "revoked"]).await;
    let recent = user(&cluster, "recent --role viewer").await;
    let new_join = cluster.orchctl(&["token", "join", "--rotate"]).await;

    cluster.orchctl(&["snapshot", "restore", "--yes", &file]).await;
    recent.list::<Job>("default", "", "").await.unwrap();
    assert_eq!(
        refusal(revoked.list::<Job>("default", "", "").await),
        Reason::Unauthorized
    );
    enrol(&joiner(&cluster, &new_join), "a").await.unwrap();
    assert_eq!(
        refusal(enrol(&joiner(&cluster, &old_join), "b").await),
        Reason::Unauthorized
    );
}
