//! An allocation's own `/tmp`, `/var/tmp` and `/dev/shm`.

use std::fs;
use std::path::Path;

use super::*;

/// The cluster lies under `/tmp`, so its tasks cannot record their starts.
fn plain(cluster: &Cluster, name: &str, script: &str, group: serde_json::Value, mounts: serde_json::Value) -> Job {
    amend(
        cluster.job(name, 1, ""),
        group,
        json!({"command": ["sh", "-c", script], "mounts": mounts}),
    )
}

#[tokio::test]
#[ignore = "needs root"]
async fn a_process_has_its_own_tmp_even_where_the_agents_folders_lie_in_the_machines() {
    let mut cluster = Cluster::start_in(Sandbox::within("/tmp".into()), Plan::embedded(&["server"])).await;
    let [media, place] = ["media", "place"].map(|name| cluster.sandbox.path(name));
    for folder in [&media, &place] {
        fs::create_dir(folder).unwrap();
    }
    fs::write(format!("{media}/film"), "moving\n").unwrap();
    cluster
        .add_agent_with(&["--host-volume", &format!("media={media}"), "--docker", "off"])
        .await;
    let files = ["/tmp", "/var/tmp", "/dev/shm"].map(|folder| format!("{folder}/{}.dump", cluster.sandbox.image_tag()));
    let all = files.join(" ");

    let check = json!({"name": "wrote", "command": ["sh", "-c", format!("cat {all}")], "interval": "200ms"});
    let group = json!({"checks": [check], "volumes": [{"name": "media", "hostVolume": "media"}]});
    let mounts = json!([{"volume": "media", "path": place}, {"volume": "media", "path": "local/media"}]);
    let script =
        format!("cat {place}/film $ORCH_LOCAL_DIR/media/film > alloc/both && tee {all} < alloc/both; exec sleep 900");
    let uid = start(&cluster, &plain(&cluster, "writer", &script, group, mounts))
        .await
        .metadata
        .uid;
    until("its check sees the files", async || {
        cluster.allocations("writer").await[0].status.ready
    })
    .await;
    assert_eq!(
        cluster.orchctl(&["exec", "writer", "--", "cat", &files[0]]).await,
        "moving\nmoving\n"
    );
    assert_eq!(files.iter().find(|file| Path::new(file).exists()), None);
    let look = format!("cat {all} {media}/film 2>/dev/null; echo tried");
    assert_eq!(
        output_of(&cluster, plain(&cluster, "reader", &look, json!({}), json!([]))).await,
        "tried\n"
    );

    let has_memory = || {
        fs::read_dir("/dev/shm")
            .unwrap()
            .any(|entry| entry.unwrap().file_name().to_string_lossy().contains(&uid.to_string()))
    };
    assert!(has_memory());
    cluster.orchctl(&["stop", "writer"]).await;
    until("its shared memory is freed", async || !has_memory()).await;
    cluster.agents[0].restart_with(&["--share-tmp"]);
    assert_eq!(
        output_of(&cluster, plain(&cluster, "sharer", &look, json!({}), json!([]))).await,
        "moving\ntried\n"
    );
}
