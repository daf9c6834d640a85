//! Hooks, with orchctl alone and beside helm.

use orch_api::{ConditionType, Kind, ObjectKey};
use orch_client::Request;
use serde_json::{Value, json};

use super::*;

const EVERY_EVENT: &str =
    "pre-install,post-install,pre-upgrade,post-upgrade,pre-rollback,post-rollback,pre-delete,post-delete";

/// `hook` is the events, and then maybe a weight and both kinds of policy. If it is empty, the object is no hook.
fn object(kind: &str, name: &str, hook: &str, rest: Value) -> String {
    let keys = [
        "helm.sh/hook",
        "helm.sh/hook-weight",
        "helm.sh/hook-delete-policy",
        "helm.sh/hook-output-log-policy",
    ];
    let annotations = Value::from_iter(keys.into_iter().zip(hook.split_whitespace()));
    let version = if kind == "Job" { "orch.dev/v1" } else { "v1" };
    let mut object =
        json!({"apiVersion": version, "kind": kind, "metadata": {"name": name, "annotations": annotations}});
    object
        .as_object_mut()
        .unwrap()
        .extend(rest.as_object().cloned().unwrap_or_default());
    format!("---\n{object:#}\n")
}

/// A batch job whose script can note what it does with `say`.
fn job(shell: &Shell, name: &str, hook: &str, script: &str) -> String {
    let script = format!(
        "cd {}; say() {{ (umask 0; echo $1 >> diary); }}; {script}",
        shell.sandbox.path("")
    );
    let task = json!({"name": "main", "command": ["sh", "-c", script]});
    let group = json!({"name": "main", "restart": {"attempts": 0}, "reschedule": {"attempts": 0}, "tasks": [task]});
    object("Job", name, hook, json!({"spec": {"type": "batch", "groups": [group]}}))
}

/// The release itself is the config map `settings`.
fn write_chart(shell: &Shell, hooks: &[String]) {
    shell.write("shop/Chart.yaml", "apiVersion: v2\nname: shop\nversion: 1.0.0\n");
    let settings = object(
        "ConfigMap",
        "settings",
        "",
        json!({"data": {"revision": "{{ .Release.Revision }}"}}),
    );
    shell.write("shop/templates/all.yaml", &(settings + &hooks.concat()));
}

/// What was said since the last call.
fn diary(shell: &Shell) -> String {
    let said = std::fs::read_to_string(shell.sandbox.path("diary")).unwrap_or_default();
    let _ = std::fs::remove_file(shell.sandbox.path("diary"));
    Vec::from_iter(said.lines()).join(" ")
}

async fn until_said(shell: &Shell<'_>) {
    let path = shell.sandbox.path("diary");
    until("a hook has started", async || {
        std::fs::metadata(&path).is_ok_and(|file| file.len() > 0)
    })
    .await;
}

async fn settings(cluster: &Cluster) -> Option<String> {
    let map = cluster.admin.get::<ConfigMap>(&key("settings")).await.ok()?;
    json!(map)["data"]["revision"].as_str().map(String::from)
}

async fn job_names(cluster: &Cluster) -> Vec<String> {
    cluster
        .all::<Job>("")
        .await
        .iter()
        .map(|job| job.metadata.name.to_string())
        .collect()
}

#[tokio::test]
async fn hooks_run_one_after_the_other_and_anew_each_time() {
    let cluster = Cluster::with_agents(1).await;
    let shell = Shell::new(&cluster);
    let secret = json!({"immutable": true, "stringData": {"WORD": "word{{ .Release.Revision }}"}});
    let reader = job(&shell, "a", "pre-install,pre-upgrade 10 hook-succeeded", "say $WORD");
    write_chart(
        &shell,
        &[
            reader.replace("\"command\"", "\"envFrom\": [{\"secret\": \"word\"}], \"command\""),
            object("Secret", "word", "pre-install,pre-upgrade", secret),
            job(
                &shell,
                "b",
                "pre-install,pre-upgrade,pre-rollback,pre-delete 9",
                "sleep 0.3; say before",
            ),
            job(&shell, "c", "post-install,post-rollback,post-delete", "say after"),
        ],
    );
    shows(
        &shell.run("chart install web shop --dry-run").await,
        &["# HOOKS:\n---", "say after", "# MANIFEST:\n---"],
    );
    for (line, said) in [
        ("install web shop --timeout 1m", "before word1 after"),
        ("upgrade web shop", "before word2"),
        ("upgrade web shop --no-hooks", ""),
        ("rollback web 1", "before after"),
        ("uninstall web", "before after"),
    ] {
        shell.run(&format!("chart {line}")).await;
        assert_eq!(diary(&shell), said, "{line}");
        assert_eq!(job_names(&cluster).await, ["b", "c"], "{line}");
    }
    assert_eq!(settings(&cluster).await, None);
}

#[tokio::test]
async fn a_failed_hook_fails_the_command_and_says_why() {
    let cluster = Cluster::with_agents(1).await;
    let shell = Shell::new(&cluster);
    let failing = |hook: &str| {
        let undo = job(&shell, "undo", "pre-rollback 0 hook-succeeded", "say undo");
        write_chart(
            &shell,
            &[job(&shell, "migrate", hook, "echo no such table; exit 3"), undo],
        );
    };
    failing("pre-install");
    shell
        .refuses(
            "chart install web shop",
            &["pre-install hook migrate failed", "code 3", "| no such table"],
        )
        .await;
    assert_eq!(
        (settings(&cluster).await, job_names(&cluster).await),
        (None, vec!["migrate".into()])
    );
    shell.run("chart install web shop --no-hooks").await;

    failing("pre-upgrade 0 before-hook-creation,hook-failed");
    shell
        .refuses(
            "chart upgrade web shop",
            &["pre-upgrade hook migrate failed", "| no such table"],
        )
        .await;
    assert_eq!(
        (settings(&cluster).await, job_names(&cluster).await),
        (Some("2".into()), vec![])
    );
    failing("post-upgrade");
    shell
        .refuses(
            "chart upgrade web shop --atomic",
            &["post-upgrade hook", "rolled back to revision 2"],
        )
        .await;
    assert_eq!(
        (settings(&cluster).await, diary(&shell)),
        (Some("2".into()), "undo".into())
    );
    assert_eq!(
        shell.statuses().await,
        ["failed", "superseded", "failed", "failed", "deployed"]
    );

    failing("pre-delete");
    shell.run("chart upgrade web shop").await;
    shell
        .refuses("chart uninstall web", &["pre-delete hook migrate failed", "--no-hooks"])
        .await;
    assert_eq!(
        (settings(&cluster).await, shell.statuses().await.pop()),
        (Some("6".into()), Some("deployed".into()))
    );
    shell.run("chart uninstall web --no-hooks").await;
}

#[tokio::test]
async fn a_hooks_output_is_shown_when_its_policy_asks() {
    let cluster = Cluster::with_agents(1).await;
    let shell = Shell::new(&cluster);
    let hook = |name, policy, code| {
        let hook = format!("pre-install 0 hook-succeeded,hook-failed {policy}");
        job(
            &shell,
            name,
            &hook,
            &format!("echo output of {name}; seq 100; exit {code}"),
        )
    };
    let hooks = [
        hook("a", "hook-succeeded", 0),
        hook("b", "hook-failed", 0),
        hook("c", "", 0),
        hook("d", "hook-failed", 3),
    ];
    write_chart(&shell, &hooks);
    let mut command = shell.spawn("install", "chart install web shop");
    assert!(!command.exit().await.success());
    let output = command.output();
    assert_eq!(
        ["a", "b", "c", "d"].map(|name| output.contains(&format!("output of {name}"))),
        [true, false, false, true],
        "{output}"
    );
    assert!(job_names(&cluster).await.is_empty());
}

#[tokio::test]
async fn a_hook_that_cannot_work_is_refused_before_anything_changes() {
    let cluster = Cluster::with_agents(0).await;
    let shell = Shell::new(&cluster);
    shell.run("create configmap foreign").await;
    let batch = job(&shell, "migrate", "post-delete", "true");
    for (hook, wanted) in [
        (batch.replace("batch", "service"), "a service or system job"),
        (
            batch.replace("\"type\"", "\"stopped\": true, \"type\""),
            "a stopped job",
        ),
        (
            batch.replace("\"type\"", "\"periodic\": {\"every\": \"1h\"}, \"type\""),
            "a periodic job",
        ),
        (batch.replace("command", "comand"), "comand"),
        (
            object("ConfigMap", "foreign", "pre-install", Value::Null),
            "not a hook of this release",
        ),
        (
            object("ConfigMap", "settings", "pre-install", Value::Null),
            "as a hook too",
        ),
    ] {
        write_chart(&shell, &[hook]);
        shell.refuses("chart install web shop", &["all.yaml", wanted]).await;
    }
    shell
        .refuses("chart install web shop --no-hooks --timeout 1m", &["does nothing"])
        .await;
    assert!(settings(&cluster).await.is_none() && cluster.all::<Secret>("").await.is_empty());
}

#[tokio::test]
async fn an_interrupted_hook_has_stopped_before_any_runs_again() {
    let cluster = Cluster::with_agents(1).await;
    let shell = Shell::new(&cluster);
    let slow = "trap 'sleep 0.5; say stopped; exit' TERM; say slow; while :; do sleep 0.1; done";
    let slow = job(&shell, "b", "pre-install,pre-upgrade", slow);
    let quick = [
        job(&shell, "a", "pre-install", "say a"),
        job(&shell, "b", "pre-install,pre-upgrade", "say b"),
    ];
    for (action, meanwhile, said) in [
        ("install", "get jobs", "slow stopped a b"),
        ("upgrade", "delete job b", "slow stopped b"),
    ] {
        let line = format!("chart {action} web shop");
        write_chart(&shell, std::slice::from_ref(&slow));
        let mut command = shell.spawn(action, &line);
        until_said(&shell).await;
        command.kill();
        shell.run(meanwhile).await;
        write_chart(&shell, &quick);
        shell.run(&line).await;
        assert_eq!(diary(&shell), said);
    }

    write_chart(&shell, &[slow]);
    let mut command = shell.spawn("stopped", "chart upgrade web shop");
    until_said(&shell).await;
    shell.run("stop b").await;
    assert!(!command.exit().await.success());
    shows(&command.output(), &["stopped before it was complete"]);
    assert_eq!(
        shell.statuses().await,
        ["failed", "superseded", "failed", "deployed", "failed"]
    );
}

/// Whether the line succeeds, its changes to config maps in order, and the hooks' records afterwards.
async fn trace(cluster: &Cluster, shell: &Shell<'_>, line: &str) -> (bool, Vec<String>, Vec<Value>) {
    let path = Kind::ConfigMap.path(&ObjectKey::new("default", ""));
    let list: Value = cluster
        .admin
        .send(Request::get(&path))
        .await
        .unwrap()
        .json()
        .await
        .unwrap();
    let watch = Request::get(&path).query("watch", true);
    let watch = watch.query("resourceVersion", list["metadata"]["resourceVersion"].as_str().unwrap());
    let mut stream = cluster.admin.send(watch).await.unwrap();
    let has_succeeded = run(shell.command(line)).await.is_ok();
    shell.write("end.yaml", &object("ConfigMap", "end", "", Value::Null));
    shell.run("apply -f end.yaml").await;
    shell.run("delete configmap end").await;
    let mut changes = Vec::new();
    loop {
        let event: Value = serde_json::from_slice(&stream.line().await.unwrap().unwrap()).unwrap();
        match event["object"]["metadata"]["name"].as_str().unwrap() {
            "end" => break,
            name => changes.push(format!("{} {name}", event["type"].as_str().unwrap())),
        }
    }
    let status = run(shell.command("helm status web -o json"))
        .await
        .unwrap_or("{}".into());
    let mut hooks = serde_json::from_str::<Value>(&status).unwrap()["hooks"]
        .as_array()
        .cloned()
        .unwrap_or_default();
    for time in hooks
        .iter_mut()
        .flat_map(|hook| hook["last_run"].as_object_mut().unwrap())
        .filter(|(key, _)| *key != "phase")
    {
        *time.1 = Value::Null;
    }
    (has_succeeded, changes, hooks)
}

/// With config maps, as one watch gives their order, and helm has no need to wait for them.
#[tokio::test]
#[ignore = "needs helm"]
async fn hooks_are_made_deleted_and_recorded_as_by_helm() {
    let cluster = Cluster::with_agents(0).await;
    let shell = Shell::new(&cluster);
    let map = |name: &str, hook: &str| object("ConfigMap", name, hook, Value::Null);
    // It passes every check, and fails as its namespace comes only after it.
    let early = map("early", "pre-upgrade 9").replace("\"name\"", "\"namespace\": \"late\", \"name\"");
    let mut hooks = vec![
        map("heavy", "pre-install,pre-upgrade,post-delete 10 hook-succeeded"),
        map("z", "pre-install,pre-upgrade 2 before-hook-creation,hook-succeeded"),
        map("b", "pre-install,pre-rollback"),
        map("a", "pre-install,pre-rollback 0 hook-failed"),
        map("light", "post-install,pre-rollback -5"),
        [
            "{{ if .Values.broken }}\n",
            &early,
            &object("Namespace", "late", "", Value::Null),
            "{{ end }}\n",
        ]
        .concat(),
    ];
    hooks.extend(EVERY_EVENT.split(',').chain(["test"]).map(|event| map(event, event)));
    write_chart(&shell, &hooks);
    let lines = [
        "install web shop",
        "upgrade web shop",
        "upgrade web shop --no-hooks",
        "upgrade web shop --set broken=true",
        "rollback web 1",
        "uninstall web",
    ];
    let mut traces = Vec::new();
    for program in ["helm", "chart"] {
        for line in lines {
            traces.push(trace(&cluster, &shell, &format!("{program} {line}")).await);
        }
        if program == "helm" {
            shell.run("delete configmaps --all").await;
        }
    }
    for (index, line) in lines.iter().enumerate() {
        assert!(
            traces[index].0 != line.contains("broken") && !traces[index].1.is_empty(),
            "{line}"
        );
        assert_eq!(
            traces[index],
            traces[index + lines.len()],
            "{line}: helm, and then orchctl"
        );
    }

    // Each replaces the hooks that the other has left.
    shell.run("helm install web shop").await;
    shell.run("chart rollback web 1").await;
}

/// docs/reference/helm.md says so. If a later helm does wait, compare the two with jobs as well.
#[tokio::test]
#[ignore = "needs helm"]
async fn helm_does_not_wait_for_a_hook_that_is_a_job() {
    let mut cluster = Cluster::with_agents(0).await;
    let shell = Shell::new(&cluster);
    write_chart(&shell, &[job(&shell, "migrate", "pre-install,pre-upgrade", "exit 3")]);
    shell.run("helm install web shop --wait --wait-for-jobs").await;
    shell
        .refuses("helm upgrade web shop --wait=legacy", &["to be a *batch.Job"])
        .await;
    cluster.add_agent().await;
    until("the hook has failed", async || {
        cluster
            .admin
            .get::<Job>(&key("migrate"))
            .await
            .unwrap()
            .status
            .conditions
            .is_true(ConditionType::Failed)
    })
    .await;
    // Without a policy that deletes it, helm finds the job Failed, and still goes on.
    let shell = Shell::new(&cluster);
    write_chart(&shell, &[job(&shell, "migrate", "pre-upgrade 0 hook-failed", "exit 3")]);
    shell.run("helm upgrade web shop --wait --wait-for-jobs").await;
}
