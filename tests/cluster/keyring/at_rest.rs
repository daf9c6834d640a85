//! What can be found on disk, and what rotations keep.

use std::collections::BTreeMap;
use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD_NO_PAD, URL_SAFE_NO_PAD};
use orch_api::wire::{Batch, Write};
use orch_api::{Reason, Secret};

use super::{keyring, secret};
use crate::harness::{Cluster, ORCH, Plan, eventually, key, run, until};

const KNOWN: &str = "correct-horse-battery-staple-7?>~";

/// As text, UTF-16, hexadecimal, and base64 once or twice at each alignment.
fn encodings() -> Vec<Vec<u8>> {
    let in_base64 = |text: &[u8]| -> Vec<Vec<u8>> {
        let aligned = (0..3).map(|skipped| &text[skipped..][..(text.len() - skipped) / 3 * 3]);
        aligned
            .flat_map(|part| [STANDARD_NO_PAD.encode(part).into(), URL_SAFE_NO_PAD.encode(part).into()])
            .collect()
    };
    let hexadecimal: String = KNOWN.bytes().map(|byte| format!("{byte:02x}")).collect();
    let wide = KNOWN.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let plain = vec![
        KNOWN.into(),
        wide,
        hexadecimal.to_uppercase().into(),
        hexadecimal.into(),
    ];
    [
        plain,
        in_base64(KNOWN.as_bytes()),
        in_base64(STANDARD_NO_PAD.encode(KNOWN).as_bytes()),
    ]
    .concat()
}

/// The files under `folder` that hold one of `needles`.
fn search(folder: &Path, needles: &[Vec<u8>]) -> Vec<String> {
    let mut found = Vec::new();
    for entry in std::fs::read_dir(folder).unwrap().flatten() {
        let path = entry.path();
        let kind = entry.file_type().unwrap();
        if kind.is_dir() {
            found.extend(search(&path, needles));
        } else if let Some(bytes) = kind.is_file().then(|| std::fs::read(&path).ok()).flatten()
            && needles
                .iter()
                .any(|needle| memchr::memmem::find(&bytes, needle).is_some())
        {
            found.push(path.display().to_string());
        }
    }
    found
}

async fn nothing_on_disk_shows_a_secret(plan: Plan) {
    let cluster = Cluster::start(plan).await;
    let inputs = tempfile::tempdir().unwrap();
    let manifest = inputs.path().join("secret.yaml").display().to_string();
    let text = format!("{{apiVersion: v1, kind: Secret, metadata: {{name: applied}}, stringData: {{a: '{KNOWN}'}}}}");
    std::fs::write(&manifest, text).unwrap();
    cluster.orchctl(&["apply", "-f", &manifest]).await;
    let mut annotated = secret("annotated", KNOWN);
    let applied = format!(r#"{{"stringData": {{"password": "{KNOWN}"}}}}"#);
    annotated.metadata.annotations = [("kubectl.kubernetes.io/last-applied-configuration", applied)]
        .into_iter()
        .collect();
    let stored = cluster.admin.create(&annotated).await.unwrap();
    assert!(!format!("{:?}", stored.metadata).contains(KNOWN));
    let refused = cluster
        .admin
        .patch::<Secret>(&key("applied"), &serde_json::json!({"data": {"a": KNOWN}}))
        .await;
    assert!(!refused.unwrap_err().to_string().contains(KNOWN));
    assert!(
        cluster
            .orchctl(&["keyring", "rotate", "--wait"])
            .await
            .contains("key 2")
    );
    assert_eq!(
        cluster.admin.get::<Secret>(&key("applied")).await.unwrap().data["a"].0,
        KNOWN.as_bytes()
    );

    cluster
        .orchctl(&["snapshot", "save", &cluster.sandbox.path("taken.snapshot")])
        .await;

    let folder = cluster.sandbox.path("");
    assert_eq!(search(folder.as_ref(), &encodings()), [""; 0]);
    let with_its_name = search(folder.as_ref(), &["secrets/default/applied".into()]).join(" ");
    let is_reached = |part| with_its_name.contains(part);
    assert!(
        is_reached("taken.snapshot") && (is_reached("store.redb") || is_reached(".wal")),
        "{with_its_name}"
    );
}

#[tokio::test]
async fn nothing_in_the_data_folder_shows_a_secret() {
    nothing_on_disk_shows_a_secret(Plan::embedded(&["server", "--log-level", "debug"])).await;
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn nothing_in_etcd_shows_a_secret() {
    nothing_on_disk_shows_a_secret(Plan::on_etcd(&["server", "--log-level", "debug"], 2)).await;
}

#[tokio::test]
async fn a_rotation_under_edits_and_kills_loses_nothing() {
    const COUNT: usize = 1500;
    let mut cluster = Cluster::with_agents(0).await;
    let mut values: BTreeMap<_, _> = (0..COUNT)
        .map(|index| (format!("s{index}"), "first".to_owned()))
        .collect();
    let transactions = values
        .iter()
        .map(|(name, value)| vec![Write::create(&secret(name, value))])
        .collect();
    let reply = cluster
        .admin
        .batch(&Batch {
            fence: None,
            transactions,
        })
        .await
        .unwrap();
    assert_eq!(reply.failures.iter().flatten().next(), None);
    cluster.orchctl(&["keyring", "rotate"]).await;

    let mut random = fastrand::Rng::with_seed(5);
    let mut kills = 0;
    until("the rotation ends", async || {
        let name = format!("s{}", random.usize(..COUNT));
        let value = format!("edit {}", random.u64(..));
        cluster.admin.update(&secret(&name, &value)).await.unwrap();
        values.insert(name, value);
        let keyring = keyring(&cluster).await.unwrap();
        let remaining = keyring.status.keys[0].remaining as usize;
        if kills < 2 && (1..COUNT - kills * 200).contains(&remaining) {
            kills += 1;
            cluster.servers[0].process.kill();
            cluster.servers[0].process.start();
            cluster.servers[0].ready().await;
        }
        !keyring.is_rotating()
    })
    .await;
    assert!(kills > 0);

    cluster.servers[0].process.kill();
    cluster.servers[0].process.start();
    cluster.servers[0].ready().await;
    let value_of = |one: Secret| {
        (
            one.metadata.name.into(),
            String::from_utf8_lossy(&one.data["password"].0).into(),
        )
    };
    assert!(
        cluster
            .all::<Secret>("")
            .await
            .into_iter()
            .map(value_of)
            .collect::<BTreeMap<String, String>>()
            == values
    );
    let deleted = cluster
        .admin
        .delete::<orch_api::Keyring>(&orch_api::Keyring::key())
        .await;
    assert_eq!(deleted.unwrap_err().reason(), Some(Reason::Forbidden));
}

#[tokio::test]
async fn the_wrapping_key_rotates_and_an_old_or_missing_root_key_changes_nothing() {
    let mut cluster = Cluster::with_agents(0).await;
    cluster.admin.create(&secret("a", KNOWN)).await.unwrap();
    let file = cluster.servers[0].file("root.key");
    let kubeconfig = cluster.servers[0].file("admin.kubeconfig");
    let root_key = async |cluster: &Cluster, arguments: &[&str]| {
        let mut command = cluster.sandbox.command(ORCH);
        command.args(["root-key", arguments[0], &file]).args(&arguments[1..]);
        run(command).await
    };
    let old_file = std::fs::read(&file).unwrap();
    let added = root_key(&cluster, &["rotate"]).await.unwrap();
    let pruned = eventually("it is in use", async || {
        root_key(&cluster, &["prune", "--kubeconfig", &kubeconfig]).await.ok()
    });
    assert!(pruned.await.contains("removed 1"));
    assert!(added.contains(&keyring(&cluster).await.unwrap().status.wrapping_key));

    let server = &mut cluster.servers[0];
    let new_file = std::fs::read(&file).unwrap();
    server.process.terminate().await;
    for (content, cause) in [
        (Some(old_file), "lacks the wrapping key"),
        (None, "there is no root key"),
    ] {
        content
            .map_or_else(|| std::fs::remove_file(&file), |content| std::fs::write(&file, content))
            .unwrap();
        server.process.start();
        assert!(!server.process.exit().await.success());
        assert!(server.process.output().contains(cause), "{cause}");
    }
    std::fs::write(&file, new_file).unwrap();
    server.process.start();
    server.ready().await;
    assert_eq!(
        cluster.admin.get::<Secret>(&key("a")).await.unwrap().data["password"].0,
        KNOWN.as_bytes()
    );
}
