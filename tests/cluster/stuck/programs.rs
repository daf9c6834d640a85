//! What programs take for granted.

use orch_api::Task;

use super::*;

/// Adds a task whose script can `note` a word in the file `steps`.
fn add_task(cluster: &Cluster, job: &mut Job, name: &str, script: &str, more: serde_json::Value) {
    let script = format!(
        "note() {{ echo {name}-$1 >> {}; }}; {script}",
        cluster.sandbox.path("steps")
    );
    let Job { mut spec, .. } = amend(cluster.job(name, 1, &script), json!({}), more);
    job.spec.groups[0].tasks.push(Task {
        name: name.into(),
        ..spec.groups[0].tasks.remove(0)
    });
}

fn without_tasks(cluster: &Cluster) -> Job {
    let mut job = cluster.sleeper("web", 1);
    job.spec.groups[0].tasks.clear();
    job
}

#[tokio::test]
async fn a_task_and_its_commands_can_open_their_output_by_name_and_are_not_shielded_from_the_oom_killer() {
    let mut cluster = Cluster::with_agents(0).await;
    // Only root may lower the score, and a task takes on no higher one either.
    cluster.sandbox.orch = cluster.sandbox.script(
        "scored",
        &format!("echo 300 > /proc/self/oom_score_adj; exec '{ORCH}' \"$@\""),
    );
    cluster.add_agent().await;
    let script = "echo out > /dev/stdout; echo err > /dev/stderr; sleep 0.1; cat /proc/self/oom_score_adj";
    let said = output_of(&cluster, cluster.job("say", 1, script)).await;
    assert!(
        said.contains("out\n") && said.contains("err\n") && said.ends_with("\n0\n"),
        "{said}"
    );
    cluster.launch(&cluster.sleeper("stay", 1)).await;
    assert_eq!(
        cluster.orchctl(&["exec", "stay", "--", "/bin/sh", "-c", script]).await,
        "out\n0\n"
    );
}

#[tokio::test]
async fn a_sidecar_outlasts_its_main_task_in_every_restart() {
    let cluster = Cluster::with_agents(1).await;
    cluster
        .orchctl(&["create", "secret", "generic", "login", "--from-literal", "KEY=one"])
        .await;
    let mut job = without_tasks(&cluster);
    let script = |pause| format!("trap 'sleep {pause}; note ended; exit' TERM; note began; sleep 900 & wait");
    add_task(
        &cluster,
        &mut job,
        "proxy",
        &script(0),
        json!({"lifecycle": "sidecar", "envFrom": [{"secret": "login"}]}),
    );
    add_task(
        &cluster,
        &mut job,
        "app",
        &script(1),
        json!({"envFrom": [{"secret": "login"}]}),
    );
    let name = start(&cluster, &job).await.metadata.name;
    for round in 0..3 {
        until("both have begun", async || {
            lines_of(&cluster, "steps")
                .iter()
                .filter(|it| it.ends_with("began"))
                .count()
                == 2
        })
        .await;
        assert!(
            round == 0 || lines_of(&cluster, "steps")[..2] == ["app-ended", "proxy-ended"],
            "{:?}",
            lines_of(&cluster, "steps")
        );
        cluster.job_turns("web", ConditionType::Ready).await;
        fs::remove_file(cluster.sandbox.path("steps")).unwrap();
        match round {
            0 => drop(cluster.orchctl(&["restart", &name]).await),
            1 => {
                let request =
                    orch_client::Request::new(http::Method::PATCH, orch_api::Kind::Secret.path(&key("login")));
                cluster
                    .admin
                    .send(request.merge_patch(&json!({"stringData": {"KEY": "two"}})))
                    .await
                    .unwrap();
            }
            _ => {}
        }
    }
}

#[tokio::test]
#[ignore = "needs root"]
async fn prestart_tasks_run_again_after_a_reboot_unless_they_are_to_run_once() {
    let mut cluster = Cluster::with_agents(0).await;
    let boot = cluster.sandbox.path("boot");
    fs::write(&boot, "first").unwrap();
    add_wrapped_agent(
        &mut cluster,
        &format!("mount --bind {boot} /proc/sys/kernel/random/boot_id"),
        &[],
    )
    .await;
    let mut job = without_tasks(&cluster);
    add_task(&cluster, &mut job, "app", "note ran; exec sleep 900", json!({}));
    add_task(
        &cluster,
        &mut job,
        "mount",
        "sleep 0.5; note ran",
        json!({"lifecycle": "prestart"}),
    );
    add_task(
        &cluster,
        &mut job,
        "migrate",
        "note ran",
        json!({"lifecycle": "prestart", "once": true}),
    );
    cluster.admin.create(&job).await.unwrap();
    // `exec` goes by the status, which the agent must have reported before it restarts.
    cluster.job_turns("web", ConditionType::Ready).await;
    let app = eventually("the app runs", async || cluster.processes("app").pop_first()).await;
    let steps = lines_of(&cluster, "steps");
    cluster.agents[0].restart_with(&[]);
    cluster.orchctl(&["exec", "web", "--task", "app", "--", "true"]).await;
    assert_eq!(
        lines_of(&cluster, "steps"),
        steps,
        "a restart of the agent is no reboot"
    );

    cluster.agents[0].kill();
    for pid in [parent_of(app), app] {
        send_signal(pid, Signal::KILL);
    }
    fs::write(&boot, "second").unwrap();
    cluster.agents[0].start();
    until("the app runs again", async || {
        cluster.processes("app").first().is_some_and(|pid| *pid != app)
    })
    .await;
    assert_eq!(lines_of(&cluster, "steps")[3..], ["mount-ran", "app-ran"]);
}

#[tokio::test]
async fn a_check_leaves_no_descendant() {
    let cluster = Cluster::with_agents(1).await;
    let pids = cluster.sandbox.path("pids");
    let note = format!("sh -c 'echo $$ >> {pids}; exec sleep 900' >/dev/null 2>&1");
    let check = |name, script: String| json!({"name": name, "command": ["/bin/sh", "-c", format!("umask 0; {script}")], "timeout": "1s", "interval": "2s"});
    let checks = [
        check("slow", format!("(setsid {note} &); timeout 900 {note}")),
        check("hasty", format!("{note} & sleep 0.3")),
    ];
    cluster
        .admin
        .create(&amend(cluster.sleeper("web", 1), json!({"checks": checks}), json!({})))
        .await
        .unwrap();
    let first = eventually("they have run twice", async || {
        Some(lines_of(&cluster, "pids")).filter(|it| it.len() >= 6)
    })
    .await;
    until("nothing of those is left", async || {
        first.iter().all(|pid| !is_alive(pid.parse().unwrap()))
    })
    .await;
}

#[tokio::test]
async fn batch_work_that_outlives_its_supervisor_can_still_be_entered() {
    let cluster = Cluster::with_agents(1).await;
    let processes = cluster.launch(&batch(cluster.sleeper("work", 1))).await;
    let line = [
        "exec",
        "work",
        "--",
        "sh",
        "-c",
        "echo $ORCH_INDEX; id; pwd; readlink /proc/self/ns/mnt",
    ];
    let parent = |pid| {
        let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
        status
            .lines()
            .find_map(|line| line.strip_prefix("PPid:"))
            .unwrap()
            .trim()
            .parse()
            .unwrap()
    };
    let before = cluster.orchctl(&line).await;
    let pid = cluster.allocations("work").await[0].status.tasks[0].pid.unwrap();
    let supervisor = parent(pid);
    send_signal(supervisor, Signal::KILL);
    until("it is an orphan", async || parent(pid) != supervisor).await;
    let enter = || cluster.orchctl_command(&line).output().unwrap().stdout;
    until("a command sees what it did before", async || {
        enter() == before.as_bytes()
    })
    .await;
    assert!(before.starts_with("0\n"));
    assert_eq!(cluster.processes("work"), processes);
}
