//! The commands that work on objects.

use orch_api::{ConfigMap, Event, Job, Node, ObjectKey, Time, Uid};

use super::*;

const SHOP: &str = "apiVersion: orch.dev/v1
kind: Job
metadata: {name: shop}
spec:
  groups:
  - name: web
    ports: [{name: http, static: 8080, containerPort: 80}]
    services: [{name: storefront, port: http}]
    tasks: [{name: server, image: 'example/web:1'}]
  - name: worker
    tasks: [{name: main, command: [sleep, '900']}]
";

#[tokio::test]
async fn objects_can_be_created_compared_changed_and_watched() {
    let cluster = Cluster::with_agents(0).await;
    creating(&cluster).await;
    comparing_and_scaling(&cluster).await;
    raw_requests_and_marks(&cluster).await;
    watching_events(&cluster).await;
}

async fn creating(cluster: &Cluster) {
    assert_eq!(
        say(cluster, "create ns team --dry-run=server").await,
        "namespace/team created (dry run)\n"
    );
    assert_eq!(say(cluster, "create namespace team").await, "namespace/team created\n");
    assert_has(&complaint(cluster, "create namespace team").await, &["already exists"]);
    assert_has(
        &complaint(cluster, "create namespace Team --dry-run").await,
        &["metadata.name"],
    );

    let folder = cluster.sandbox.path("settings");
    std::fs::create_dir(&folder).unwrap();
    std::fs::write(format!("{folder}/logo.png"), [0xff, 0]).unwrap();
    std::fs::write(format!("{folder}/app.ini"), "a\r\nb\n").unwrap();
    let line =
        format!("create configmap settings -n team --from-file {folder} --from-literal url=a=b,c --from-env-file -");
    assert_eq!(
        feed(cluster, &line, "\u{feff}export MODE=\"on\"\r\n").await.out,
        "configmap/settings created\n"
    );
    let stored: ConfigMap = cluster.admin.get(&ObjectKey::new("team", "settings")).await.unwrap();
    let text: Vec<_> = stored
        .data
        .iter()
        .map(|(key, value)| format!("{key}:{value}"))
        .collect();
    assert_eq!(text, ["MODE:on", "app.ini:a\r\nb\n", "url:a=b,c"]);
    assert_eq!(stored.binary_data["logo.png"].0, [0xff, 0]);
    assert_has(
        &say(cluster, "describe cm settings -n team").await,
        &["a=b,c", "2 bytes"],
    );

    let printed = say(cluster, "create cm drafted --from-literal on=no --dry-run -o yaml").await;
    assert_eq!(
        feed(cluster, "apply -f -", &printed).await.out,
        "configmap/drafted created\n"
    );
}

async fn comparing_and_scaling(cluster: &Cluster) {
    assert_eq!(
        feed(cluster, "apply -f - --dry-run", SHOP).await.out,
        "job.orch.dev/shop is valid (dry run)\n"
    );
    assert_eq!(
        feed(cluster, "apply -f - --dry-run=server", SHOP).await.out,
        "job.orch.dev/shop created (dry run)\n"
    );
    assert_has(
        &feed(cluster, "apply -f - --dry-run=server -n absent", SHOP)
            .await
            .errors,
        &["metadata.namespace"],
    );
    let new = feed(cluster, "diff -f -", SHOP).await;
    assert_eq!(new.code, 1, "{}", new.errors);
    assert_has(&new.out, &["+++ applied/jobs/default/shop", "+kind: Job"]);
    assert_eq!(
        feed(cluster, "apply -f -", SHOP).await.out,
        "job.orch.dev/shop created\n"
    );
    let same = feed(cluster, "diff -f -", SHOP).await;
    assert_eq!((same.code, &*same.out, &*same.errors), (0, "", ""));
    assert_eq!(feed(cluster, "diff -f -", "kind: Jbo").await.code, 2);
    assert_has(
        &say(cluster, "describe job shop").await,
        &["example/web:1", "8080", "storefront"],
    );

    assert_has(&complaint(cluster, "scale shop 3").await, &["--group: web, worker"]);
    assert_eq!(
        say(cluster, "scale shop 3 --group worker").await,
        "job.orch.dev/shop scaled\n"
    );
    assert_eq!(
        say(cluster, "scale job/shop 3 --group worker").await,
        "job.orch.dev/shop unchanged\n"
    );
    assert_eq!(feed(cluster, "diff -f -", SHOP).await.code, 0);
    let counted = SHOP.replace("- name: worker\n", "- count: 1\n    name: worker\n");
    assert_has(
        &feed(cluster, "apply -f - --dry-run=server", &counted).await.out,
        &["configured (dry run)"],
    );
    let drifted = feed(cluster, "diff -f -", &counted).await.out;
    let changes: Vec<_> = drifted
        .lines()
        .skip(2)
        .filter(|line| line.starts_with(['+', '-']))
        .collect();
    assert!(
        matches!(changes[..], [old, new] if old.ends_with("count: 3") && new.ends_with("count: 1")),
        "{drifted}"
    );
    let job: Job = cluster.admin.get(&key("shop")).await.unwrap();
    assert_eq!(
        job.spec.groups.iter().map(|group| group.count).collect::<Vec<_>>(),
        [1, 3]
    );
}

async fn raw_requests_and_marks(cluster: &Cluster) {
    assert_has(&say(cluster, "api /version").await, &["gitVersion"]);
    let node = r#"{"metadata": {"name": "a"}}"#;
    assert_has(
        &feed(cluster, "api POST /apis/orch.dev/v1/nodes", node).await.out,
        &["\"uid\""],
    );
    // The server can refuse this unread only if it was told the length.
    let huge = feed(cluster, "api -X post /apis/orch.dev/v1/nodes", &" ".repeat(8 << 20)).await;
    assert_has(&huge.errors, &["larger than the limit"]);
    assert_has(
        &complaint(cluster, "api /apis/orch.dev/v1/nodes/b").await,
        &["not found"],
    );

    assert_eq!(
        say(cluster, "label node a rack=r1 old=x").await,
        "node.orch.dev/a labeled\n"
    );
    assert_has(&complaint(cluster, "label node a rack=r2").await, &["--overwrite"]);
    assert_has(&complaint(cluster, "label nodes rack=r2").await, &["--all"]);
    say(cluster, "label nodes -l rack=r1 rack=r2 old- --overwrite").await;
    say(cluster, "annotate node/a note=a=b").await;
    say(cluster, "taint node a gpu slow").await;
    assert_eq!(say(cluster, "taint a slow-").await, "node.orch.dev/a untainted\n");
    let Node { metadata, spec, .. } = cluster.admin.get(&ObjectKey::global("a")).await.unwrap();
    assert_eq!(metadata.labels.iter().collect::<Vec<_>>(), [("rack", "r2")]);
    assert_eq!(metadata.annotations.get("note"), Some("a=b"));
    assert_eq!(spec.taints.iter().map(|taint| &taint.key).collect::<Vec<_>>(), ["gpu"]);
}

async fn watching_events(cluster: &Cluster) {
    let node: Node = cluster.admin.get(&ObjectKey::global("a")).await.unwrap();
    let warning = |message: &str| Event::warning(&node, "Test", message.into(), "test", Time::now(), Uid::random());
    cluster.admin.create(&note("other", "unrelated")).await.unwrap();
    cluster.admin.create(&warning("earlier")).await.unwrap();
    let watch = |name, line| {
        Process::spawn(
            &cluster.sandbox,
            Site::Loopback,
            name,
            cluster.orchctl_command(&words(line)),
        )
    };
    let watchers = [
        watch("events", "events --for node/a -w"),
        watch("get", "get events -w --field-selector reason=Test"),
    ];
    for watcher in &watchers {
        watcher.prints("earlier").await;
    }
    cluster.admin.create(&warning("later")).await.unwrap();
    for watcher in &watchers {
        watcher.prints("later").await;
        assert!(!watcher.output().contains("unrelated"));
    }
    assert!(!say(cluster, "events -A --types warning").await.contains("unrelated"));
}

#[tokio::test]
async fn the_completion_script_completes() {
    let sandbox = Sandbox::new();
    let mut shell = sandbox.command("bash");
    let script = r#"eval "$("$0" completion bash)"; COMP_WORDS=(orchctl expl); COMP_CWORD=1; _orchctl orchctl expl orchctl; echo "${COMPREPLY[@]}""#;
    shell.args(["-c", script, ORCHCTL]);
    assert_eq!(run(shell).await.unwrap(), "explain\n");
}
