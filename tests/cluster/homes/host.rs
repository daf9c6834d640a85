//! An instance that writes to a host folder.

use std::os::unix::fs::PermissionsExt;

use rustix::process::Signal;

use super::*;

#[tokio::test]
#[ignore = "needs root"]
async fn it_stays_with_its_folder_until_someone_leaves_that_behind() {
    let mut cluster = Cluster::with_agents(0).await;
    for index in 0..2 {
        let disk = cluster.sandbox.path(&format!("disk-{index}"));
        std::fs::create_dir(&disk).unwrap();
        std::fs::set_permissions(&disk, PermissionsExt::from_mode(0o777)).unwrap();
        cluster.add_agent_with(&["--host-volume", &format!("db={disk}")]).await;
    }
    let script = "echo $ORCH_NODE >> data/log; cat data/log; exec sleep 900";
    cluster
        .launch(&with_data(cluster.job("db", 1, script), json!({"hostVolume": "db"})))
        .await;
    // A failure before this would fail the rollout, and that is all that the job would then say.
    cluster.job_turns("db", ConditionType::Ready).await;
    cluster.refuses("delete volume db.main.0", "is in use by db-").await;
    cluster.kill_tasks("spec.job=db").await;
    cluster.diary_reads(&["node-0"; 2]).await;

    cluster.says("drain node-0 --wait=false").await;
    cluster
        .drain_says(
            "node-0",
            "stays with its data (`orchctl volume release db.main.0 -n default`",
        )
        .await;
    cluster
        .refuses("volume move db.main.0 --to node-1", "copy that data yourself")
        .await;
    cluster.says("drain node-0 --deadline 0s").await;
    cluster
        .drain_says("node-0", "still has the data of the volumes default/db.main.0")
        .await;
    cluster
        .job_waits_for("db", "its data is on node-0, which is draining")
        .await;
    assert_eq!(cluster.starts("db"), 2);

    cluster.says("volume release db.main.0").await;
    cluster.diary_reads(&["node-1"]).await;
    cluster.says("uncordon node-0").await;
    cluster.says("volume release db.main.0 --to node-0").await;
    cluster.diary_reads(&["node-0"; 3]).await;
}

#[tokio::test]
#[ignore = "needs root"]
async fn a_data_folder_on_another_machine_does_not_start_it_without_its_folder() {
    let mut cluster = Cluster::with_agents(0).await;
    let [disk, machine, boot] = ["disk", "machine-id", "boot_id"].map(|name| cluster.sandbox.path(name));
    std::fs::create_dir(&disk).unwrap();
    let become_machine = |digit: &str| {
        for file in [&machine, &boot] {
            std::fs::write(file, digit.repeat(32)).unwrap();
        }
    };
    become_machine("a");
    let setup =
        format!("mount --bind '{machine}' /etc/machine-id; mount --bind '{boot}' /proc/sys/kernel/random/boot_id");
    cluster.sandbox.wrap_orch("orch-elsewhere", &setup);
    cluster.add_agent_with(&["--host-volume", &format!("db={disk}")]).await;
    cluster
        .launch(&with_data(cluster.sleeper("db", 1), json!({"hostVolume": "db"})))
        .await;
    cluster.job_turns("db", ConditionType::Ready).await;

    cluster.agents[0].kill();
    let server = cluster.servers[0].process.pid();
    until("the machine is off", async || {
        let left = Vec::from_iter(cluster.sandbox.processes().into_iter().filter(|pid| *pid != server));
        for pid in &left {
            send_signal(*pid, Signal::KILL);
        }
        left.is_empty()
    })
    .await;
    cluster.says("delete node node-0").await;
    become_machine("b");
    cluster.agents[0].start();
    cluster.job_waits_for("db", "another has that name now").await;
    assert_eq!(cluster.starts("db"), 1);

    cluster.says("volume release db.main.0 --to node-0").await;
    until("it starts there", async || cluster.starts("db") == 2).await;
}
