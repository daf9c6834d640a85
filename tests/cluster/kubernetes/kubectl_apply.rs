//! `kubectl apply` and `diff`, in both modes.

use super::*;

async fn group(kubectl: &Tool<'_>) -> Value {
    kubectl.json("get job web").await["spec"]["groups"][0].clone()
}

#[tokio::test]
#[ignore = "needs kubectl"]
async fn kubectl_applies_on_the_client_and_then_on_the_server() {
    let cluster = Cluster::start(Plan::embedded(&["apiserver"])).await;
    let kubectl = Tool::new(&cluster, "kubectl");
    kubectl.write("web.json", manifest(1, json!({"colour": "red"})));
    for mode in ["apply", "apply --server-side"] {
        shows(
            &kubectl.fail(&format!("{mode} -f web.json")).await,
            &["tasks[0].colour", "unknown field"],
        );
    }
    let mut warned = kubectl.spawn("warned", "apply -f web.json --validate=warn --dry-run=server");
    assert!(warned.exit().await.success());
    shows(
        &warned.output(),
        &[r#"Warning: unknown field "spec.groups[0].tasks[0].colour""#],
    );

    kubectl.write("web.json", manifest(1, json!({"env": {"A": "1", "B": "2", "C": "3"}})));
    shows(&kubectl.run("apply -f web.json").await, &["created"]);
    kubectl.run("label job web team=shop").await;
    kubectl.write(
        "web.json",
        manifest(2, json!({"env": {"A": "1", "B": "2"}, "resources": {"cpu": 0.5}})),
    );
    for mode in ["diff", "diff --server-side"] {
        let mut diff = kubectl.spawn(&mode.replace(' ', ""), &format!("{mode} -f web.json"));
        assert_eq!(diff.exit().await.code(), Some(1), "{}", diff.output());
        shows(&diff.output(), &["-  - count: 1", "+  - count: 2"]);
    }
    shows(&kubectl.run("apply -f web.json").await, &["configured"]);
    assert_eq!(kubectl.run("diff -f web.json").await, "");
    assert_eq!(group(&kubectl).await["tasks"][0]["env"], json!({"A": "1", "B": "2"}));

    // The move to the server needs no force, drops what the file dropped, and keeps what others set.
    kubectl.write(
        "web.json",
        manifest(3, json!({"env": {"A": "1"}, "resources": {"cpu": 0.5}})),
    );
    kubectl.run("apply --server-side -f web.json").await;
    let stored = kubectl.json("get job web").await;
    assert_eq!(stored["spec"]["groups"][0]["tasks"][0]["env"], json!({"A": "1"}));
    assert_eq!(stored["metadata"]["labels"], json!({"team": "shop"}));
    kubectl.run("apply --server-side -f web.json").await;
    assert_eq!(kubectl.json("get job web").await, stored);

    kubectl.write("same.json", manifest(3, json!({"resources": {"cpu": "500m"}})));
    kubectl
        .run("apply --server-side --field-manager other -f same.json")
        .await;
    kubectl.run("scale job web --replicas=5").await;
    let conflict = kubectl.fail("apply --server-side -f web.json").await;
    shows(&conflict, &[r#".spec.groups[name="main"].count"#, "--force-conflicts"]);
    assert_eq!(group(&kubectl).await["count"], 5);
    kubectl.run("apply --server-side --force-conflicts -f web.json").await;
    assert_eq!(group(&kubectl).await["count"], 3);
}

#[tokio::test]
#[ignore = "needs kubectl"]
async fn orchctl_and_both_modes_of_kubectl_take_turns() {
    let cluster = Cluster::start(Plan::embedded(&["apiserver"])).await;
    let kubectl = Tool::new(&cluster, "kubectl");
    let file = cluster.sandbox.path("web.json");
    for (turn, mode) in (1..).zip(["", "apply --server-side", "", "apply", "", "apply --server-side"]) {
        let env = json!({format!("TURN_{turn}"): "yes"});
        kubectl.write("web.json", manifest(turn, json!({"env": env})));
        match mode {
            "" => cluster.orchctl(&["apply", "-f", &file]).await,
            _ => kubectl.run_with(mode, &["-f", &file]).await,
        };
        let group = group(&kubectl).await;
        assert_eq!(
            (&group["count"], &group["tasks"][0]["env"]),
            (&json!(turn), &env),
            "turn {turn}"
        );
    }
}

#[tokio::test]
#[ignore = "needs kubectl"]
async fn every_way_to_apply_keeps_a_count_and_drops_a_key_that_the_file_leaves_out() {
    let cluster = Cluster::start(Plan::embedded(&["server"])).await;
    let kubectl = Tool::new(&cluster, "kubectl");
    let file = cluster.sandbox.path("all.json");
    until("secrets can be stored", async || {
        let secret = json!({"metadata": named("first")});
        cluster
            .admin
            .create::<orch_api::Secret>(&serde_json::from_value(secret).unwrap())
            .await
            .is_ok()
    })
    .await;
    for mode in ["", "apply", "apply --server-side"] {
        for (count, plain, data, keys) in [
            (
                Some(3),
                json!({"kept": "1", "moved": "1", "dropped": "1"}),
                json!({"other": "MQ=="}),
                4,
            ),
            (None, json!({"kept": "1"}), json!({"other": "MQ==", "moved": "MQ=="}), 3),
            (None, Value::Null, json!({"other": "MQ==", "moved": "MQ=="}), 2),
        ] {
            let mut job = manifest(count.unwrap_or(0), json!({"env": {"KEYS": keys.to_string()}}));
            job["spec"]["groups"][0]
                .as_object_mut()
                .unwrap()
                .retain(|name, _| name != "count" || count.is_some());
            let mut secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "db"}, "data": data});
            secret
                .as_object_mut()
                .unwrap()
                .extend(plain.is_object().then(|| ("stringData".into(), plain)));
            kubectl.write(
                "all.json",
                json!({"apiVersion": "v1", "kind": "List", "items": [job, secret]}),
            );
            match mode {
                "" => cluster.orchctl(&["apply", "-f", &file]).await,
                _ => kubectl.run_with(mode, &["-f", &file]).await,
            };
            let group = group(&kubectl).await;
            let secret = kubectl.json("get secret db").await;
            assert_eq!(
                (&group["count"], secret["data"].as_object().unwrap().len()),
                (&json!(3), keys),
                "{mode}"
            );
        }
        cluster.orchctl(&["delete", "-f", &file]).await;
    }
}
