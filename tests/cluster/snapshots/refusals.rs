//! A file that cannot be trusted changes nothing.

use futures::stream;
use orch_api::{Binary, Event, Reason, Secret};
use orch_client::{Client, ClientError, Request};
use orch_snapshot::{Decoder, Encoder, RECONCILE_PATH, SNAPSHOT_PATH};

use crate::harness::*;

/// Past the checks of orchctl.
async fn upload(client: &Client, file: &[u8]) -> Result<(), ClientError> {
    let request = Request::new("PUT".parse().unwrap(), SNAPSHOT_PATH);
    client
        .send(request.stream(stream::iter([Ok(file.to_vec().into())])))
        .await
        .map(drop)
}

/// Without its events, under a checksum that fits and the signature that it had.
fn edited(file: &[u8]) -> Vec<u8> {
    let mut decoder = Decoder::default();
    let records = decoder.push(file).unwrap();
    let summary = decoder.finish().unwrap();
    let mut encoder = Encoder::new(&summary.header);
    records
        .iter()
        .filter(|one| !one.key.starts_with("events/"))
        .for_each(|one| encoder.record(&one.key, &one.value));
    encoder.finish(|_| summary.signature.to_vec()).into()
}

#[tokio::test]
async fn a_truncated_altered_or_wrongly_keyed_snapshot_is_refused() {
    let (cluster, stranger) = tokio::join!(Cluster::with_agents(0), Cluster::with_agents(0));
    cluster.admin.create(&note("before", "needle")).await.unwrap();
    let path = cluster.save_snapshot("good").await;
    let good = std::fs::read(&path).unwrap();
    let witness = cluster.admin.create(&note("after", "")).await.unwrap();
    let mut flipped = good.clone();
    flipped[memchr::memmem::find(&good, b"needle").unwrap()] ^= 1;

    for (file, cause) in [
        (Vec::new(), "cut short"),
        (good[..good.len() / 2].to_vec(), "cut short"),
        (good[..good.len() - 1].to_vec(), "cut short"),
        (flipped, "checksum does not match"),
        (edited(&good), "signature does not match"),
        (
            std::fs::read(stranger.save_snapshot("foreign").await).unwrap(),
            "needs the root key",
        ),
        (b"kind: Job\n".to_vec(), "not an orch snapshot"),
    ] {
        let bad = cluster.sandbox.path("bad");
        std::fs::write(&bad, &file).unwrap();
        let printed = run(cluster.orchctl_command(&["snapshot", "restore", &bad, "--yes"]))
            .await
            .unwrap_err();
        let answer = upload(&cluster.admin, &file).await.unwrap_err();
        assert!(
            printed.contains(cause) && answer.to_string().contains(cause),
            "{cause}: {printed} {answer}"
        );
        assert_eq!(answer.reason(), Some(Reason::BadRequest));
    }

    let unasked = run(cluster.orchctl_command(&["snapshot", "restore", &path]))
        .await
        .unwrap_err();
    assert!(unasked.contains("--yes"), "{unasked}");
    let kubeconfig = cluster.servers[0].kubeconfig("controllers/garbage-collector");
    let controller = cluster.admin.with_token(kubeconfig.token().unwrap()).unwrap();
    assert_eq!(refusal(upload(&controller, &good).await), Reason::Forbidden);
    for request in [Request::get(SNAPSHOT_PATH), Request::post(RECONCILE_PATH)] {
        assert_eq!(refusal(controller.send(request).await), Reason::Forbidden);
    }

    // Even its version is the same, so no new epoch began.
    assert_eq!(cluster.admin.get::<Event>(&key("after")).await.unwrap(), witness);
    assert_eq!(cluster.last_restore().await, None);
}

#[tokio::test]
async fn a_snapshot_is_refused_with_a_root_key_file_from_before_its_wrapping_key() {
    let mut cluster = Cluster::with_agents(0).await;
    let root_key = cluster.servers[0].file("root.key");
    let outdated = std::fs::read(&root_key).unwrap();
    let data = [("password".into(), Binary("swordfish".into()))].into();
    cluster
        .admin
        .create(&Secret {
            metadata: named("login"),
            data,
            ..Secret::default()
        })
        .await
        .unwrap();
    let wrapping_key = async || {
        cluster
            .admin
            .get::<orch_api::Keyring>(&orch_api::Keyring::key())
            .await
            .unwrap()
            .status
            .wrapping_key
    };
    let first = wrapping_key().await;
    let mut rotate = cluster.sandbox.command(ORCH);
    rotate.args(["root-key", "rotate", &root_key]);
    run(rotate).await.unwrap();
    until("the keys are wrapped anew", async || wrapping_key().await != first).await;
    let file = cluster.save_snapshot("backup").await;

    cluster.lose_servers();
    std::fs::write(&root_key, outdated).unwrap();
    cluster.start_servers().await;
    let printed = run(cluster.orchctl_command(&["snapshot", "restore", &file, "--yes"]))
        .await
        .unwrap_err();
    assert!(
        printed.contains("wrapping key") && printed.contains("nothing was changed"),
        "{printed}"
    );
    assert_eq!(cluster.last_restore().await, None);
}

#[tokio::test]
async fn a_snapshot_that_a_live_member_could_not_read_is_refused() {
    let mut cluster = Cluster::with_agents(0).await;
    until("the cluster has a version", async || {
        let object = cluster.admin.get::<orch_api::Cluster>(&orch_api::Cluster::key()).await;
        object.unwrap().status.version.is_some()
    })
    .await;
    let file = cluster.save_snapshot("backup").await;
    cluster.lose_servers();
    cluster.restart_first_server(&["--emulate-version", "0.1.0"]).await;
    let printed = run(cluster.orchctl_command(&["snapshot", "restore", &file, "--yes"]))
        .await
        .unwrap_err();
    assert!(
        printed.contains("first upgrade") && printed.contains("(0.1.0)"),
        "{printed}"
    );
    assert_eq!(cluster.last_restore().await, None);
}
