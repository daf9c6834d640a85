//! kubectl's commands for reading and changing objects.

use orch_api::{Event, Job, Time, Uid};

use super::*;

#[tokio::test]
#[ignore = "needs kubectl"]
async fn kubectl_reads_and_changes_jobs() {
    let cluster = Cluster::with_agents(1).await;
    let kubectl = Tool::new(&cluster, "kubectl");
    cluster.launch(&cluster.sleeper("other", 1)).await;
    let watch = kubectl.spawn("watch", "get jobs -w");
    watch.prints("other").await;
    kubectl.write("web.json", manifest(1, json!({})));
    kubectl.run("create -f web.json").await;
    watch.prints("web").await;
    kubectl.run("wait --for=condition=Ready job/web --timeout=30s").await;

    shows(&kubectl.run("get jobs -o wide").await, &["RUNNING", "PLACED", "1/1"]);
    shows(
        &kubectl.run("get all -A").await,
        &["job.orch.dev/web", "allocation.orch.dev/web"],
    );
    shows(&kubectl.run("get nodes").await, &["node-0", "Ready"]);
    shows(&kubectl.run("api-resources").await, &["jobs", "pods", "secrets"]);
    kubectl.run("label job web team=shop").await;
    assert_eq!(kubectl.run("get jobs -l team=shop -o name").await, "job.orch.dev/web\n");
    assert_eq!(
        kubectl
            .run("get jobs --field-selector metadata.name!=web -o name")
            .await,
        "job.orch.dev/other\n"
    );
    assert_eq!(
        kubectl
            .run("get jobs --chunk-size=1 --no-headers")
            .await
            .lines()
            .count(),
        2
    );

    let count = async || kubectl.json("get job web").await["spec"]["groups"][0]["count"].clone();
    kubectl.run("scale job web --replicas=2").await;
    kubectl.run("scale job web --replicas=9 --dry-run=server").await;
    shows(
        &kubectl.fail("scale job web --current-replicas=1 --replicas=9").await,
        &["Expected replicas to be 1"],
    );
    assert_eq!(count().await, 2);
    kubectl
        .run(r#"patch job web -p {"spec":{"groups":[{"name":"main","count":3}]}}"#)
        .await;
    assert_eq!(count().await, 3);
    kubectl
        .run(r#"patch job web --type json -p [{"op":"replace","path":"/spec/groups/0/count","value":4}]"#)
        .await;
    assert_eq!(count().await, 4);
    let mut edit = kubectl.command("edit job web", &[]);
    edit.env("KUBE_EDITOR", "sed -i /count:/s/4/1/");
    run(edit).await.unwrap();
    assert_eq!(count().await, 1);
    kubectl
        .run(r#"patch job web --type merge -p {"spec":{"priority":70}}"#)
        .await;

    let job: Job = cluster.admin.get(&key("web")).await.unwrap();
    let event = Event::warning(
        &job,
        "Tested",
        "a test was here".into(),
        "test",
        Time::now(),
        Uid::random(),
    );
    cluster.admin.create(&event).await.unwrap();
    shows(
        &kubectl.run("describe job web").await,
        &["team=shop", "70", "a test was here"],
    );
    shows(
        &kubectl.run("events --for job/web").await,
        &["Tested", "a test was here"],
    );
    shows(
        &kubectl.run("explain job.spec.groups.tasks.resources").await,
        &["cpu", "<Quantity>", "A share in cores"],
    );
    shows(&kubectl.run("explain job.spec.type").await, &["sysbatch"]);
    shows(&kubectl.run("explain job --recursive").await, &["workingDir"]);

    kubectl.run("delete job web --dry-run=server").await;
    kubectl.run("delete job web").await;
    shows(&kubectl.fail("get job web").await, &["NotFound"]);
    kubectl.run("delete job other --cascade=foreground").await;
    assert!(
        cluster.processes("other").is_empty(),
        "a foreground deletion returned while a task ran"
    );
}

#[tokio::test]
#[ignore = "needs kubectl"]
async fn kubectl_manages_core_kinds_and_asks_what_it_may_do() {
    let cluster = Cluster::with_agents(0).await;
    let kubectl = Tool::new(&cluster, "kubectl");
    kubectl.run("create namespace shop").await;
    kubectl
        .run("-n shop create secret generic db --from-literal password=hunter2")
        .await;
    kubectl
        .run("-n shop create configmap settings --from-literal colour=red")
        .await;
    kubectl.run("-n shop create configmap rehearsal --dry-run=server").await;
    assert_eq!(
        kubectl.run("-n shop get secrets,cm -o name").await,
        "secret/db\nconfigmap/settings\n"
    );
    assert_eq!(
        kubectl.json("-n shop get secret db").await["data"],
        json!({"password": "aHVudGVyMg=="})
    );
    shows(&kubectl.run("-n shop describe secret db").await, &["Opaque", "7 bytes"]);
    shows(&kubectl.run("describe namespace shop").await, &["Active"]);

    let settings = |data: Value, finalizers: Value| {
        let metadata = json!({"name": "settings", "namespace": "shop", "finalizers": finalizers});
        kubectl.write(
            "settings.json",
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}),
        );
    };
    settings(json!({"size": "1"}), json!(["example.com/a"]));
    kubectl.run("apply -f settings.json").await;
    settings(json!({"shape": "round"}), json!(["example.com/b"]));
    kubectl.run("apply -f settings.json").await;
    let stored = kubectl.json("-n shop get cm settings").await;
    assert_eq!(stored["data"], json!({"colour": "red", "shape": "round"}));
    assert_eq!(stored["metadata"]["finalizers"], json!(["example.com/b"]));

    kubectl.write(
        "viewer",
        cluster
            .orchctl(&["token", "create", "ada", "--role", "viewer", "-n", "shop"])
            .await,
    );
    let viewer = Tool {
        kubeconfig: cluster.sandbox.path("viewer"),
        ..Tool::new(&cluster, "kubectl")
    };
    shows(&viewer.run("auth whoami").await, &["ada"]);
    assert_eq!(viewer.run("-n shop auth can-i list jobs").await, "yes\n");
    assert_eq!(viewer.run("-n shop auth can-i list pods").await, "yes\n");
    viewer.fail("-n shop auth can-i get secrets").await;
    viewer.fail("-n default auth can-i list jobs").await;
    shows(&viewer.run("-n shop auth can-i --list").await, &["jobs"]);
    shows(&viewer.fail("-n default get pods").await, &["Forbidden", "allocations"]);

    kubectl
        .run("-n shop patch cm settings --type json -p [{\"op\":\"remove\",\"path\":\"/metadata/finalizers\"}]")
        .await;
    kubectl.run("delete namespace shop").await;
    assert_eq!(kubectl.run("get secrets,cm -A -o name").await, "");
}
