//! What kubectl can do with a running task, through the Pod view.

use super::*;

#[tokio::test]
#[ignore = "needs kubectl"]
async fn kubectl_reaches_tasks_as_pods() {
    let cluster = Cluster::with_agents(1).await;
    let kubectl = Tool::new(&cluster, "kubectl");
    let watch = kubectl.spawn("watch", "get pods -w");
    let script = "echo first; until [ -e go ]; do sleep 0.1; done; echo second; exec sleep 900";
    cluster.admin.create(&cluster.job("web", 1, script)).await.unwrap();
    watch.prints("Running").await;
    kubectl
        .run("wait --for=condition=Ready pods -l orch.dev/job=web --timeout=30s")
        .await;
    let pod = cluster.allocations("web").await.remove(0).metadata.name;
    shows(
        &kubectl
            .run("get pods -o wide --field-selector status.phase=Running")
            .await,
        &[&pod, "1/1", "node-0"],
    );
    assert_eq!(
        kubectl
            .run("get pods --field-selector spec.nodeName=other -o name")
            .await,
        ""
    );
    shows(
        &kubectl.run(&format!("describe pod {pod}")).await,
        &["main:", "Running", "100m"],
    );
    shows(&kubectl.fail(&format!("delete pod {pod}")).await, &["MethodNotAllowed"]);

    let logs = kubectl.spawn("logs", &format!("logs -f {pod} -c main"));
    logs.prints("first").await;
    kubectl.run(&format!("exec {pod} -- touch go")).await;
    logs.prints("second").await;
    assert_eq!(kubectl.run("logs -l orch.dev/job=web --tail 1").await, "second\n");

    let mut exec = kubectl.command(&format!("exec {pod} -- sh -c"), &["echo out; echo err >&2; exit 7"]);
    let output = tokio::task::spawn_blocking(move || exec.output().unwrap());
    let output = tokio::time::timeout(PATIENCE, output).await.unwrap().unwrap();
    assert_eq!(
        (output.status.code(), output.stdout.as_slice()),
        (Some(7), &b"out\n"[..])
    );
    shows(&String::from_utf8_lossy(&output.stderr), &["err\n"]);

    let contents: String = (0..40_000).map(|line| format!("line {line}\n")).collect();
    kubectl.write("sent", &contents);
    kubectl.run(&format!("cp sent {pod}:copy")).await;
    kubectl.run(&format!("cp {pod}:copy returned")).await;
    assert!(std::fs::read_to_string(cluster.sandbox.path("returned")).unwrap() == contents);
}
