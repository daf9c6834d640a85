//! `dependsOn` holds up each new version, and nothing that keeps a service up.

use super::*;

#[tokio::test]
async fn a_new_version_waits_for_its_migration_but_a_replacement_and_an_undo_do_not() {
    let cluster = Cluster::with_agents(1).await;
    let note = |what: &str| format!("echo {what} >> {}", cluster.sandbox.path("order"));
    let web = |version: u32| {
        let job = cluster.job("web", 1, &format!("{}; exec sleep 900", note(&format!("web{version}"))));
        let mut job = with(job, json!({"update": {"minHealthyTime": "100ms"}}), json!({}));
        job["spec"]["dependsOn"] = json!([{"job": "schema"}]);
        job
    };
    let schema = |script: &str| with(batch(cluster.job("schema", 1, script)), json!({}), json!({}));
    for version in [1, 2] {
        let migration = schema(&format!("sleep 0.5; {}", note(&format!("schema{version}"))));
        apply(&cluster, "--wait", &[&web(version), &migration]).await.unwrap();
    }
    assert_eq!(lines(&cluster, "order"), ["schema1", "web1", "schema2", "web2"]);

    let mut failing = schema("false");
    merge(
        &mut failing["spec"]["groups"][0],
        json!({"restart": {"attempts": 0}, "reschedule": {"attempts": 0}}),
    );
    apply(&cluster, "--wait", &[&web(2), &failing]).await.unwrap_err();
    apply(&cluster, "", &[&web(4)]).await.unwrap();
    why_says(&cluster, "web", "which has failed").await;
    apply(&cluster, "--wait", &[&web(4), &schema("true")]).await.unwrap();

    apply(&cluster, "", &[&web(3), &schema("exec sleep 900")])
        .await
        .unwrap();
    why_says(&cluster, "web", "waiting for the job schema, which is not complete").await;
    say(
        &cluster,
        &format!("delete allocation {}", wanted(&cluster, "web").await[0].metadata.name),
    )
    .await;
    until("it is replaced", async || lines(&cluster, "order").len() == 6).await;
    say(&cluster, "rollout undo web --to-version 1").await;
    say(&cluster, "rollout status web").await;
    assert_eq!(lines(&cluster, "order")[4..], ["web4", "web4", "web1"]);
}
