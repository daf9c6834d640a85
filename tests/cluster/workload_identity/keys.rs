//! The signing keys through restores, outages and upgrades.

use orch_api::wire::{OPENID_CONFIGURATION_PATH, SigningChange};
use orch_api::{ClusterRoleBinding, Job, Keyring, Kind, Reason, SigningKeys, Span};
use orch_client::Request;
use orch_jwt::Jwt;
use serde_json::json;

use super::stage::*;
use crate::harness::*;
use crate::security::callers::{ends, object, user, watch};

async fn root_key(cluster: &Cluster, arguments: &[&str]) -> Result<String, String> {
    let mut command = cluster.sandbox.command(ORCH);
    command
        .args(["root-key", arguments[0], &cluster.servers[0].file("root.key")])
        .args(&arguments[1..]);
    run(command).await
}

#[tokio::test]
async fn a_withdrawn_key_stays_so_through_a_new_wrapping_key_and_a_restore() {
    let mut stage = Stage::embedded().await;
    let cluster = &stage.cluster;
    let web = stage.run("default/web", json!({"identity": {}})).await;
    let binding = json!({"role": "viewer", "users": ["job:default:web"]});
    cluster
        .admin
        .create(&object::<ClusterRoleBinding>("web", binding))
        .await
        .unwrap();
    let leaked = stage.token(&web).await;
    let snapshot = cluster.save_snapshot("before").await;

    let stream = watch(&stage.calling_with(&leaked), Kind::Job, &key("")).await.unwrap();
    let mistake = run(cluster.orchctl_command(&["keyring", "withdraw", "1"])).await;
    assert!(mistake.unwrap_err().contains("there is no signing key"));
    cluster.orchctl(&["keyring", "withdraw", &key_id(&leaked)]).await;
    ends(stream).await;
    let good = stage.token(&web).await;
    let only_the_good_one_works = async |stage: &Stage| {
        assert!(stage.verifies(&good).await && !stage.verifies(&leaked).await);
        stage.calling_with(&good).get::<Job>(&key("web")).await.unwrap();
        let refused = stage.calling_with(&leaked).get::<Job>(&key("web")).await;
        assert!(refused.unwrap_err().to_string().contains("was withdrawn"));
        assert_eq!(key_id(&stage.token(&web).await), key_id(&good));
    };
    only_the_good_one_works(&stage).await;

    // The controller is shown none, and its writes keep them.
    let kubeconfig = cluster.servers[0].kubeconfig("controllers/keyring");
    let controller = stage.calling_with(kubeconfig.token().unwrap());
    let mut seen = watch(&controller, Kind::Keyring, &Keyring::key()).await.unwrap();
    let seen = String::from_utf8(seen.line().await.unwrap().unwrap().into()).unwrap();
    assert!(seen.contains("activeKey") && !seen.contains("signing"), "{seen}");
    let viewer = user(cluster, "viewer --role viewer -A").await;
    for reader in [&viewer, &stage.node] {
        assert_eq!(refusal(reader.get::<Keyring>(&Keyring::key()).await), Reason::Forbidden);
    }
    let planted = json!({"status": {"signing": {"keys": [{"id": "mine"}], "withdrawn": []}}});
    let before = stage.keyring().await.status.signing;
    let after: Keyring = cluster.admin.patch_status(&Keyring::key(), &planted).await.unwrap();
    assert_eq!(after.status.signing, before);

    let added = root_key(cluster, &["rotate"]).await.unwrap();
    let is_rewrapped = async || {
        let status = stage.keyring().await.status;
        added.contains(&status.wrapping_key) && status.signing.keys[0].wrapped_by == status.wrapping_key
    };
    until("the new wrapping key is in use", is_rewrapped).await;
    cluster.restore_snapshot(&snapshot).await;
    only_the_good_one_works(&stage).await;
    until("the new wrapping key is in use again", is_rewrapped).await;
    let kubeconfig = cluster.servers[0].file("admin.kubeconfig");
    root_key(cluster, &["prune", "--kubeconfig", &kubeconfig])
        .await
        .unwrap();

    // With nothing but the root key file and a snapshot.
    let snapshot = cluster.save_snapshot("after").await;
    stage.cluster.lose_servers();
    stage.cluster.start_servers().await;
    stage.cluster.restore_snapshot(&snapshot).await;
    only_the_good_one_works(&stage).await;
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn every_server_is_the_same_issuer_while_the_store_is_away_and_after_it_is_rewound() {
    let mut stage = Stage::start(Plan::on_etcd(&["apiserver"], 2)).await;
    let web = stage.run("default/web", json!({"identity": {}})).await;
    let asking = async |server: &Server| {
        let node = stage.node.only_to(server.url()).unwrap();
        ask(&node, &web, orch_api::wire::IdentityPurpose::Task).await.unwrap()
    };
    let tokens = futures::future::join_all(stage.cluster.servers.iter().map(asking)).await;
    assert_eq!(stage.keyring().await.status.signing.keys.len(), 1);
    assert_eq!(claims(&tokens[0])["iss"], claims(&tokens[1])["iss"]);

    let backup = stage.cluster.save_etcd().await;
    stage
        .cluster
        .orchctl(&["keyring", "withdraw", &key_id(&tokens[0])])
        .await;
    let leaked = tokens[0].clone();
    let tokens = futures::future::join_all(stage.cluster.servers.iter().map(asking)).await;

    stage.cluster.etcd.members[0].kill();
    for server in &stage.cluster.servers {
        until("the server misses the store", async || !server.is_ready().await).await;
        assert!(fetch(server, OPENID_CONFIGURATION_PATH).await.is_ok());
        let keys = published(server).await.keys;
        assert!(
            tokens
                .iter()
                .all(|token| Jwt::parse(token).unwrap().verify(&keys).is_ok())
        );
    }

    stage.cluster.replace_etcd(Some(&backup)).await;
    until("the servers notice", async || {
        stage.cluster.last_restore().await.is_some()
    })
    .await;
    let keys = stage.keyring().await.status.signing;
    assert!(keys.is_withdrawn(&key_id(&leaked)) && keys.get(&key_id(&leaked)).is_none());
    assert!(keys.get(&key_id(&tokens[0])).is_some());
}

#[tokio::test]
async fn nothing_of_the_issuer_is_stored_before_the_cluster_has_its_version() {
    let cluster = Cluster::start(Plan::embedded(&["server", "--emulate-version", "0.1.0"])).await;
    let keyring = async || cluster.admin.get::<Keyring>(&Keyring::key()).await.ok();
    until("the cluster has its keyring", async || {
        keyring().await.is_some_and(|it| it.status.active_key > 0)
    })
    .await;
    for command in [
        &["keyring", "rotate", "--signing"][..],
        &["cluster", "issuer", "https://id.example"],
    ] {
        let refusal = run(cluster.orchctl_command(command)).await.unwrap_err();
        assert!(refusal.contains("needs version 0.2.0"), "{refusal}");
    }
    let rotation = SigningChange::Rotate {
        follows: String::new(),
        signs_after: Span::seconds(1),
    };
    let request = Request::post(Kind::Keyring.path(&Keyring::key()) + "/signing").json(&rotation);
    assert_eq!(refusal(cluster.admin.send(request).await), Reason::BadRequest);
    assert_eq!(published(&cluster.servers[0]).await.keys, []);
    assert_eq!(keyring().await.unwrap().status.signing, SigningKeys::default());
}

mod full {
    use super::*;

    #[tokio::test]
    async fn an_old_key_is_destroyed_once_its_last_token_has_expired() {
        let stage = Stage::embedded().await;
        let token = stage
            .token(&stage.run("default/web", json!({"identity": {"ttl": "10s"}})).await)
            .await;
        stage
            .cluster
            .orchctl(&["keyring", "rotate", "--signing", "--signs-after", "1s", "--wait"])
            .await;
        throughout(seconds(60), async || assert!(stage.verifies(&token).await)).await;
        let refused = stage.calling_with(&token).get::<Job>(&key("web")).await;
        assert_eq!(refusal(refused), Reason::Unauthorized);
        until("it is destroyed", async || {
            stage.keyring().await.status.signing.keys.len() == 1
        })
        .await;
        assert!(!stage.verifies(&token).await);
    }
}
