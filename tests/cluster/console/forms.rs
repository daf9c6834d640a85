//! Who may see and send what.

use futures::future::join_all;
use orch_api::{Job, Node, Secret};
use serde_json::json;

use super::visitor::Visitor;
use crate::harness::*;
use crate::security::callers::{add_namespace, object};

#[tokio::test]
async fn a_form_needs_the_right_the_sessions_token_and_this_site() {
    let cluster = Cluster::start(Plan::embedded(&["apiserver"])).await;
    let job = cluster.admin.create(&cluster.sleeper("web", 1)).await.unwrap();
    let job: Job = cluster
        .admin
        .patch(&job.metadata.key(), &json!({"spec": {"priority": 60}}))
        .await
        .unwrap();
    let node = cluster.admin.create(&object::<Node>("spare", json!({}))).await.unwrap();
    let job_uid = job.metadata.uid.to_string();
    let node_uid = node.metadata.uid.to_string();
    let viewer = Visitor::named(&cluster, "vera --role viewer -A").await;
    let admin = Visitor::named(&cluster, "ada --role admin -A").await;
    let [viewers_page, page] = [viewer.get("/ui").await, admin.get("/ui").await];

    let on_job = ["undo", "scale", "promote", "pause", "resume", "stop", "start"];
    let on_job = on_job.map(|action| (format!("/ui/jobs/default/web/{action}"), &job_uid));
    let on_node = ["cordon", "drain", "uncordon"].map(|action| (format!("/ui/nodes/spare/{action}"), &node_uid));
    let actions = [&on_job[..], &on_node].concat();
    let fields = |uid| [("uid", uid), ("count", "3"), ("version", "1"), ("generation", "2")];
    for (path, uid) in &actions {
        viewer.post(path, &fields(uid)).await.expect(403, "vera may not");
        admin.get(path).await.expect(404, "nothing at");
        admin
            .post(path, &[("uid", "of another")])
            .await
            .expect(409, "made again");
        for (token, headers, cause) in [
            ("", "", "not from this session"),
            (viewers_page.field("form-token"), "", "not from this session"),
            (
                page.field("form-token"),
                "sec-fetch-site: same-site\r\n",
                "another site",
            ),
            (
                page.field("form-token"),
                "origin: https://localhost:1\r\n",
                "another site",
            ),
        ] {
            let form = [&fields(uid)[..], &[("form-token", token)]].concat();
            admin
                .send(&format!("POST {path}"), headers, &form)
                .await
                .expect(403, cause);
        }
    }
    admin
        .send("POST /ui/sign-in", "sec-fetch-site: cross-site\r\n", &[])
        .await
        .expect(403, "another site");
    viewer
        .post("/ui/submit", &[("yaml", &json!(cluster.sleeper("new", 1)).to_string())])
        .await
        .expect(422, "may not");
    admin
        .post("/ui/jobs/default/web/scale", &[("uid", &job_uid), ("count", "-1")])
        .await
        .expect(400, "the count");
    admin
        .post("/ui/nodes/spare/drain", &[("uid", &node_uid), ("deadline", "soon")])
        .await
        .expect(400, "the deadline");
    assert_eq!(
        (cluster.all::<Job>("").await, cluster.all::<Node>("").await),
        (vec![job], vec![node])
    );

    for (path, uid) in &actions {
        admin.post(path, &fields(uid)).await.expect(303, "");
    }
    let Job { spec, status, .. } = cluster.admin.get(&key("web")).await.unwrap();
    assert_eq!(
        (spec.priority, spec.groups[0].count, status.controls.promoted),
        (50, 3, 1)
    );
    admin
        .post(&actions[0].0, &fields(&job_uid))
        .await
        .expect(409, "was changed just now");
    until("the audit log names the user", async || {
        let log = std::fs::read_to_string(cluster.servers[0].file("audit.log")).unwrap_or_default();
        log.lines().any(|line| {
            ["\"ada\"", "\"jobs/scale\"", "200"]
                .iter()
                .all(|part| line.contains(part))
        })
    })
    .await;
}

#[tokio::test]
async fn a_role_in_one_namespace_shows_nothing_of_the_rest() {
    let cluster = Cluster::with_agents(1).await;
    add_namespace(&cluster, "shop").await;
    cluster.launch(&cluster.sleeper("payroll", 1)).await;
    cluster.create_volume("salaries", json!({})).await;
    let mut own = cluster.sleeper("till", 0);
    own.metadata.namespace = "shop".into();
    cluster.admin.create(&own).await.unwrap();
    let allocation = cluster.allocations("payroll").await.remove(0).metadata.name;

    // What another visitor has seen is kept, and must not show.
    let all = Visitor::named(&cluster, "vera --role viewer -A").await;
    all.get("/ui").await.expect(200, "payroll");
    all.get("/ui/volumes").await.expect(200, "salaries");
    all.get("/ui/control-plane")
        .await
        .expect(200, "do not let you see the keyring");
    let dana = Visitor::named(&cluster, "dana --role developer -n shop").await;
    dana.get("/ui/jobs").await.expect(200, "till");
    for path in ["/ui", "/ui/jobs", "/ui/jobs/shop/till", "/ui/volumes", "/ui/submit"] {
        let page = dana.get(path).await;
        assert!(
            page.code == 200
                && !["payroll", "salaries", "node-0"]
                    .iter()
                    .any(|it| page.body.contains(it)),
            "{path}"
        );
    }
    let log = format!("logs/default/{allocation}");
    let closed = [
        "jobs/default/payroll",
        "submit?job=default/payroll",
        &log,
        "nodes",
        "nodes/node-0",
        "nodes/node-0/usage",
    ];
    for path in closed.into_iter().chain(["control-plane"]) {
        dana.get(&format!("/ui/{path}")).await.expect(403, "dana may not");
    }
}

#[tokio::test]
async fn only_what_was_planned_is_applied() {
    let cluster = Cluster::with_agents(0).await;
    let admin = Visitor::named(&cluster, "ada --role admin -A").await;
    let submit = async |yaml: &str, agreed: &str| admin.post("/ui/submit", &[("yaml", yaml), ("apply", agreed)]).await;
    submit("# nothing", "").await.expect(422, "no object");
    submit(
        "apiVersion: orch.dev/v1\r\nkind: Job\r\nmetadata: {name: a}\r\nspec: {grops: []}",
        "",
    )
    .await
    .expect(422, "Line 4");

    let shop = include_str!("../../../manifests/shop.yaml").replace('\n', "\r\n");
    submit(&shop, submit(&shop, "").await.field("apply"))
        .await
        .expect(303, "");
    let more = shop.replace("count: 2", "count: 5");
    let plan = submit(&more, "").await;
    plan.expect(200, "Not all of it would fit");
    submit(&shop, plan.field("apply"))
        .await
        .expect(200, "the plan has changed");
    cluster
        .orchctl(&["scale", "shop", "3", "-n", "shop", "--group", "web"])
        .await;
    submit(&more, plan.field("apply"))
        .await
        .expect(200, "the plan has changed");
    assert_eq!(cluster.all::<Job>("").await[0].spec.groups[0].count, 3);

    let secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: db}\nstringData: {password: hunter2}";
    submit(secret, submit(secret, "").await.field("apply"))
        .await
        .expect(303, "");
    assert_eq!(cluster.all::<Secret>("").await.len(), 1);
    let change = submit(&secret.replace("hunter2", "other"), "").await;
    assert!(
        change.body.contains("*** (before)") && !change.body.contains("aHVudGVyMg"),
        "{}",
        change.body
    );
}

#[tokio::test]
async fn large_forms_of_one_user_do_not_wait_for_each_other() {
    let cluster = Cluster::start(Plan::embedded(&["apiserver"])).await;
    let admin = Visitor::named(&cluster, "ada --role admin -A").await;
    // Each takes half of the user's locations.
    let padding = "x".repeat(1 << 20);
    let yaml = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: settings}\ndata: {a: b}";
    let form = [("yaml", yaml), ("padding", padding.as_str())];
    for answer in join_all((0..4).map(|_| admin.post("/ui/submit", &form))).await {
        answer.expect(200, "It can be applied");
    }
}
