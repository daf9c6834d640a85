//! A plugin in one container mounts a volume for another.

use std::os::unix::fs::MetadataExt;

use rustix::mount::{MountPropagationFlags, mount_bind, mount_change};

use super::*;

#[tokio::test]
#[ignore = "needs root, Docker and busybox-static"]
async fn what_a_plugin_mounts_in_its_container_reaches_the_node_and_other_containers() {
    let mut cluster = Cluster::with_agents(0).await;
    let data = cluster.sandbox.path("node-0");
    let storage = cluster.sandbox.path("storage");
    std::fs::create_dir(&data).unwrap();
    // As systemd does for all of `/`.
    mount_bind(&data, &data)
        .and_then(|()| mount_change(&data, MountPropagationFlags::SHARED))
        .unwrap();
    cluster
        .add_agent_with(&["--allow-privileged", "--allow-host-path", "/"])
        .await;

    // The image borrows orch and its libraries from the node.
    let borrowed = [(ORCH, "/bin/orch"), ("/lib", "/lib"), ("/lib64", "/lib64")];
    let paths = borrowed
        .into_iter()
        .filter(|(path, _)| std::fs::exists(path).unwrap())
        .chain([(&*storage, "/storage")]);
    let pair = |(index, (from, to))| {
        let name = format!("path-{index}");
        (
            json!({"name": name, "hostPath": from, "readOnly": to != "/storage"}),
            json!({"volume": name, "path": to}),
        )
    };
    let (volumes, mounts): (Vec<_>, Vec<_>) = paths.enumerate().map(pair).unzip();
    // In single quotes, only the agent can fill it in.
    let script = "env CSI_ENDPOINT='${CSI_ENDPOINT}' orch csi-plugin --storage /storage --node-id $ORCH_NODE";
    let plugin = cluster.container_job("plugin", 1, script);
    let task = json!({"mounts": mounts, "docker": {"capAdd": ["SYS_ADMIN"]}, "csiPlugin": {"id": PLUGIN, "mountDir": "/run/csi"}});
    cluster
        .admin
        .create(&amend(plugin, json!({"volumes": volumes}), task))
        .await
        .unwrap();

    cluster.create_volume("data", json!({})).await;
    let user = cluster.container_job("db", 1, "echo $ORCH_NODE >> /data/log; sleep 900");
    let volumes = json!([{"name": "data", "source": "data"}]);
    let mounts = json!([{"volume": "data", "path": "/data"}]);
    cluster
        .admin
        .create(&amend(user, json!({"volumes": volumes}), json!({"mounts": mounts})))
        .await
        .unwrap();
    cluster.volume_has_visited("data", &["node-0"]).await;

    // The very file system, and so also the devices that are yet to come.
    let seen = cluster
        .orchctl(&["exec", "job/plugin", "--", "stat", "-c", "%d", "/dev"])
        .await;
    assert_eq!(seen.trim(), std::fs::metadata("/dev").unwrap().dev().to_string());

    cluster.orchctl(&["delete", "job/db", "volume/data"]).await;
    cluster.volume_goes("data").await;
    assert_eq!(
        cluster
            .sandbox
            .mounts()
            .iter()
            .filter(|path| path.contains("/csi/"))
            .count(),
        0
    );
}
