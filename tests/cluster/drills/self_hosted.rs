//! The life of a control plane that runs from charts/orch.

use std::time::Instant;

use super::installation::{Installation, first_admin};
use super::lab::{STEADY, STEADY_COUNT};
use super::runbook::step;
use crate::harness::*;

#[tokio::test]
#[ignore = "needs root, etcd, nftables and the machine to itself"]
async fn the_chart_installs_upgrades_and_survives_the_loss_of_every_process() {
    let (mut site, mut temporary) = Installation::begin().await;
    site.cluster.launch(&site.cluster.sleeper(STEADY, STEADY_COUNT)).await;
    let tasks = site.cluster.snapshot(STEADY).await;
    let nodes = site.cluster.node_states().await;
    let writer = Writer::start_apart(first_admin(&site.machines[0]), "writer").await;
    let is_unharmed_on = async |version| {
        site.runs(version).await;
        writer.assert_none_failed();
        assert_eq!(site.cluster.snapshot(STEADY).await, tasks);
        assert_eq!(site.cluster.node_states().await, nodes);
    };

    site.install().await;
    temporary.terminate().await;
    site.take("Stop the temporary server").await;
    is_unharmed_on("0.2.0").await;

    site.add_binary("0.3.0", "").await;
    for (heading, version) in [
        ("Upgrade the chart", "0.3.0"),
        ("Roll back", "0.2.0"),
        ("Upgrade the chart", "0.3.0"),
    ] {
        site.take(heading).await;
        is_unharmed_on(version).await;
        let status = site.run("orchctl cluster status").await;
        assert!(status.contains("is 0.2.0") && status.contains("held"), "{status}");
    }
    site.take("Let the version advance").await;

    // It lasts long enough to pass its checks, and to take the lead from the scheduler that must undo this.
    site.add_binary("0.4.0", "timeout --foreground -s KILL 3").await;
    let upgrade = step("Upgrade the chart")
        .lines()
        .last()
        .unwrap()
        .replace("0.3.0", "0.4.0");
    let unaided = upgrade.replace("--atomic", "--wait --set update.healthyDeadline=10s");
    let began = Instant::now();
    let refusal = site.machines[0]
        .attempt(&site.cluster.sandbox, &unaided)
        .await
        .unwrap_err();
    assert!(
        refusal.contains("is reverted") && refusal.contains("exited with code 137"),
        "{refusal}"
    );
    is_unharmed_on("0.3.0").await;
    report("a broken upgrade is reverted", began.elapsed(), seconds(45));
    site.take("Roll back").await;
    let version = async || site.cluster.all::<orch_api::Cluster>("").await.remove(0).status.version;
    until("the version advances", async || version().await == "0.3.0".parse().ok()).await;
    is_unharmed_on("0.3.0").await;
    report(
        "longest pause in writes",
        writer.finish(&site.cluster.admin).await,
        seconds(5),
    );

    let leaders = site.leaders().await;
    site.kill_everything().await;
    let began = Instant::now();
    // The harder order: the control plane must start with no store, and so with no API.
    site.start_services("agent");
    until("the API servers run", async || {
        site.processes().get("apiserver 0.3.0 orch") == Some(&3)
    })
    .await;
    site.start_services("etcd");
    until("every controller has a new leader", async || {
        site.leaders().await.iter().all(|leader| !leaders.contains(leader))
    })
    .await;
    site.cluster.launch(&site.cluster.sleeper("late", 1)).await;
    site.cluster.running(STEADY, STEADY_COUNT).await;
    site.runs("0.3.0").await;
    report("the control plane and the jobs are back", began.elapsed(), seconds(30));
    site.run("orchctl wait jobs --all -n orch-system --for=condition=Ready")
        .await;
    assert_eq!(site.cluster.starts(STEADY), 2 * STEADY_COUNT as usize);
}

mod full {
    use orch_api::ControllerName;

    use super::*;

    #[tokio::test]
    #[ignore = "needs root, etcd, nftables and the machine to itself"]
    async fn no_controller_is_ever_without_a_process_as_they_are_combined_and_parted() {
        let (site, mut temporary) = Installation::begin().await;
        site.install().await;
        temporary.terminate().await;
        let upgrade = "orchctl chart upgrade orch charts/orch -n orch-system -f values.yaml --wait";
        let combine = format!("{upgrade} --set controllers.combined=true");
        let is_combined = async || site.runs_only([("apiserver", 3), ("all", 2)], "0.2.0").await;
        let changes = async {
            let too_large = format!("{combine},controllers.schedulerResources.cpu=9999 --timeout 10s");
            site.machines[0]
                .attempt(&site.cluster.sandbox, &too_large)
                .await
                .unwrap_err();
            site.run(&combine).await;
            is_combined().await;
            site.run(upgrade).await;
            site.runs("0.2.0").await;
            site.run("orchctl chart rollback orch -n orch-system --wait").await;
            is_combined().await;
        };
        let count = async {
            loop {
                let processes = site.processes();
                let runs = |part: &str| processes.contains_key(&format!("{part} 0.2.0 orch"));
                assert!(
                    runs("all") || ControllerName::ALL.iter().all(|name| runs(name.as_str())),
                    "{processes:#?}"
                );
                tokio::time::sleep(seconds(1) / 5).await;
            }
        };
        tokio::select! {
            () = changes => {}
            () = count => {}
        }
    }

    #[tokio::test]
    #[ignore = "needs root, etcd, nftables and the machine to itself"]
    async fn the_control_plane_outlives_mistakes_and_a_host() {
        let (mut site, mut temporary) = Installation::begin().await;
        let tasks = site.cluster.launch(&site.cluster.sleeper(STEADY, STEADY_COUNT)).await;
        site.install().await;
        temporary.terminate().await;
        let chart =
            |verb, flags| format!("orchctl chart {verb} orch charts/orch -n orch-system -f values.yaml {flags}");

        let mistyped = chart("upgrade", "--set nodes.value=contorl-plane --atomic --timeout 5s");
        let refusal = site.machines[0]
            .attempt(&site.cluster.sandbox, &mistyped)
            .await
            .unwrap_err();
        assert!(refusal.contains("no node is eligible"), "{refusal}");
        site.runs("0.2.0").await;

        // The answer may be lost with the server that gave it.
        site.run("orchctl delete job orch-apiserver -n orch-system --wait=false || true")
            .await;
        until("no API server is left", async || {
            site.processes().keys().all(|part| !part.starts_with("api"))
        })
        .await;
        temporary.start();
        until("the temporary server is back", async || {
            temporary.output().matches("token are ready").count() > 1
        })
        .await;
        let rescue = chart(
            "upgrade",
            "--wait --kubeconfig /var/lib/orch-temporary/admin.kubeconfig",
        );
        site.run(&rescue).await;
        temporary.terminate().await;
        site.runs("0.2.0").await;

        site.run("orchctl chart uninstall orch -n orch-system").await;
        site.run(&chart("install", "--set controllers.combined=true --wait"))
            .await;
        site.runs_only([("apiserver", 3), ("all", 2)], "0.2.0").await;
        assert_eq!(site.cluster.processes(STEADY), tasks);

        site.add_binary("0.3.0", "").await;
        site.hosts[2].cut_power().await;
        site.cluster.node_turns("10.0.0.3", orch_api::NodePhase::Down).await;
        site.run(&chart(
            "upgrade",
            "--set controllers.combined=true,version=0.3.0 --wait",
        ))
        .await;
        site.runs_only([("apiserver", 2), ("all", 2)], "0.3.0").await;
        site.cluster.running(STEADY, STEADY_COUNT).await;
    }
}
