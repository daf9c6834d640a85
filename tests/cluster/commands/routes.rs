//! What `why`, `describe` and `doctor` say of routes.

use orch_api::{ConditionType, Job};
use serde_json::json;

use super::*;

fn routed(cluster: &Cluster) -> Job {
    let mut job = json!(cluster.sleeper("shop", 1));
    let group = &mut job["spec"]["groups"][0];
    let routes = json!([{"host": "shop.example", "tls": "auto"}]);
    group["ports"] = json!([{"name": "http"}]);
    group["services"] = json!([{"name": "shop", "port": "http", "routes": routes}]);
    group["update"] = json!({"minHealthyTime": "100ms"});
    serde_json::from_value(job).unwrap()
}

#[tokio::test]
async fn a_job_that_nobody_can_reach_is_not_called_ready() {
    let cluster = Cluster::with_agents(1).await;
    until("the cluster's version has routes", async || {
        cluster.admin.create(&routed(&cluster)).await.is_ok()
    })
    .await;
    cluster.job_turns("shop", ConditionType::Ready).await;
    let causes = ["no proxy is running", "there is no CertificateIssuer"];

    let file = cluster.sandbox.path("ann.kubeconfig");
    let create = format!("token create ann --role developer -n default --output-file {file}");
    say(&cluster, &create).await;
    let why = say(&cluster, &format!("why shop --kubeconfig {file}")).await;
    assert!(
        why.starts_with("shop runs, but https://shop.example does not work.\n"),
        "{why}"
    );
    assert_has(&why, &causes);
    let description = say(&cluster, &format!("describe job shop --kubeconfig {file}")).await;
    assert_has(description.split_once("\nRoutes:\n").unwrap().1, &causes);

    let doctor = feed(&cluster, "doctor", "").await;
    assert_has(
        &doctor.out,
        &["problem  routes       https://shop.example of default/shop: "],
    );
    assert_has(&doctor.out, &causes);
    assert_eq!(doctor.code, 1);

    // As a viewer whose role was edited before routes existed.
    let role = "{apiVersion: orch.dev/v1, kind: Role, metadata: {name: older}, \
        rules: [{verbs: [get, list], resources: [clusters, members, leases, nodes]}]}";
    assert_eq!(feed(&cluster, "apply -f -", role).await.code, 0);
    let file = cluster.sandbox.path("bob.kubeconfig");
    say(
        &cluster,
        &format!("token create bob --role older -A --output-file {file}"),
    )
    .await;
    let doctor = feed(&cluster, &format!("doctor --kubeconfig {file}"), "").await;
    assert_has(&doctor.out, &["ok       leaders", "skipped  routes"]);
    assert_eq!(doctor.code, 0, "{}", doctor.out);
}
