//! A process is killed in the middle of a call. The volume must still end in the right place, and leak nothing.

use orch_api::ControllerName;

use super::*;

const CALLS: [&str; 8] = [
    "CreateVolume",
    "ControllerPublishVolume",
    "NodeStageVolume",
    "NodePublishVolume",
    "NodeUnpublishVolume",
    "NodeUnstageVolume",
    "ControllerUnpublishVolume",
    "DeleteVolume",
];

#[derive(Clone, Copy, Debug)]
enum Victim {
    Plugins,
    Agents,
    Controllers,
    ApiServer,
}

struct Trial {
    /// Before the cluster, whose folder holds their logs.
    controllers: Vec<Process>,
    cluster: Cluster,
}

impl Trial {
    async fn start() -> Self {
        let mut cluster = Cluster::start(Plan::embedded(&["apiserver"])).await;
        let controllers = ControllerName::ALL
            .iter()
            .map(|name| cluster.spawn_controller(*name, name.as_str(), &[]))
            .collect();
        cluster.add_privileged_agents(2).await;
        cluster.start_plugins("monolith", "").await;
        Self { controllers, cluster }
    }

    /// Takes a volume through its whole life: to one node, to the other, and away.
    async fn run(&mut self, step: usize, victim: Victim, has_done_its_work: bool) {
        let call = CALLS[step];
        let name = format!("{victim:?}-{step}").to_lowercase();
        println!("killing the {victim:?} in {call}, which has done its work: {has_done_its_work}");
        let line = format!("{call} {}", if has_done_its_work { "Ok" } else { "began" });
        let before = self.cluster.journaled(&line);
        self.cluster
            .fault(call, if has_done_its_work { "hang after" } else { "hang" });
        let strike_during = async |trial: &mut Self, steps: std::ops::Range<usize>| {
            if steps.contains(&step) {
                until(&line, async || trial.cluster.journaled(&line) > before).await;
                trial.strike(victim, call).await;
            }
        };

        self.cluster.create_volume(&name, json!({})).await;
        let on = |node| {
            self.cluster
                .volume_user(&name, 1, &name, json!({"constraints": only_on(node)}))
        };
        let first = on("node-0");
        let second = on("node-1");
        self.cluster.admin.create(&first).await.unwrap();
        strike_during(self, 0..4).await;
        self.cluster.volume_has_visited(&name, &["node-0"]).await;

        self.cluster
            .admin
            .patch::<Job>(&key(&name), &json!({"spec": second.spec}))
            .await
            .unwrap();
        strike_during(self, 4..7).await;
        self.cluster.volume_has_visited(&name, &["node-0", "node-1"]).await;

        self.cluster.admin.delete::<Job>(&key(&name)).await.unwrap();
        self.cluster.admin.delete::<Volume>(&key(&name)).await.unwrap();
        strike_during(self, 7..8).await;
        self.cluster.volume_goes(&name).await;
        assert_eq!(self.cluster.sandbox.mounts(), [""; 0]);
        for folder in [
            "storage/volumes",
            "node-0/csi/mounts/folders",
            "node-1/csi/mounts/folders",
        ] {
            assert_eq!(
                std::fs::read_dir(self.cluster.sandbox.path(folder)).unwrap().count(),
                0,
                "{folder}"
            );
        }
        assert_eq!(
            self.cluster.journaled("FailedPrecondition"),
            0,
            "a call came out of order"
        );
    }

    async fn strike(&mut self, victim: Victim, call: &str) {
        let Self { cluster, controllers } = self;
        let is_csi = |process: &&mut Process| process.name.starts_with("csi-");
        match victim {
            Victim::Plugins => cluster.kill_tasks("spec.job=monolith").await,
            Victim::Agents => cluster.agents.iter_mut().for_each(Process::kill),
            Victim::Controllers => controllers.iter_mut().filter(is_csi).for_each(Process::kill),
            Victim::ApiServer => cluster.servers[0].process.kill(),
        }
        cluster.fault(call, "");
        match victim {
            Victim::Plugins => {}
            Victim::Agents => cluster.agents.iter_mut().for_each(Process::start),
            Victim::Controllers => controllers.iter_mut().filter(is_csi).for_each(Process::start),
            Victim::ApiServer => cluster.start_servers().await,
        }
    }
}

#[tokio::test]
#[ignore = "needs root"]
async fn an_agent_that_restarts_keeps_what_it_staged_though_no_controller_has_recorded_it() {
    let Trial { controllers, cluster } = &mut Trial::start().await;
    cluster.fault("NodeStageVolume", "hang");
    cluster.create_volume("data", json!({})).await;
    let user = cluster.volume_user("db", 1, "data", json!({"constraints": only_on("node-0")}));
    cluster.admin.create(&user).await.unwrap();
    until("the volume is being staged", async || {
        cluster.journaled("NodeStageVolume began") > 0
    })
    .await;
    let is_csi = |process: &&mut Process| process.name.starts_with("csi-");
    controllers.iter_mut().filter(is_csi).for_each(Process::kill);
    cluster.fault("NodeStageVolume", "");
    let is_answered = |volume: &Volume| volume.status.call.as_ref().is_some_and(|call| call.outcome.is_some());
    cluster.volume_turns("data", "is staged", is_answered).await;
    cluster.agents[0].kill();
    cluster.agents[0].start();
    throughout(seconds(3), async || {
        assert_eq!(cluster.journaled("NodeUnstageVolume"), 0)
    })
    .await;
    controllers.iter_mut().filter(is_csi).for_each(Process::start);
    cluster.volume_has_visited("data", &["node-0"]).await;
}

mod brief {
    use super::*;

    #[tokio::test]
    #[ignore = "needs root"]
    async fn a_kill_during_a_call_leaks_nothing() {
        let mut trial = Trial::start().await;
        for (step, victim) in [
            (1, Victim::Plugins),
            (3, Victim::Agents),
            (5, Victim::ApiServer),
            (6, Victim::Controllers),
        ] {
            trial.run(step, victim, true).await;
        }
    }
}

mod full {
    use super::*;

    #[tokio::test]
    #[ignore = "needs root"]
    async fn a_kill_during_any_call_leaks_nothing() {
        let mut trial = Trial::start().await;
        for step in 0..CALLS.len() {
            let victims = [Victim::Plugins, Victim::Agents, Victim::Controllers, Victim::ApiServer];
            for (turn, victim) in victims.into_iter().enumerate() {
                trial.run(step, victim, (step + turn) % 2 == 0).await;
            }
        }
    }
}
