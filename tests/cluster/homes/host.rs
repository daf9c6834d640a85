//! An instance that writes to a host folder.

use std::os::unix::fs::PermissionsExt;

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
