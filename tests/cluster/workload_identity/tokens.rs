//! Who gets a token, and what it says.

use orch_api::wire::IdentityPurpose::{Task, Vault};
use orch_api::wire::{IdentityRequest, JWKS_PATH, OPENID_CONFIGURATION_PATH};
use orch_api::{
    Allocation, ControllerName, Job, JobType, Kind, Liveness, Node, ObjectKey, Periodic, Reason, Time, Uid,
};
use orch_client::Request;
use serde_json::json;

use super::stage::*;
use crate::harness::*;
use crate::security::callers::{add_namespace, node, object, user};

#[tokio::test]
async fn a_token_says_what_the_stored_job_says() {
    let stage = Stage::embedded().await;
    let cluster = &stage.cluster;
    add_namespace(cluster, "shop").await;
    let task = json!({"identity": {"audience": ["sts.example"], "ttl": "10m"}, "vault": {"role": "till"}});
    let web = stage.run("shop/web", task).await;
    assert_eq!(stage.keyring().await.status.signing.keys, []);

    // A crowd makes one key.
    let tokens = futures::future::join_all([(); 8].map(|()| stage.token(&web))).await;
    assert_eq!(published(&cluster.servers[0]).await.keys.len(), 1);
    assert!(stage.verifies(&tokens[0]).await && stage.verifies(&tokens[7]).await);
    let mut found = claims(&tokens[0]);
    assert_ne!(found["jti"], claims(&tokens[7])["jti"]);
    let [exp, iat, nbf, _] = ["exp", "iat", "nbf", "jti"].map(|name| {
        found
            .as_object_mut()
            .unwrap()
            .remove(name)
            .unwrap()
            .as_u64()
            .unwrap_or_default()
    });
    assert_eq!((exp - iat, exp - nbf), (605, 660));
    assert!(exp.abs_diff(Time::now().since(Time::default()).as_secs() + 600) < PATIENCE.as_secs());
    let id = cluster
        .admin
        .get::<orch_api::Cluster>(&orch_api::Cluster::key())
        .await
        .unwrap()
        .metadata
        .uid;
    let expected = json!({
        "iss": format!("https://{id}.orch.invalid"), "aud": ["sts.example"], "sub": "default:shop:web:app:main:default",
        "orch_namespace": "shop", "orch_job": "web", "orch_group": "app", "orch_task": "main",
        "orch_allocation": web.metadata.name, "orch_node": "own", "orch_workload": "shop/web",
        "nomad_namespace": "shop", "nomad_job_id": "web", "nomad_allocation_id": web.metadata.uid, "nomad_task": "main",
    });
    assert_eq!(found, expected);

    assert!(
        ask(&stage.node, &web, Vault)
            .await
            .unwrap_err()
            .to_string()
            .contains("no Vault")
    );
    let vault = json!({"spec": {"address": "https://vault.example", "audience": "safe"}});
    cluster
        .admin
        .create(&object::<orch_api::Vault>("default", vault))
        .await
        .unwrap();
    let login = claims(&ask(&stage.node, &web, Vault).await.unwrap());
    assert_eq!(
        json!([login["aud"], login["sub"], login["vault_role"]]),
        json!([["safe"], "default:shop:web:app:main:vault_default", "till"])
    );
    assert_eq!(login["exp"].as_u64().unwrap() - login["iat"].as_u64().unwrap(), 305);

    let server = &cluster.servers[0];
    let issuer =
        async |path: &str| Ok(fetch(server, &format!("{path}{OPENID_CONFIGURATION_PATH}")).await?["issuer"].take());
    assert_eq!(
        (issuer("").await, issuer("/prod").await),
        (Ok("https://localhost".into()), Err(401))
    );
    let mistake = run(cluster.orchctl_command(&["cluster", "issuer", "http://id.example"])).await;
    assert!(mistake.unwrap_err().contains("must be like https://"));
    cluster
        .orchctl(&["cluster", "issuer", "https://id.example/prod/"])
        .await;
    assert_eq!(claims(&stage.token(&web).await)["iss"], "https://id.example/prod");
    for path in ["", "/prod"] {
        assert_eq!(issuer(path).await, Ok("https://id.example/prod".into()));
    }
    assert_eq!(
        fetch(server, &format!("/prod{JWKS_PATH}")).await,
        fetch(server, JWKS_PATH).await
    );
    assert!(
        cluster
            .orchctl(&["cluster", "issuer", "--unset"])
            .await
            .contains(&id.to_string())
    );
    assert_eq!(server.process.output().matches("made a key").count(), 1);
}

#[tokio::test]
async fn only_its_node_gets_an_identity_and_only_while_it_runs() {
    let stage = Stage::embedded().await;
    let admin = &stage.cluster.admin;
    let job = admin
        .create(&job("default/web", json!({"identity": {}})))
        .await
        .unwrap();
    let web = stage.place(&job).await;
    let operator = user(&stage.cluster, "operator --role admin -A").await;
    let itself = stage.calling_with(&stage.token(&web).await);
    for other in [admin, &operator, &itself, &node(&stage.cluster, "other").await.0] {
        assert_eq!(refusal(ask(other, &web, Task).await), Reason::Forbidden);
    }
    assert_eq!(refusal(ask(&stage.node, &web, Vault).await), Reason::Forbidden);
    let plain = stage.run("default/plain", json!({})).await;
    assert_eq!(refusal(ask(&stage.node, &plain, Task).await), Reason::Forbidden);
    for (allocation, task, reason) in [
        (Uid::random(), "main", Reason::NotFound),
        (web.metadata.uid, "other", Reason::BadRequest),
    ] {
        let request = IdentityRequest {
            allocation,
            task: task.into(),
            purpose: Task,
        };
        assert_eq!(
            refusal(stage.node.identity(&web.metadata.key(), &request).await),
            reason
        );
    }

    let given_up = json!({"phase": "Unknown", "givenUpAt": Time::now()});
    for (case, stop_reason, status, is_allowed) in [
        ("stopping", Some("Updated"), json!({"phase": "Running"}), true),
        ("silent, and still wanted", None, given_up.clone(), true),
        ("silent, and replaced", Some("Replaced"), given_up, false),
        ("written off", Some("Fenced"), json!({"phase": "Unknown"}), false),
        ("lost", None, json!({"phase": "Lost"}), false),
        ("finished", None, json!({"phase": "Succeeded"}), false),
    ] {
        let allocation = stage.place(&job).await;
        if let Some(reason) = stop_reason {
            let patch = json!({"spec": {"desired": "Stop", "stopReason": reason}});
            admin
                .patch::<Allocation>(&allocation.metadata.key(), &patch)
                .await
                .unwrap();
        }
        stage.set_status(&allocation, status).await;
        let reason = ask(&stage.node, &allocation, Task)
            .await
            .err()
            .map(|error| error.reason().unwrap());
        assert_eq!(reason, (!is_allowed).then_some(Reason::Forbidden), "{case}");
    }

    let own = ObjectKey::global("own");
    let mut silent: Node = admin.get(&own).await.unwrap();
    silent.set_liveness(Liveness::Expired, "", Time::now());
    let silent: Node = admin
        .patch_status(&own, &json!({"status": silent.status}))
        .await
        .unwrap();
    let fence = json!({"spec": {"fencedSilence": silent.unheard_since()}});
    admin.patch::<Node>(&own, &fence).await.unwrap();
    assert!(
        ask(&stage.node, &web, Task)
            .await
            .unwrap_err()
            .to_string()
            .contains("fenced")
    );
}

#[tokio::test]
async fn only_a_true_and_unchanged_launch_has_the_identity_of_its_periodic_job() {
    let stage = Stage::embedded().await;
    let admin = &stage.cluster.admin;
    let _periodic = stage
        .cluster
        .spawn_controller(ControllerName::Periodic, "periodic", &[]);
    let mut nightly = job("default/nightly", json!({"identity": {}}));
    nightly.spec.r#type = JobType::Batch;
    nightly.spec.periodic = Some(Periodic {
        schedules: vec!["@yearly".into()],
        ..Periodic::default()
    });
    // Its launches get its labels.
    nightly.metadata.labels = [(Periodic::LAUNCH_LABEL, "payroll")].into_iter().collect();
    admin.create(&nightly).await.unwrap();
    let order = Request::post(Kind::Job.path(&key("nightly")) + "/controls").json(&json!({"run": 1}));
    admin.send(order).await.unwrap();
    let launch = eventually("it launches", async || {
        admin.get::<Job>(&key("nightly-run1")).await.ok()
    })
    .await;
    let job_of = async |job: &Job| {
        let claims = claims(&stage.token(&stage.place(job).await).await);
        assert_eq!(claims["nomad_job_id"], claims["orch_job"]);
        claims["orch_workload"].as_str().unwrap().to_owned()
    };
    assert_eq!(job_of(&launch).await, "default/nightly");

    let developer = user(&stage.cluster, "developer --role developer -n default").await;
    let mut copy = Job {
        metadata: named("nightly-run2"),
        spec: launch.spec.clone(),
        ..Job::default()
    };
    copy.metadata.labels = launch.metadata.labels.clone();
    copy.metadata.owner_references = launch.metadata.owner_references.clone();
    assert_eq!(
        job_of(&developer.create(&copy).await.unwrap()).await,
        "default/nightly-run2"
    );

    let change = async |spec| {
        developer
            .patch::<Job>(&key("nightly-run1"), &json!({"spec": spec}))
            .await
            .unwrap()
    };
    let running = stage.place(&launch).await;
    let earlier = stage.calling_with(&stage.token(&running).await);
    assert_eq!(job_of(&change(json!({"stopped": true})).await).await, "default/nightly");
    assert_eq!(
        job_of(&change(json!({"stopped": false})).await).await,
        "default/nightly"
    );
    let changed = change(json!({"priority": 10})).await;
    assert_eq!(job_of(&changed).await, "default/nightly-run1");
    assert_eq!(refusal(earlier.get::<Job>(&key("nightly")).await), Reason::Forbidden);
    let moved = json!({"spec": {"jobVersion": changed.version_name()}});
    admin
        .patch::<Allocation>(&running.metadata.key(), &moved)
        .await
        .unwrap();
    until("its token is refused", async || {
        refusal(earlier.get::<Job>(&key("nightly")).await) == Reason::Unauthorized
    })
    .await;
}
