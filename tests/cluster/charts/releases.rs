//! Releases, with orchctl alone.

use super::*;

const JOB: &str = r#"apiVersion: orch.dev/v1
kind: Job
metadata: {name: web}
spec:
  groups:
    - name: main
      count: {{ .Values.count | default 1 }}
      restart: {attempts: 0}
      reschedule: {attempts: 0}
      update: {minHealthyTime: 0s}
      tasks:
        - {name: main, command: [{{ .Values.program | default "sleep" }}, "900"]}
"#;
const MAPS: &str = r#"{{ range .Values.maps }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ . }}
  {{ if eq . "kept" }}annotations: {helm.sh/resource-policy: keep}{{ end }}
{{ end }}"#;

fn with_chart(cluster: &Cluster) -> Shell<'_> {
    let shell = Shell::new(cluster);
    shell.write("shop/Chart.yaml", "apiVersion: v2\nname: shop\nversion: 1.0.0\n");
    shell.write("shop/templates/job.yaml", JOB);
    shell.write("shop/templates/maps.yaml", MAPS);
    shell.write(
        "shop/templates/NOTES.txt",
        "Welcome to revision {{ .Release.Revision }}",
    );
    shell
}

async fn maps(cluster: &Cluster) -> Vec<String> {
    cluster
        .all::<ConfigMap>("")
        .await
        .iter()
        .map(|map| map.metadata.name.to_string())
        .collect()
}

#[tokio::test]
async fn a_release_is_installed_upgraded_rolled_back_and_uninstalled() {
    let cluster = Cluster::with_agents(1).await;
    let shell = with_chart(&cluster);
    shows(&shell.run("chart install web shop --dry-run").await, &["kind: Job"]);
    shell
        .refuses("chart install web shop --set maps={good,Bad_}", &["maps.yaml", "Bad_"])
        .await;
    shell
        .refuses("chart install web shop -n other", &["--create-namespace"])
        .await;
    shell
        .refuses(
            "chart install web EXAMPLE --set count=many",
            &[".count: must be of type"],
        )
        .await;
    shell.refuses("chart upgrade web shop", &["not found"]).await;
    shell
        .refuses(
            "chart install web shop --set program=/missing,maps={a} --atomic",
            &["was uninstalled"],
        )
        .await;
    assert!(maps(&cluster).await.is_empty() && cluster.all::<Secret>("").await.is_empty());

    shows(
        &shell.run("chart install web shop --set maps={a,b,kept} --wait").await,
        &["web/main", "Welcome to revision 1"],
    );
    shell.refuses("chart install web shop", &["exists"]).await;
    shell
        .refuses("chart install rival shop", &["not part of the release"])
        .await;
    shell.run("chart upgrade web shop --set maps={b,c}").await;
    assert_eq!(maps(&cluster).await, ["b", "c", "kept"]);
    shell
        .refuses(
            "chart upgrade web shop --set program=/missing,maps={d} --atomic",
            &["rolled back to revision 2"],
        )
        .await;
    assert_eq!(maps(&cluster).await, ["b", "c", "kept"]);
    assert_eq!(
        shell.statuses().await,
        ["superseded", "superseded", "failed", "deployed"]
    );
    shell.run("chart rollback web 1 --wait").await;
    assert_eq!(maps(&cluster).await, ["a", "b", "kept"]);

    shell.run("scale web 0").await;
    shell.refuses("chart upgrade web shop", &["--force-conflicts"]).await;
    shell.run("chart upgrade web shop --force-conflicts").await;
    for _ in 0..5 {
        shell.run("chart upgrade web shop --reuse-values --set count=2").await;
    }
    assert_eq!(maps(&cluster).await, ["a", "b", "kept"]);
    shell.run("chart upgrade web shop --reset-values --wait").await;
    assert_eq!(maps(&cluster).await, ["kept"]);
    assert_eq!(shell.statuses().await.len(), 10);
    shows(
        &shell.run("chart list -A").await,
        &["web", " 12 ", "deployed", "shop-1.0.0"],
    );

    shell.run("chart uninstall web --wait").await;
    assert_eq!(maps(&cluster).await, ["kept"]);
    assert!(cluster.all::<Job>("").await.is_empty() && cluster.all::<Secret>("").await.is_empty());
}

/// Without a node, each command stays in its wait.
#[tokio::test]
async fn an_interrupted_command_can_be_run_again_and_an_overtaken_one_undoes_nothing() {
    let cluster = Cluster::with_agents(0).await;
    let shell = with_chart(&cluster);
    for (name, line, wanted) in [
        ("install", "chart install web shop --set maps={a}", "a"),
        ("upgrade", "chart upgrade web shop --set maps={b}", "b"),
        ("rollback", "chart rollback web", "a"),
    ] {
        let mut command = shell.spawn(name, &format!("{line} --wait"));
        command.prints("web/main").await;
        command.kill();
        assert_eq!(shell.statuses().await.pop().unwrap(), format!("pending-{name}"));
        shell.run(line).await;
        assert_eq!(maps(&cluster).await, [wanted]);
    }
    assert_eq!(
        shell.statuses().await,
        ["failed", "superseded", "failed", "superseded", "failed", "deployed"]
    );

    let mut overtaken = shell.spawn("overtaken", "chart upgrade web shop --set maps={c} --atomic");
    overtaken.prints("web/main").await;
    shell.run("chart upgrade web shop --set-string maps={d},count=0").await;
    assert!(!overtaken.exit().await.success());
    shows(&overtaken.output(), &["taken over"]);
    assert_eq!(maps(&cluster).await, ["d"]);
    assert_eq!(shell.statuses().await[6..], ["failed", "deployed"]);
}

#[tokio::test]
async fn a_job_is_written_after_its_dependencies_and_marked_by_a_rollback() {
    let cluster = Cluster::with_agents(0).await;
    let shell = with_chart(&cluster);
    let job = |name: &str, on: &str| {
        JOB.replace("web", name)
            .replace("spec:", &format!("spec:\n  dependsOn: [{on}]"))
    };
    let steady = job("db", "").replace(".Values.count", "1");
    shell.write(
        "shop/templates/job.yaml",
        &[job("web", "{job: api}"), job("api", "{job: db}"), steady].join("---\n"),
    );
    let written = |output: String| {
        Vec::from_iter(
            output
                .lines()
                .take(4)
                .map(|line| line.split(['/', ' ']).nth(1).unwrap().to_owned()),
        )
    };
    shell.write("all.yaml", &shell.run("chart template web shop --set maps={a}").await);
    assert_eq!(
        written(shell.run("chart install web shop --set maps={a}").await),
        ["a", "db", "api", "web"]
    );

    let mark = async |name: &str| {
        let job = cluster.admin.get::<Job>(&key(name)).await.unwrap();
        job.metadata.annotations.get("orch.dev/undo").map(ToString::to_string)
    };
    shell.run("chart upgrade web shop --set count=2").await;
    assert_eq!(mark("web").await, None);
    shell.run("chart rollback web").await;
    assert_eq!((mark("web").await, mark("db").await), (Some("3".into()), None));

    shell.run("chart uninstall web").await;
    assert_eq!(written(shell.run("apply -f all.yaml").await), ["a", "db", "api", "web"]);
}

#[tokio::test]
#[ignore = "needs busybox-static"]
async fn the_example_chart_serves_its_pages_behind_a_login() {
    let cluster = Cluster::with_agents(1).await;
    let shell = Shell::new(&cluster);
    for file in ["default", "container", "login"] {
        shell
            .run(&format!(
                "chart install web EXAMPLE -f EXAMPLE/ci/{file}-values.yaml --dry-run"
            ))
            .await;
    }
    shell
        .run("chart install web EXAMPLE -f EXAMPLE/ci/login-values.yaml --set count=1,update.minHealthyTime=0s --wait")
        .await;
    let table = eventually("the service has an address", async || {
        run(shell.command("get services web"))
            .await
            .ok()
            .filter(|table| table.contains("127."))
    });
    let table = table.await;
    let address = table.split_whitespace().find(|word| word.starts_with("127.")).unwrap();
    let fetch = async |login: &str| {
        let mut wget = cluster.sandbox.command("busybox");
        wget.args(["wget", "-Y", "off", "-qO-", &format!("http://{login}{address}/")]);
        run(wget).await
    };
    shows(&fetch("guest:open-sesame@").await.unwrap(), &["Hello from web"]);
    shows(&fetch("").await.unwrap_err(), &["401"]);
}
