//! Test builds panic three times in the part that a job called `panic-in-PART` names.

use orch_api::Member;

use super::*;

#[tokio::test]
async fn a_panic_in_the_agent_is_logged_and_touches_no_task() {
    let mut cluster = Cluster::with_agents(1).await;
    cluster.launch(&cluster.sleeper("steady", 1)).await;
    let before = cluster.snapshot("steady").await;
    for part in ["runner", "chore", "agent"] {
        let name = format!("panic-in-{part}");
        cluster.launch(&cluster.sleeper(&name, 1)).await;
        assert_eq!(
            cluster.agents[0]
                .output()
                .matches(&format!("a planted bug in the {part}"))
                .count(),
            3
        );
        assert_eq!((cluster.starts(&name), cluster.agents[0].is_running()), (1, true));
        assert_eq!(cluster.agents[0].output().contains("starts anew"), part == "agent");
    }
    assert_eq!(cluster.snapshot("steady").await, before);
    cluster.orchctl(&["stop", "steady"]).await;
    cluster.running("steady", 0).await;
}

#[tokio::test]
async fn a_panic_in_a_controller_holds_up_only_its_subject() {
    let mut cluster = Cluster::with_agents(1).await;
    cluster
        .admin
        .create(&cluster.sleeper("panic-in-scheduler", 1))
        .await
        .unwrap();
    let is_failing = async || {
        cluster
            .all::<Member>("")
            .await
            .iter()
            .any(|it| it.spec.failure.contains("panicked over default/panic-in"))
    };
    until("the scheduler says that it fails", is_failing).await;
    cluster.launch(&cluster.sleeper("other", 1)).await;
    cluster.running("panic-in-scheduler", 1).await;
    until("it says so no more", async || !is_failing().await).await;
    assert!(cluster.servers[0].process.is_running());
    assert_eq!(
        cluster.servers[0]
            .process
            .output()
            .matches("a planted bug in the scheduler")
            .count(),
        3
    );
}
