//! Restarts, signals, usage, and the logs that they leave.

use orch_api::wire::Usage;
use orch_api::{ConditionType, Kind};
use orch_client::Request;

use super::*;

#[tokio::test]
async fn an_allocation_can_be_signalled_restarted_and_measured() {
    let mut cluster = Cluster::with_agents(1).await;
    let script = "trap 'echo hung up' HUP; echo one; echo two; while :; do sleep 0.1; done 2>/dev/null";
    cluster.admin.create(&cluster.job("pair", 2, script)).await.unwrap();
    cluster.job_turns("pair", ConditionType::Ready).await;
    let allocations = cluster.allocations("pair").await;
    let [first, second] = [0, 1].map(|index| allocations[index].metadata.name.as_str());
    let logs_turn = async |flags: &str, expected: &str| {
        let line = format!("logs {flags}");
        let what = format!("{line} prints {expected:?}");
        until(&what, async || {
            run(cluster.orchctl_command(&words(&line))).await.as_deref() == Ok(expected)
        })
        .await;
    };
    logs_turn("pair --tail 1", &format!("[{first}/main] two\n[{second}/main] two\n")).await;

    say(&cluster, &format!("signal {first} hup")).await;
    logs_turn(first, "one\ntwo\nhung up\n").await;
    assert_has(&complaint(&cluster, &format!("signal {first} NOPE")).await, &["SIGHUP"]);
    assert_has(
        &complaint(&cluster, &format!("restart {first} --task absent")).await,
        &["it has main"],
    );

    say(&cluster, &format!("restart {first} --task main")).await;
    until("the task has started again", async || cluster.starts("pair") == 3).await;
    logs_turn(first, "one\ntwo\nhung up\none\ntwo\n").await;
    logs_turn(&format!("{first} --previous"), "one\ntwo\nhung up\n").await;
    assert_eq!(
        cluster.allocations("pair").await[1].status.tasks[0].pid,
        allocations[1].status.tasks[0].pid
    );
    assert_has(
        &say(&cluster, &format!("describe allocation {second}")).await,
        &["Ready:", "Health:"],
    );

    cluster
        .admin
        .create(&cluster.job("busy", 1, "while :; do :; done"))
        .await
        .unwrap();
    cluster.job_turns("busy", ConditionType::Ready).await;
    let busy = cluster.allocations("busy").await.remove(0).metadata;
    until("the busy task is seen to use CPU and memory", async || {
        let answer = cluster
            .admin
            .send(Request::get(Kind::Allocation.path(&busy.key()) + "/usage"))
            .await
            .unwrap();
        let Usage { total, tasks } = answer.json().await.unwrap();
        assert!(
            total.cpu.0 < 1500 && total.memory.0 < 64 << 20 && tasks.len() == 1,
            "{total:?}"
        );
        total.cpu.0 > 20 && total.memory.0 > 0
    })
    .await;
    assert_has(
        &say(&cluster, "top allocations --sort-by cpu").await,
        &[&busy.name, first, second],
    );
    assert_has(&say(&cluster, "top nodes").await, &["MEMORY%", "node-0"]);
    say(&cluster, "delete job busy").await;

    cluster.agents[0].kill();
    assert_has(
        &complaint(&cluster, &format!("restart {second}")).await,
        &["not connected"],
    );
}
