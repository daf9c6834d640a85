//! The tasks that are CSI plugins: where they serve, whether they answer, and what they advertise.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use orch_api::{
    ControllerService, CsiPlugin, EventType, NodeService, ObjectKey, PluginStatus, PluginType, Task, Time, Uid,
};
use orch_backoff::Backoff;
use orch_csi::{ControllerFacts, NodeFacts, Plugin};

use super::Volumes;
use super::holdings::{create_private, mounts_folder};
use crate::agent::Agent;
use crate::drivers::{Mount, MountSource};

const SOCKET: &str = "csi.sock";
const DEVICES: &str = "/dev";
const PROBE_INTERVAL: Duration = Duration::from_secs(5);
/// A plugin that is only just starting is not worth a warning.
const STARTUP_GRACE: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub(super) struct Served {
    pub client: Plugin,
    pub status: PluginStatus,
    /// Whether its controller service, and its node service, know the access modes that count writers.
    pub controller_counts_writers: bool,
    pub node_counts_writers: bool,
    /// Tells this run of the task from the next.
    run: Uid,
}

impl Volumes {
    /// Short, since the path of a socket has room for only 107 bytes.
    fn sockets(&self, allocation: Uid) -> PathBuf {
        self.root.join("sockets").join(allocation.short())
    }

    /// Makes a plugin's folders. Returns its `$CSI_ENDPOINT`, and what a container must have mounted.
    pub(crate) fn host_plugin(
        &self,
        allocation: Uid,
        index: usize,
        task: &Task,
        plugin: &CsiPlugin,
    ) -> io::Result<(String, Vec<Mount>)> {
        let (socket, volumes) =
            (self.sockets(allocation).join(index.to_string()), mounts_folder(&self.root, &plugin.id));
        create_private(&socket).and_then(|()| create_private(&volumes))?;
        if !crate::drivers::capabilities(task).has_own_filesystem {
            return Ok((format!("unix://{}", socket.join(SOCKET).display()), Vec::new()));
        }
        // An image may have any user. The folder around this one keeps the node's users out.
        fs::set_permissions(&socket, Permissions::from_mode(0o777))?;
        let inside = PathBuf::from(if plugin.mount_dir.is_empty() { "/csi" } else { &plugin.mount_dir });
        let endpoint = format!("unix://{}", inside.join(SOCKET).display());
        let mount = |source, path| Mount { source, sub_path: PathBuf::new(), path, read_only: false };
        // At the same path, so that the paths in a call mean the same to the plugin and to the node.
        let shared = plugin.serves_node().then(|| mount(MountSource::Propagating(volumes.clone()), volumes));
        let devices = needs_devices(task, plugin).then(|| mount(MountSource::Provided(DEVICES.into()), DEVICES.into()));
        Ok((
            endpoint,
            [mount(MountSource::Provided(socket), inside)].into_iter().chain(shared).chain(devices).collect(),
        ))
    }

    pub(crate) async fn remove_sockets(&self, allocation: Uid) {
        let sockets = self.sockets(allocation);
        drop(tokio::task::spawn_blocking(move || crate::folders::remove_tree(&sockets)).await);
    }

    pub(super) fn find_plugin(&self, id: &str, suits: impl Fn(&PluginStatus) -> bool) -> Option<Served> {
        let is_healthy = |status: &PluginStatus| status.id == id && status.healthy_since.is_some();
        self.plugins.borrow().values().find(|one| is_healthy(&one.status) && suits(&one.status)).cloned()
    }
}

/// A container's own `/dev` is a copy from its start, in which a disk that is attached later never appears.
/// A task keeps what it has chosen for itself: a mount there, or the only devices that it could open.
fn needs_devices(task: &Task, plugin: &CsiPlugin) -> bool {
    let has_mount = task.mounts.iter().any(|mount| Path::new("/").join(&mount.path) == Path::new(DEVICES));
    plugin.serves_node() && !has_mount && (task.docker.privileged || task.docker.devices.is_empty())
}

/// Takes the plugin off the node's list when it is dropped.
struct Listing<'a>(&'a Volumes, (Uid, usize), Uid);

impl Drop for Listing<'_> {
    fn drop(&mut self) {
        let Self(volumes, place, run) = self;
        volumes.plugins.send_modify(|plugins| plugins.retain(|other, served| other != place || served.run != *run));
        volumes.changes.send_replace(());
    }
}

/// Keeps the node's report on one run of a task true, until it is dropped.
pub(crate) async fn probe(agent: Arc<Agent>, key: ObjectKey, allocation: Uid, index: usize, plugin: CsiPlugin) {
    let (volumes, began) = (&agent.volumes, Time::now());
    volumes.needed.cancel();
    let status = PluginStatus {
        id: plugin.id.clone(),
        namespace: key.namespace.into(),
        allocation: key.name.into(),
        allocation_uid: allocation,
        ..PluginStatus::default()
    };
    let client = Plugin::at(volumes.sockets(allocation).join(index.to_string()).join(SOCKET));
    let mut served =
        Served { client, status, controller_counts_writers: false, node_counts_writers: false, run: Uid::random() };
    let _listing = Listing(volumes, (allocation, index), served.run);
    let mut backoff = Backoff::new(Duration::from_millis(20), Duration::from_millis(500));
    loop {
        let before = served.status.clone();
        match examine(&mut served, plugin.r#type).await {
            Ok(()) => served.status.message.clear(),
            Err(_) if served.status.healthy_since.is_none() && Time::now().since(began) < STARTUP_GRACE => {}
            Err(cause) => (served.status.healthy_since, served.status.message) = (None, cause),
        }
        if served.status != before {
            if !served.status.message.is_empty() {
                agent.ledger.book().tell(allocation, EventType::Warning, "PluginUnhealthy", &served.status.message);
            }
            volumes.plugins.send_modify(|plugins| drop(plugins.insert((allocation, index), served.clone())));
            volumes.changes.send_replace(());
        }
        if served.status.healthy_since.is_some() {
            backoff.reset();
            tokio::time::sleep(PROBE_INTERVAL).await;
        } else {
            backoff.wait().await;
        }
    }
}

/// A plugin that turns healthy is asked afresh what it can do.
async fn examine(served: &mut Served, r#type: PluginType) -> Result<(), String> {
    let Served { client, status, .. } = served;
    client.probe().await.map_err(|error| error.to_string())?;
    if status.healthy_since.is_some() {
        return Ok(());
    }
    if r#type != PluginType::Node {
        let facts = client.controller_facts().await.map_err(|error| error.to_string())?;
        if facts.is_none() && r#type == PluginType::Controller {
            return Err("it has no controller service".into());
        }
        served.controller_counts_writers = facts.is_some_and(|facts| facts.counts_writers);
        status.controller =
            facts.map(|ControllerFacts { creates, attaches, attaches_read_only, has_topology, .. }| {
                ControllerService { creates, attaches, attaches_read_only, has_topology }
            });
    }
    if r#type != PluginType::Controller {
        let NodeFacts { node_id, stages, needs_attaching, counts_writers, attach_limit, topology } =
            client.node_facts().await.map_err(|error| error.to_string())?;
        let (has_controller, hides_controller) = (needs_attaching != Some(false), needs_attaching.is_none());
        served.node_counts_writers = counts_writers;
        status.node = Some(NodeService { node_id, stages, has_controller, hides_controller, attach_limit, topology });
    }
    status.healthy_since = Some(Time::now());
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_node_plugin_gets_the_devices_of_the_node_unless_it_has_chosen_its_own() {
        for (r#type, task, needed) in [
            (PluginType::Node, json!({}), true),
            (PluginType::Monolith, json!({"docker": {"privileged": true, "devices": ["/dev/fuse"]}}), true),
            (PluginType::Controller, json!({}), false),
            (PluginType::Node, json!({"mounts": [{"volume": "own", "path": "/dev/"}]}), false),
            (PluginType::Node, json!({"docker": {"devices": ["/dev/sdb:/dev/disk"]}}), false),
        ] {
            let plugin = CsiPlugin { r#type, ..CsiPlugin::default() };
            assert_eq!(needs_devices(&serde_json::from_value(task.clone()).unwrap(), &plugin), needed, "{task}");
        }
    }
}
