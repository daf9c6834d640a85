//! Roles, bindings, and the limits on giving them.

use orch_api::wire::{Action, Batch, Write};
use orch_api::{
    Allocation, ClusterRoleBinding, ConfigMap, Endpoint, Job, Kind, Namespace, Node, ObjectKey, Reason, Role,
    RoleBinding, Secret, Time, Token,
};
use orch_client::{Client, Request};
use serde_json::{Value, json};

use super::callers::*;
use crate::harness::*;

fn binding(path: &str, role: &str, user: &str) -> RoleBinding {
    object(path, json!({"role": role, "users": [user]}))
}

fn role(name: &str, verbs: &[&str], resources: &[&str]) -> Role {
    object(name, json!({"rules": [{"verbs": verbs, "resources": resources}]}))
}

#[tokio::test]
async fn a_role_holds_only_where_it_was_given() {
    let cluster = Cluster::with_agents(0).await;
    add_namespace(&cluster, "shop").await;
    add_secret(&cluster, "default/theirs", "x").await;
    let viewer = user(&cluster, "vera --role viewer -A").await;
    let developer = user(&cluster, "dev --role developer -n shop").await;
    let owner = user(&cluster, "owner --role admin -n shop").await;

    for &kind in Kind::ALL {
        let is_listed = viewer
            .send(Request::get(kind.path(&ObjectKey::default())))
            .await
            .is_ok();
        assert!(
            !is_listed || !matches!(kind, Kind::Secret | Kind::Token | Kind::Keyring),
            "{kind:?}"
        );
        assert!(
            is_listed || !matches!(kind, Kind::Job | Kind::Allocation | Kind::Node | Kind::Event),
            "{kind:?}"
        );
        let create = Request::post(kind.path(&key(""))).json(&json!({"metadata": {"name": "x"}}));
        assert_eq!(refusal(viewer.send(create).await), Reason::Forbidden, "{kind:?}");
    }

    let mut job = cluster.sleeper("web", 0);
    assert_eq!(refusal(developer.create(&job).await), Reason::Forbidden);
    job.metadata.namespace = "shop".into();
    developer.create(&job).await.unwrap();
    developer.create(&secret("shop/own", "x")).await.unwrap();
    developer.get::<Namespace>(&ObjectKey::global("shop")).await.unwrap();
    for client in [&developer, &owner] {
        assert_eq!(refusal(client.get::<Secret>(&key("theirs")).await), Reason::Forbidden);
        assert_eq!(refusal(client.list::<Secret>("", "", "").await), Reason::Forbidden);
        assert_eq!(refusal(client.list::<Node>("", "", "").await), Reason::Forbidden);
        assert_eq!(
            refusal(client.delete::<Namespace>(&ObjectKey::global("shop")).await),
            Reason::Forbidden
        );
        assert_eq!(
            refusal(client.create(&object::<Allocation>("shop/x", json!({}))).await),
            Reason::Forbidden
        );
        assert_eq!(
            refusal(client.create(&object::<Endpoint>("shop/x", json!({}))).await),
            Reason::Forbidden
        );
    }
    job.spec.groups[0].tasks[0].env_from = serde_json::from_value(json!([{"secret": "default/theirs"}])).unwrap();
    job.metadata.name = "reaching".into();
    assert_eq!(refusal(developer.create(&job).await), Reason::Invalid);

    let guest = user(&cluster, "guest").await;
    assert_eq!(refusal(guest.list::<Job>("shop", "", "").await), Reason::Forbidden);
    assert_eq!(
        refusal(developer.create(&binding("shop/guests", "viewer", "guest")).await),
        Reason::Forbidden
    );
    owner.create(&binding("shop/guests", "viewer", "guest")).await.unwrap();
    let watching = watch(&guest, Kind::Job, &ObjectKey::new("shop", "")).await.unwrap();
    owner
        .delete::<RoleBinding>(&ObjectKey::new("shop", "guests"))
        .await
        .unwrap();
    ends(watching).await;
    assert_eq!(refusal(guest.list::<Job>("shop", "", "").await), Reason::Forbidden);
}

#[tokio::test]
async fn nobody_grants_what_they_do_not_hold() {
    let cluster = Cluster::start(Plan::embedded(&["apiserver"])).await;
    let granting = ["roles", "rolebindings", "clusterrolebindings", "tokens"];
    cluster.admin.create(&role("granter", &["*"], &granting)).await.unwrap();
    cluster
        .admin
        .create(&binding("default/gary", "viewer", "gary"))
        .await
        .unwrap();
    cluster
        .admin
        .create(&binding("default/boss", "admin", "boss"))
        .await
        .unwrap();
    let gary = user(&cluster, "gary --role granter -A").await;

    gary.create(&binding("default/a", "viewer", "friend")).await.unwrap();
    for role in ["developer", "admin", "not-made-yet"] {
        assert_eq!(
            refusal(gary.create(&binding("default/b", role, "gary")).await),
            Reason::Forbidden,
            "{role}"
        );
    }
    assert_eq!(
        refusal(gary.patch::<RoleBinding>(&key("a"), &json!({"role": "admin"})).await),
        Reason::Forbidden
    );
    assert_eq!(
        refusal(
            gary.patch::<RoleBinding>(&key("boss"), &json!({"users": ["gary"]}))
                .await
        ),
        Reason::Forbidden
    );
    let everywhere: ClusterRoleBinding = object("c", json!({"role": "viewer", "users": ["gary"]}));
    assert_eq!(refusal(gary.create(&everywhere).await), Reason::Forbidden);

    gary.create(&role("less", &["get"], &["tokens"])).await.unwrap();
    for resource in ["secrets", "*", "tokens/*"] {
        let more = json!({"rules": role("", &["get"], &[resource]).rules});
        assert_eq!(
            refusal(gary.patch::<Role>(&ObjectKey::global("granter"), &more).await),
            Reason::Forbidden
        );
    }

    let token = |name, mut fields: Value| -> Token {
        fields["hash"] = orch_credentials::new_bearer(name).unwrap().1.into();
        fields["expiresAt"] = json!(Time::now() + seconds(60));
        object(name, fields)
    };
    gary.create(&token("friend", json!({"role": "viewer", "namespaces": ["default"]})))
        .await
        .unwrap();
    let wider = token("other", json!({"role": "viewer", "namespaces": ["*"]}));
    assert_eq!(refusal(gary.create(&wider).await), Reason::Forbidden);
    assert_eq!(refusal(gary.create(&token("boss", json!({}))).await), Reason::Forbidden);
    assert_eq!(
        refusal(cluster.admin.create(&token("controller-cache", json!({}))).await),
        Reason::Invalid
    );
    let longer = json!({"expiresAt": Time::now() + seconds(1 << 30)});
    assert_eq!(
        refusal(gary.patch::<Token>(&ObjectKey::global("friend"), &longer).await),
        Reason::Invalid
    );
}

async fn review(client: &Client, plural: &str, spec: Value) -> Value {
    let group = if plural == "selfsubjectreviews" {
        "authentication"
    } else {
        "authorization"
    };
    let request = Request::post(format!("/apis/{group}.k8s.io/v1/{plural}")).json(&json!({"spec": spec}));
    client.send(request).await.unwrap().json::<Value>().await.unwrap()["status"].take()
}

#[tokio::test]
async fn callers_can_ask_who_they_are_and_what_they_may_do() {
    let cluster = Cluster::start(Plan::embedded(&["apiserver"])).await;
    let vera = user(&cluster, "vera --role viewer -n default").await;
    assert_eq!(
        review(&vera, "selfsubjectreviews", json!({})).await["userInfo"]["username"],
        "vera"
    );
    for (verb, resource, subresource, namespace, allowed) in [
        ("list", "jobs", "", "default", true),
        ("list", "jobs", "", "", false),
        ("delete", "jobs", "", "default", false),
        ("get", "secrets", "", "default", false),
        ("get", "pods", "log", "default", true),
        ("create", "pods", "exec", "default", false),
        ("list", "customresourcedefinitions", "", "", false),
        ("*", "*", "", "default", false),
    ] {
        let asked = json!({"verb": verb, "resource": resource, "subresource": subresource, "namespace": namespace});
        let status = review(&vera, "selfsubjectaccessreviews", json!({"resourceAttributes": asked})).await;
        assert_eq!(status["allowed"], allowed, "{asked}");
    }
    for (namespace, has_rules) in [("default", true), ("other", false)] {
        let status = review(&vera, "selfsubjectrulesreviews", json!({"namespace": namespace})).await;
        assert_eq!(
            status["resourceRules"].to_string().contains("\"jobs\""),
            has_rules,
            "{namespace}"
        );
    }
}

#[tokio::test]
#[ignore = "needs kubectl"]
async fn kubectl_takes_a_users_kubeconfig_and_asks_what_it_may_do() {
    let cluster = Cluster::start(Plan::embedded(&["apiserver"])).await;
    let file = cluster.sandbox.path("vera.kubeconfig");
    cluster
        .orchctl(&["token", "create", "vera", "--role", "viewer", "--output-file", &file])
        .await;
    let kubectl = async |words: &str| {
        let mut command = cluster.sandbox.command("kubectl");
        command.args(["--kubeconfig", &file]).args(words.split(' '));
        run(command).await
    };
    assert!(kubectl("auth whoami").await.unwrap().contains("vera"));
    assert_eq!(kubectl("auth can-i list jobs").await.unwrap(), "yes\n");
    assert_eq!(kubectl("auth can-i get secrets --quiet").await, Err(String::new()));
    assert!(kubectl("auth can-i --list").await.unwrap().contains("allocations/log"));
    assert!(
        kubectl("get secrets")
            .await
            .unwrap_err()
            .contains("vera may not list secrets in the namespace default")
    );
}

#[tokio::test]
async fn a_right_to_a_part_of_a_job_reaches_that_part_and_ends_with_its_token() {
    let cluster = Cluster::start(Plan::embedded(&["apiserver"])).await;
    cluster.admin.create(&cluster.sleeper("web", 0)).await.unwrap();
    cluster
        .admin
        .create(&role("steerer", &["*"], &["jobs/scale", "jobs/controls"]))
        .await
        .unwrap();
    let sam = user(&cluster, "sam --role steerer -n default").await;
    let path = Kind::Job.path(&key("web"));

    let scale =
        Request::new("PATCH".parse().unwrap(), format!("{path}/scale")).merge_patch(&json!({"spec": {"replicas": 3}}));
    sam.send(scale).await.unwrap();
    sam.send(Request::get(format!("{path}/scale"))).await.unwrap();
    assert_eq!(
        refusal(sam.patch::<Job>(&key("web"), &json!({"spec": {"stopped": true}})).await),
        Reason::Forbidden
    );

    let admin = cluster.admin.clone();
    let witness = sam.clone();
    let late_body = futures::stream::once(async move {
        // By the time that this is answered, the request before it has been let in.
        witness.send(Request::get("/version")).await.unwrap();
        admin.delete::<Token>(&ObjectKey::global("sam")).await.unwrap();
        std::io::Result::Ok(r#"{"paused": true}"#.into())
    });
    let order = Request::post(format!("{path}/controls")).stream(late_body);
    assert_eq!(refusal(sam.send(order).await), Reason::Unauthorized);
    let job: Job = cluster.admin.get(&key("web")).await.unwrap();
    assert_eq!((job.spec.groups[0].count, job.status.controls.paused), (3, false));
}

#[tokio::test]
async fn a_batch_of_small_patches_to_a_large_object_answers_for_each() {
    let cluster = Cluster::start(Plan::embedded(&["apiserver"])).await;
    let large: ConfigMap = object("default/large", json!({"data": {"a": "x".repeat(600 << 10)}}));
    cluster.admin.create(&large).await.unwrap();
    let patch = |index: usize| {
        let name = if index == 9 { "absent" } else { "large" };
        vec![Write::new(
            Action::Patch,
            Kind::ConfigMap,
            key(name),
            &json!({"data": {index.to_string(): ""}}),
        )]
    };
    let reply = cluster
        .admin
        .batch(&Batch {
            fence: None,
            transactions: (0..11).map(patch).collect(),
        })
        .await
        .unwrap();
    let failed: Vec<_> = reply.failures.iter().map(Option::is_some).collect();
    assert_eq!(failed, Vec::from_iter((0..11).map(|index| index == 9)));
    assert_eq!(
        cluster.admin.get::<ConfigMap>(&key("large")).await.unwrap().data.len(),
        11
    );
}
