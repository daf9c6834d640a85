//! The kubeconfigs that servers write.

use std::os::unix::fs::MetadataExt;

use orch_api::{ControllerName, Kind, Reason};
use orch_client::Request;
use serde_json::json;

use super::*;
use crate::security::callers::{bearer, ends, watch};

#[tokio::test]
async fn the_administrator_is_revoked_with_all_its_streams_and_the_root_key_gets_back_in() {
    let mut cluster = Cluster::with_agents(1).await;
    let processes = cluster.launch(&cluster.sleeper("web", 1)).await;
    let old = cluster.keep_copy(&cluster.servers[0].file("admin.kubeconfig"), "old");
    let operator = bearer(&cluster, "operator --role admin -A").await;
    let log = Kind::Allocation.path(&cluster.allocations("web").await[0].metadata.key()) + "/log?follow=true";
    let streams = [
        watch(&cluster.admin, Kind::Job, &key("")).await.unwrap(),
        cluster.admin.send(Request::get(log)).await.unwrap(),
    ];
    let command = cluster.orchctl_command(&["exec", "web", "--", "sh", "-c", "echo inside; sleep 600"]);
    let mut exec = Process::spawn(&cluster.sandbox, Site::Loopback, "exec", command);
    exec.prints("inside").await;

    // Neither of these revokes anything.
    for (line, complaint) in [
        ("credentials revoke admin --output-file /proc/none/x", "/proc/none/x"),
        ("credentials revoke controllers --output-file x", "only for"),
    ] {
        let error = run(cluster.orchctl_command(&words(line))).await.unwrap_err();
        assert!(error.contains(complaint), "{error}");
    }
    client_of(&old).send(Request::get("/apis")).await.unwrap();

    let new = cluster.sandbox.path("new");
    let line = format!("credentials revoke admin --output-file {new}");
    cluster.orchctl(&words(&line)).await;
    assert_refused(&client_of(&old)).await;
    assert!(!exec.exit().await.success() && exec.output().contains("revoked"));
    for stream in streams {
        ends(stream).await;
    }
    let refresh = cluster.orchctl_command(&["credentials", "refresh", "--kubeconfig", &old]);
    assert!(run(refresh).await.unwrap_err().contains("was revoked"));
    for file in [&new, &cluster.servers[0].file("admin.kubeconfig")] {
        cluster.orchctl(&["get", "jobs", "--kubeconfig", file]).await;
    }

    // Someone else revokes it, and is not given the new one.
    let request = Request::post(CREDENTIALS_PATH).json(&json!("revokeAdmin"));
    let answer = cluster.admin.with_token(&operator).unwrap().send(request).await;
    let answer: serde_json::Value = answer.unwrap().json().await.unwrap();
    assert!(answer["token"].is_null() && answer["authority"].is_string());
    assert_refused(&client_of(&new)).await;

    let (root_key, server) = (cluster.servers[0].file("root.key"), cluster.servers[0].url());
    let line = format!("kubeconfig {root_key} --server {server} --output-file {new}");
    cluster.root_key(&line).await.unwrap();
    cluster.admin = client_of(&new);
    assert_eq!(cluster.running("web", 1).await, processes);
    cluster.orchctl(&words("credentials revoke admin")).await;
    assert_refused(&cluster.admin).await;

    let other = cluster.sandbox.path("other.key");
    cluster.root_key(&format!("create {other}")).await.unwrap();
    let error = cluster.root_key(&format!("kubeconfig {other} --server {server}")).await;
    assert!(error.unwrap_err().contains("root key file of its cluster"));
}

#[tokio::test]
async fn controllers_follow_their_rewritten_kubeconfigs_and_a_copy_is_refused() {
    let mut cluster = Cluster::with_agents(1).await;
    let mut standby = cluster.spawn_controller(ControllerName::Scheduler, "standby", &[]);
    let renewals = async |cluster: &Cluster, pid: u32| {
        let members = cluster.all::<orch_api::Member>("").await;
        Some(members.into_iter().find(|member| member.spec.pid == pid)?.spec.renewals)
    };
    let before = eventually("it has joined", async || renewals(&cluster, standby.pid()).await).await;
    let file = cluster.servers[0].file("controllers/keyring.kubeconfig");
    let inode = std::fs::metadata(&file).unwrap().ino();
    let old = client_of(&cluster.keep_copy(&file, "old"));
    let stream = watch(&old, Kind::Keyring, &ObjectKey::default()).await.unwrap();

    cluster.orchctl(&words("credentials revoke controllers")).await;
    assert_refused(&old).await;
    ends(stream).await;
    // A container that mounts the file sees the change.
    assert_eq!(std::fs::metadata(&file).unwrap().ino(), inode);
    cluster.launch(&cluster.sleeper("web", 1)).await;
    until("the separate process goes on", async || {
        renewals(&cluster, standby.pid()).await > Some(before)
    })
    .await;
    assert!(standby.is_running() && cluster.servers[0].process.is_running());

    let undo = json!({"status": {"credentials": null}});
    let key = orch_api::Cluster::key();
    let undone = cluster.admin.patch_status::<orch_api::Cluster>(&key, &undo).await;
    assert_eq!(refusal(undone), Reason::Forbidden);
}

#[tokio::test]
async fn a_proxy_takes_up_a_rewritten_kubeconfig() {
    let cluster = Cluster::with_agents(0).await;
    let mut proxy = cluster.start_proxy("first", &[]).await;
    let second = cluster.proxy_credentials("second").await;
    std::fs::rename(second, cluster.sandbox.path("first.kubeconfig")).unwrap();
    cluster.orchctl(&words("token revoke first")).await;
    until("it follows the routes as the second", async || {
        let audit = std::fs::read_to_string(cluster.servers[0].file("audit.log")).unwrap();
        let mut lines = audit.lines().filter(|line| line.contains("clusters/ingress"));
        lines.any(|line| line.contains(r#""user":"second""#) && line.contains(r#""code":200"#))
    })
    .await;
    assert!(proxy.process.is_running());
}
