//! Tasks that call the cluster's own API.

use orch_api::{ClusterRoleBinding, ConfigMap, ControllerName, Job, Kind, Namespace, ObjectKey, Reason, RoleBinding};
use orch_client::{Client, ClientError, Request};
use serde_json::json;

use super::stage::*;
use crate::harness::*;
use crate::security::callers::{add_namespace, ends, object, user, watch};

async fn bind(caller: &Client, path: &str, role: &str, user: &str) -> Result<RoleBinding, ClientError> {
    caller
        .create(&object(path, json!({"role": role, "users": [user]})))
        .await
}

#[tokio::test]
async fn a_task_has_what_is_bound_to_its_job_while_it_runs() {
    let stage = Stage::embedded().await;
    let admin = &stage.cluster.admin;
    add_namespace(&stage.cluster, "other").await;
    let deployer = stage.run("default/deployer", json!({"identity": {}})).await;
    let token = stage.token(&deployer).await;
    let task = stage.calling_with(&token);
    let list = async |caller: &Client| caller.list::<Job>("default", "", "").await;
    assert!(
        list(&task)
            .await
            .unwrap_err()
            .to_string()
            .contains("job:default:deployer may not list jobs")
    );

    bind(admin, "default/deployer", "developer", "job:default:deployer")
        .await
        .unwrap();
    task.create(&job("default/made", json!({}))).await.unwrap();
    let powerful = task.create(&job("default/root", json!({"user": "root"}))).await;
    assert!(
        powerful
            .unwrap_err()
            .to_string()
            .contains("which job:default:deployer lacks")
    );
    assert_eq!(
        refusal(task.send(Request::post(orch_api::wire::sign_in::LINKS_PATH)).await),
        Reason::Forbidden
    );
    until("the audit log names it", async || {
        let log = std::fs::read_to_string(stage.cluster.servers[0].file("audit.log")).unwrap();
        log.lines()
            .any(|line| line.contains(r#""user":"job:default:deployer""#) && line.contains("made"))
    })
    .await;

    let namesake = stage
        .token(&stage.run("other/deployer", json!({"identity": {}})).await)
        .await;
    assert_eq!(refusal(list(&stage.calling_with(&namesake)).await), Reason::Forbidden);
    let spliced = format!(
        "{}.{}",
        token.rsplit_once('.').unwrap().0,
        namesake.rsplit_once('.').unwrap().1
    );
    let vault = json!({"spec": {"address": "https://vault.example"}});
    admin
        .create(&object::<orch_api::Vault>("default", vault))
        .await
        .unwrap();
    let outward = stage
        .run(
            "default/outward",
            json!({"identity": {"audience": ["sts"]}, "vault": {}}),
        )
        .await;
    let for_vault = ask(&stage.node, &outward, orch_api::wire::IdentityPurpose::Vault)
        .await
        .unwrap();
    for bad in [spliced, stage.token(&outward).await, for_vault] {
        assert_eq!(refusal(list(&stage.calling_with(&bad)).await), Reason::Unauthorized);
    }

    stage
        .cluster
        .orchctl(&["cluster", "issuer", "https://id.example"])
        .await;
    let stream = watch(&task, Kind::Job, &key("")).await.unwrap();
    stage.set_status(&deployer, json!({"phase": "Stopped"})).await;
    ends(stream).await;
    assert!(list(&task).await.unwrap_err().to_string().contains("has finished"));
}

#[tokio::test]
async fn a_job_with_rights_is_no_way_up() {
    let stage = Stage::embedded().await;
    let cluster = &stage.cluster;
    for name in ["shop", "bank"] {
        add_namespace(cluster, name).await;
    }
    let developer = user(cluster, "developer --role developer -n shop").await;
    let owner = user(cluster, "owner --role admin -n shop").await;
    let banker = user(cluster, "banker --role admin -n bank").await;
    let both = user(cluster, "both --role developer -A").await;
    let task = json!({"identity": {}, "envFrom": [{"configMap": "settings"}]});
    let allocation = stage.run("shop/bot", task.clone()).await;
    let bot = ObjectKey::new("shop", "bot");
    let stream_of = |part: &str| Request::post(format!("{}/{part}", Kind::Allocation.path(&allocation.metadata.key())));
    let ways_in = async |caller: &Client| {
        let dry_run = async |request: Request| {
            caller
                .send(request.query("dryRun", "All"))
                .await
                .err()
                .and_then(|it| it.reason())
        };
        let settings = object::<ConfigMap>("shop/settings", json!({"data": {"A": "b"}}));
        let outcomes = [
            dry_run(
                Request::new(http::Method::PATCH, Kind::Job.path(&bot)).merge_patch(&json!({"spec": {"priority": 10}})),
            )
            .await,
            dry_run(Request::post(Kind::ConfigMap.path(&ObjectKey::new("shop", ""))).json(&settings)).await,
            dry_run(Request::post(Kind::Job.path(&bot) + "/controls").json(&json!({"run": 1}))).await,
            dry_run(stream_of("exec")).await,
            dry_run(stream_of("portforward")).await,
        ];
        outcomes
            .iter()
            .filter(|reason| **reason != Some(Reason::Forbidden))
            .count()
    };

    bind(&cluster.admin, "shop/reads", "viewer", "job:shop:bot")
        .await
        .unwrap();
    assert_eq!(ways_in(&developer).await, 5);
    bind(&owner, "shop/rules", "admin", "job:shop:bot").await.unwrap();
    assert_eq!((ways_in(&developer).await, ways_in(&owner).await), (0, 5));
    owner
        .delete::<RoleBinding>(&ObjectKey::new("shop", "rules"))
        .await
        .unwrap();

    // A stranger cannot lock a team out of its job.
    assert_eq!(
        refusal(bind(&banker, "bank/reads", "viewer", "job:shop:bot").await),
        Reason::Forbidden
    );
    assert_eq!(
        refusal(bind(&cluster.admin, "bank/reads", "viewer", "job:bot").await),
        Reason::Invalid
    );
    assert_eq!(
        refusal(bind(&cluster.admin, "bank/reads", "viewer", "job:later:bot").await),
        Reason::NotFound
    );
    bind(&cluster.admin, "bank/reads", "viewer", "job:shop:bot")
        .await
        .unwrap();
    let raised = banker
        .patch::<RoleBinding>(&ObjectKey::new("bank", "reads"), &json!({"role": "admin"}))
        .await;
    assert_eq!(refusal(raised), Reason::Forbidden);
    assert_eq!(
        (ways_in(&developer).await, ways_in(&owner).await, ways_in(&both).await),
        (0, 0, 5)
    );

    developer
        .patch::<Job>(&bot, &json!({"spec": {"stopped": true}}))
        .await
        .unwrap();
    developer.delete::<Job>(&bot).await.unwrap();
    stage.set_status(&allocation, json!({"phase": "Stopped"})).await;
    let _collector = cluster.spawn_controller(ControllerName::GarbageCollector, "collector", &[]);
    until("the job is gone", async || {
        cluster.admin.get::<Job>(&bot).await.is_err()
    })
    .await;
    let again = developer.create(&job("shop/bot", task)).await.unwrap_err().to_string();
    assert!(
        again.contains("has the role viewer in the namespace bank, as job:shop:bot"),
        "{again}"
    );

    let everywhere = json!({"role": "viewer", "users": ["job:shop:bot", "job:bank:bot", "shop"]});
    cluster
        .admin
        .create(&object::<ClusterRoleBinding>("bots", everywhere))
        .await
        .unwrap();
    let shop = ObjectKey::global("shop");
    cluster.admin.delete::<Namespace>(&shop).await.unwrap();
    until("the namespace is gone", async || {
        cluster.admin.get::<Namespace>(&shop).await.is_err()
    })
    .await;
    let everywhere: ClusterRoleBinding = cluster.admin.get(&ObjectKey::global("bots")).await.unwrap();
    let in_bank: RoleBinding = cluster.admin.get(&ObjectKey::new("bank", "reads")).await.unwrap();
    assert_eq!(
        (everywhere.users.join(" "), in_bank.users.len()),
        ("job:bank:bot shop".into(), 0)
    );
}
