//! The commands that steer jobs and nodes, and those that explain them.

use orch_api::{Kind, Namespace, ObjectMeta, Reason};
use orch_client::Request;

use super::*;

/// Makes a developer of `default`, and returns the flag that acts as them.
async fn developer(cluster: &Cluster) -> String {
    let path = cluster.sandbox.path("developer.kubeconfig");
    say(
        cluster,
        &format!("token create developer --role developer -n default --output-file {path}"),
    )
    .await;
    format!("--kubeconfig {path}")
}

#[tokio::test]
async fn a_developer_steers_a_rollout_and_hears_why_it_fails() {
    let cluster = Cluster::with_agents(2).await;
    let identity = developer(&cluster).await;
    let ask = async |line: &str| attempt(&cluster, &format!("{line} {identity}")).await;
    let order = async |line: &str| ask(line).await.unwrap_or_else(|error| panic!("{line}: {error}"));
    let version = |script: &str| {
        let mut job = cluster.job("web", 2, script);
        let group = &mut job.spec.groups[0];
        group.update.canaries = 1;
        group.restart.attempts = 0;
        group.update.min_healthy_time = "300ms".parse().unwrap();
        file(&cluster, &job)
    };
    let settled = async || {
        order("rollout status web").await;
        cluster.running("web", 2).await
    };
    let progress = order(&format!("apply --wait -f {}", version("exec sleep 900"))).await;
    assert_has(&progress, &["web/main: 2 of 2 healthy", "/web is ready"]);
    let first = settled().await;
    assert_has(&ask("rollout promote web").await.unwrap_err(), &["no canaries"]);
    assert_has(&ask("rollout undo web").await.unwrap_err(), &["no earlier version"]);
    assert_has(&ask("run web").await.unwrap_err(), &["not a batch job"]);

    let failure = ask(&format!("apply --wait -f {}", version("echo no database; exit 7")))
        .await
        .unwrap_err();
    assert_has(
        &failure,
        &["task main of web-", "code 7", "  | no database", "version 2 failed"],
    );
    assert_has(
        &order("why web").await,
        &["is stuck", "code 7", "`orchctl rollout undo web`"],
    );
    assert_has(
        &order("describe job web").await,
        &["Rollouts:", "version 2 failed", "Waits:", "RolloutFailed"],
    );
    assert_has(
        &order("rollout history web").await,
        &["good", "created", "current,failed", "main: tasks changed"],
    );
    assert_has(&order("rollout undo web").await, &["rolled back to version 1"]);
    assert_eq!(settled().await, first);

    order("rollout pause web").await;
    order(&format!("apply -f {}", version("exec sleep 901"))).await;
    assert_has(
        &ask("rollout status web --timeout 1s").await.unwrap_err(),
        &["timed out"],
    );
    assert_has(&order("why web").await, &["the rollout is paused"]);
    order("rollout resume web").await;
    rollout_turns(&cluster, RolloutState::AwaitingPromotion).await;
    assert_has(&order("why web").await, &["orchctl rollout promote web"]);
    order("rollout promote web").await;
    let second = settled().await;
    assert!(second.is_disjoint(&first));

    order("rollout restart web").await;
    assert!(settled().await.is_disjoint(&second));
    let evicted = wanted(&cluster, "web").await.remove(0);
    order(&format!("evict {}", evicted.metadata.name)).await;
    until("it has moved", async || {
        wanted(&cluster, "web")
            .await
            .iter()
            .all(|one| one.spec.node_name != evicted.spec.node_name)
    })
    .await;

    assert_has(&order("stop web").await, &["/web stopped"]);
    order("rollout status web").await;
    cluster.running("web", 0).await;
    assert_has(&order("why web").await, &["`orchctl start web`"]);
    assert_has(&ask("rollout restart web").await.unwrap_err(), &["is stopped"]);
    order("start web").await;
    settled().await;
    order("scale web 1").await;
    assert_has(
        &order("rollout undo web --to-version 1").await,
        &["version 1, and scaled main from 1 to 2"],
    );
    assert_has(&ask("cordon node-0").await.unwrap_err(), &["developer may not"]);
}

#[tokio::test]
async fn a_plan_changes_nothing_and_names_nothing_in_other_namespaces() {
    let cluster = Cluster::with_agents(1).await;
    let identity = developer(&cluster).await;
    let sized = |name, count, priority| {
        let mut job = cluster.sleeper(name, count);
        job.spec.priority = priority;
        job.spec.groups[0].tasks[0].resources.cpu = "1".parse().unwrap();
        job
    };
    let with_port = |mut job: Job| {
        job.spec.groups[0].ports = serde_json::from_value(json!([{"name": "http", "static": 18_080}])).unwrap();
        job
    };
    let plan = async |job: Job| {
        let line = format!("plan -f {} {identity}", file(&cluster, &job));
        let command = cluster.orchctl_command(&Vec::from_iter(line.split(' ')));
        let output = tokio::process::Command::from(command).output().await.unwrap();
        (
            output.status.code().unwrap(),
            String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
        )
    };
    let namespace = Namespace {
        metadata: ObjectMeta::named(ObjectKey::global("hidden")),
        ..Namespace::default()
    };
    cluster.admin.create(&namespace).await.unwrap();
    let mut foreign = with_port(sized("hidden", 1, 10));
    foreign.metadata.namespace = "hidden".into();
    for job in [foreign, sized("web", 2, 10)] {
        say(&cluster, &format!("apply --wait -f {}", file(&cluster, &job))).await;
    }
    let before = cluster.snapshot("web").await;

    let mut changed = sized("web", 2, 10);
    changed.spec.groups[0].tasks[0].args.push("new".into());
    for (job, code, parts) in [
        (
            sized("web", 2, 10),
            0,
            &["is unchanged", "nothing would start or stop"][..],
        ),
        (sized("web", 1, 10), 0, &["count: 1", "1 would stop"]),
        (changed, 0, &["would be configured", "2 would restart"]),
        (
            sized("web", 5, 10),
            1,
            &[
                "1 would start",
                "2 would not fit",
                "2 of 5 not placed: 1 node lacks CPU",
            ],
        ),
        (
            with_port(sized("clash", 1, 10)),
            1,
            &["would be created", "port 18080 taken", "another namespace"],
        ),
        (
            sized("urgent", 4, 50),
            0,
            &["4 would start", "preempt allocations: web-", "1 in other namespaces"],
        ),
        (sized("vast", 20_001, 10), 2, &["at most 20000 instances"]),
    ] {
        let (found, text) = plan(job).await;
        assert_has(&text, parts);
        assert!(found == code && !text.contains("hidden"), "{found}: {text}");
    }
    assert_eq!(
        (cluster.snapshot("web").await, cluster.all::<Job>("").await.len()),
        (before, 2)
    );

    let promotion = Request::post(Kind::Job.path(&key("web")) + "/controls").json(&json!({"promoted": 2}));
    assert_eq!(refusal(cluster.admin.send(promotion).await), Reason::BadRequest);
}

#[tokio::test]
async fn a_node_is_cordoned_drained_by_its_deadline_and_deleted() {
    let cluster = Cluster::with_agents(1).await;
    say(&cluster, "cordon node-0").await;
    assert_has(&say(&cluster, "get nodes").await, &["Ready,Cordoned"]);
    cluster.admin.create(&cluster.sleeper("web", 1)).await.unwrap();
    assert_has(
        &say(&cluster, "why web").await,
        &["web is waiting", "1 of 1 not placed: 1 node is cordoned"],
    );
    say(&cluster, "uncordon node-0").await;
    let first = cluster.running("web", 1).await;
    say(&cluster, "rollout status web").await;

    assert_has(
        &complaint(&cluster, "drain node-0 --timeout 1s").await,
        &["the drain goes on"],
    );
    assert_eq!(cluster.processes("web"), first, "it has nowhere to go");
    assert_has(&say(&cluster, "drain node-0 --deadline 1s").await, &["node-0 drained"]);
    assert!(cluster.processes("web").is_empty());
    say(&cluster, "uncordon node-0").await;
    cluster.running("web", 1).await;

    let deletion = tokio::process::Command::from(cluster.orchctl_command(&["delete", "node", "node-0"]))
        .output()
        .await;
    assert_has(
        str::from_utf8(&deletion.unwrap().stderr).unwrap(),
        &["1 allocation on node-0", "will enrol again"],
    );
}

#[tokio::test]
async fn why_says_when_no_scheduler_leads() {
    let cluster = Cluster::start(Plan::embedded(&["apiserver"])).await;
    cluster.admin.create(&cluster.sleeper("web", 1)).await.unwrap();
    assert_has(&say(&cluster, "why web").await, &["no scheduler is leading"]);
}
