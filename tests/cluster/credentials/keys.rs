//! The token key and the CA.

use orch_api::ControllerName;
use orch_api::wire::Enrolment;

use super::*;
use crate::inputs::authority_pem;
use crate::security::callers::{authority, ends, enrol, join_token, joiner, node, watch};

#[tokio::test]
async fn a_retired_key_is_good_for_nothing_and_only_a_living_nodes_secret_gets_back_in() {
    let mut cluster = Cluster::with_agents(0).await;
    let file = cluster.servers[0].file("root.key");
    let leaked = cluster.keep_copy(&file, "leaked.key");
    let old_admin = cluster.admin.clone();
    let old_joiner = joiner(&cluster, &join_token(&cluster.servers[0]));
    let (away, uid) = node(&cluster, "away").await;
    let (deleted, _) = node(&cluster, "deleted").await;
    let stream = watch(&old_admin, orch_api::Kind::Job, &key("")).await.unwrap();

    // A controller on another machine has only a copy of its kubeconfig.
    let own = cluster.servers[0].file("controllers/drain.kubeconfig");
    let copy = cluster.keep_copy(&own, "drain.kubeconfig");
    let mut command = cluster.sandbox.command(ORCH);
    command.args(["controller", ControllerName::Drain.as_str(), "--kubeconfig", &copy]);
    let remote = Process::spawn(&cluster.sandbox, Site::Loopback, "remote", command);
    let name = eventually("it has joined", async || {
        let members = cluster.all::<orch_api::Member>("").await;
        Some(
            members
                .into_iter()
                .find(|it| it.spec.pid == remote.pid())?
                .metadata
                .name,
        )
    })
    .await;

    cluster.root_key(&format!("rotate {file} --token-key")).await.unwrap();
    cluster.moves_to(1, 0).await;
    old_admin.send(Request::get("/apis")).await.unwrap();
    let before = std::fs::read(&file).unwrap();
    until("only the remote controller keeps the old key", async || {
        let error = cluster.prune(&file, "--timeout 0s").await.unwrap_err();
        error.contains(name.as_str()) && error.contains("copy it again") && error.matches("member/").count() == 1
    })
    .await;
    assert_eq!(std::fs::read(&file).unwrap(), before);
    assert!(
        cluster
            .orchctl(&words("credentials status"))
            .await
            .contains("node/away")
    );
    let pruned = cluster.prune(&file, "--force").await.unwrap();
    assert!(pruned.contains("1 of the token keys"), "{pruned}");

    ends(stream).await;
    for client in [&old_admin, &old_joiner, &away] {
        assert_refused(client).await;
    }
    let server = cluster.servers[0].url();
    let error = cluster
        .root_key(&format!("kubeconfig {leaked} --server {server}"))
        .await;
    assert!(error.unwrap_err().contains("retired"));

    cluster
        .admin
        .delete::<Node>(&ObjectKey::global("deleted"))
        .await
        .unwrap();
    assert_eq!(refusal(enrol(&deleted, "deleted").await), Reason::Unauthorized);
    assert_eq!(refusal(enrol(&old_joiner, "new").await), Reason::Unauthorized);
    let without_secret = Request::post("/apis/orch.dev/v1/nodes/away/enrol").json(&Enrolment {
        secret: "x".repeat(32),
        ..Enrolment::default()
    });
    assert_eq!(refusal(away.send(without_secret).await), Reason::Unauthorized);
    assert_eq!(enrol(&away, "away").await.unwrap().node_uid, uid);
    node(&cluster, "new").await;

    // The controller that was locked out needs only its file.
    std::fs::copy(own, copy).unwrap();
    until("it is back", async || {
        !cluster.stragglers().await.iter().any(|it| it.starts_with("member/"))
    })
    .await;

    // A server that is given the old file takes neither the old key back, nor a start.
    cluster.servers[0].process.terminate().await;
    std::fs::copy(leaked, file).unwrap();
    let process = &mut cluster.servers[0].process;
    process.start();
    assert!(!process.exit().await.success() && process.output().contains("lacks the token key 1"));
}

#[tokio::test]
#[ignore = "needs curl and kubectl"]
async fn clients_of_the_old_ca_go_on_and_one_command_moves_them() {
    let mut cluster = Cluster::with_agents(1).await;
    let file = cluster.servers[0].file("root.key");
    let alice = cluster.sandbox.path("alice");
    let line = format!("token create alice --role viewer -A --output-file {alice}");
    cluster.orchctl(&words(&line)).await;
    let old_admin = cluster.keep_copy(&cluster.servers[0].file("admin.kubeconfig"), "admin");
    let mut authorities = vec![authority_pem(&cluster.servers[0])];
    for number in [1, 2] {
        cluster.root_key(&format!("rotate {file} --ca")).await.unwrap();
        cluster.moves_to(0, number).await;
        authorities.push(authority_pem(&cluster.servers[0]));
    }
    cluster.prune(&file, "").await.unwrap();
    cluster.servers[0].process.terminate().await;
    cluster.start_servers().await;
    assert_eq!(cluster.node_named("node-0").await.status.keys.authority, 2);

    // Go's verifier, and OpenSSL's.
    for kubeconfig in [&alice, &cluster.servers[0].file("admin.kubeconfig")] {
        let mut kubectl = cluster.sandbox.command("kubectl");
        kubectl.args(["get", "nodes", "--kubeconfig", kubeconfig]);
        assert!(run(kubectl).await.unwrap().contains("node-0"));
    }
    for pem in authorities {
        let pinned = cluster.sandbox.path("ca.pem");
        std::fs::write(&pinned, pem).unwrap();
        let mut curl = cluster.sandbox.command("curl");
        curl.args([
            "-fsS",
            "--cacert",
            &pinned,
            &format!("{}/readyz", cluster.servers[0].url()),
        ]);
        run(curl).await.unwrap();
    }

    let current = authority(&cluster.servers[0]);
    assert_ne!(client_of(&alice).authority_der(), current);
    for outcome in ["is now up to date", "was already up to date"] {
        let said = cluster
            .orchctl(&["credentials", "refresh", "--kubeconfig", &alice])
            .await;
        assert!(said.contains(outcome), "{said}");
    }
    let refreshed = client_of(&alice);
    assert_eq!(refreshed.authority_der(), current);
    assert_eq!(
        refusal(refreshed.send(Request::get(CREDENTIALS_PATH)).await),
        Reason::Forbidden
    );

    let bob = cluster.sandbox.path("bob");
    let line = format!("token create bob --output-file {bob} --kubeconfig {old_admin}");
    cluster.orchctl(&words(&line)).await;
    assert_eq!(client_of(&bob).authority_der(), current);
}

#[tokio::test]
async fn an_old_copy_that_was_rotated_by_mistake_moves_the_cluster_to_none_of_its_keys() {
    let mut cluster = Cluster::with_agents(0).await;
    let file = cluster.servers[0].file("root.key");
    let stale = cluster.keep_copy(&file, "stale.key");
    cluster.root_key(&format!("rotate {file} --token-key")).await.unwrap();
    cluster.moves_to(1, 0).await;
    let current = cluster.keep_copy(&file, "current.key");

    cluster.root_key(&format!("rotate {stale} --all")).await.unwrap();
    std::fs::rename(stale, &file).unwrap();
    let is_reported = async || {
        cluster
            .orchctl(&words("credentials status"))
            .await
            .contains("lacks the token key 1")
    };
    until("the file is reported", is_reported).await;
    throughout(seconds(2), async || assert!(is_reported().await)).await;
    assert!(run(cluster.orchctl_command(&["doctor"])).await.is_err());

    cluster.servers[0].process.kill();
    std::fs::rename(current, &file).unwrap();
    cluster.start_servers().await;
    cluster.moves_to(1, 0).await;
}
