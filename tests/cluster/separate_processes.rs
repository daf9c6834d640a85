//! The production layout: etcd, an API server, a process for each controller, and agents.

use orch_api::{ControllerName, Job, Member};

use crate::harness::*;

/// The API server, the agents and the controllers.
fn processes<'a>(cluster: &'a mut Cluster, controllers: &'a mut [Process]) -> Vec<&'a mut Process> {
    let servers = cluster.servers.iter_mut().map(|server| &mut server.process);
    servers.chain(&mut cluster.agents).chain(controllers).collect()
}

/// Shows that every process does its work again.
async fn recovers(cluster: &mut Cluster, controllers: &[Process], round: usize) {
    cluster.servers[0].ready().await;
    for (controller, process) in ControllerName::ALL.iter().zip(controllers) {
        let leads = |leader: Member| leader.spec.pid == process.pid();
        until(&format!("{controller} leads"), async || {
            leads(cluster.leader_of(*controller).await)
        })
        .await;
    }
    // No node has room for both instances, so both agents must act.
    let name = format!("probe-{round}");
    let mut probe = cluster.sleeper(&name, 2);
    probe.spec.groups[0].tasks[0].resources.cpu = "2.5".parse().unwrap();
    cluster.launch(&probe).await;
    cluster.admin.delete::<Job>(&key(&name)).await.unwrap();
    until("the probe ends", async || cluster.processes(&name).is_empty()).await;
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn killing_each_and_then_all_changes_no_pid_and_loses_no_write() {
    let mut cluster = Cluster::start(Plan::on_etcd(&["apiserver"], 1)).await;
    let spawn = |controller: &ControllerName| cluster.spawn_controller(*controller, controller.as_str(), &[]);
    let mut controllers: Vec<_> = ControllerName::ALL.iter().map(spawn).collect();
    cluster.add_agent().await;
    cluster.add_agent().await;
    cluster
        .orchctl(&[
            "apply",
            "-f",
            concat!(env!("CARGO_MANIFEST_DIR"), "/manifests/hello.yaml"),
        ])
        .await;
    cluster.orchctl(&["wait", "job/hello", "--for=condition=Ready"]).await;
    cluster.launch(&cluster.sleeper("steady", 4)).await;
    let before = (cluster.snapshot("hello").await, cluster.snapshot("steady").await);
    let writer = Writer::start(cluster.admin.clone(), "writer").await;

    let count = processes(&mut cluster, &mut controllers).len();
    for (round, victims) in (0..count)
        .map(|index| index..index + 1)
        .chain(Some(0..count))
        .enumerate()
    {
        let victims = &mut processes(&mut cluster, &mut controllers)[victims];
        for process in victims.iter_mut() {
            process.kill();
        }
        for process in victims.iter_mut() {
            process.start();
        }
        recovers(&mut cluster, &controllers, round).await;
        writer.progresses().await;
        assert_eq!(
            (cluster.snapshot("hello").await, cluster.snapshot("steady").await),
            before,
            "round {round}"
        );
    }

    // A wrong verdict of silence would come one heartbeat TTL after the restart.
    throughout(seconds(10), async || {
        assert_eq!(cluster.snapshot("steady").await, before.1)
    })
    .await;
    writer.finish(&cluster.admin).await;
}
