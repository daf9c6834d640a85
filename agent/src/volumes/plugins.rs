//! The tasks that are CSI plugins: where they serve, whether they answer, and what they advertise.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use orch_agent_core::Assignment;
use orch_api::{ControllerService, CsiPlugin, EventType, NodeService, PluginStatus, PluginType, Task, Time, Uid};
use orch_backoff::Backoff;
use orch_csi::{ControllerFacts, NodeFacts, Plugin};
use tokio::sync::watch;

use super::listing::VolumeListing;
use super::mounts::{create_private, mounts_folder};
use crate::drivers::{Mount, MountSource};
use crate::table::SharedTable;

const SOCKET: &str = "csi.sock";
const DEVICES: &str = "/dev";
const PROBE_INTERVAL: Duration = Duration::from_secs(5);
/// A plugin that is only just starting is not worth a warning.
const STARTUP_GRACE: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub(super) struct ServedPlugin {
    pub client: Plugin,
    pub status: PluginStatus,
    /// Whether its controller service, and its node service, know the access modes that count writers.
    pub controller_counts_writers: bool,
    pub node_counts_writers: bool,
    /// Tells this run of the task from the next.
    run: Uid,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct PluginTask {
    allocation: Uid,
    index: usize,
}

pub(crate) struct HostedPlugin {
    /// Its `$CSI_ENDPOINT`.
    pub endpoint: String,
    /// What a task with a file system of its own must have mounted.
    pub mounts: Vec<Mount>,
}

pub(crate) struct Plugins {
    root: PathBuf,
    pub(super) served: watch::Sender<BTreeMap<PluginTask, ServedPlugin>>,
    listing: Arc<VolumeListing>,
    table: SharedTable,
}

impl Plugins {
    pub(super) fn new(root: PathBuf, listing: Arc<VolumeListing>, table: SharedTable) -> Self {
        Self {
            root,
            served: watch::Sender::default(),
            listing,
            table,
        }
    }

    /// Short, since the path of a socket has room for only 107 bytes.
    fn sockets(&self, allocation: Uid) -> PathBuf {
        self.root.join("sockets").join(allocation.short())
    }

    /// Makes a plugin's folders.
    pub(crate) fn host(
        &self,
        allocation: Uid,
        index: usize,
        task: &Task,
        plugin: &CsiPlugin,
    ) -> io::Result<HostedPlugin> {
        let socket = self.sockets(allocation).join(index.to_string());
        let volumes = mounts_folder(&self.root, &plugin.id);
        create_private(&socket).and_then(|()| create_private(&volumes))?;
        if !task.driver().isolates_files() {
            return Ok(HostedPlugin {
                endpoint: format!("unix://{}", socket.join(SOCKET).display()),
                mounts: Vec::new(),
            });
        }
        // An image may have any user. The folder around this one keeps the node's users out.
        fs::set_permissions(&socket, Permissions::from_mode(0o777))?;
        let inside = PathBuf::from(if plugin.mount_dir.is_empty() {
            "/csi"
        } else {
            &plugin.mount_dir
        });
        let endpoint = format!("unix://{}", inside.join(SOCKET).display());
        let mount = |source, path| Mount {
            source,
            sub_path: PathBuf::new(),
            path,
            read_only: false,
        };
        // At the same path, so that the paths in a call mean the same to the plugin and to the node.
        let shared = plugin
            .serves_node()
            .then(|| mount(MountSource::Propagating(volumes.clone()), volumes));
        let devices = needs_devices(task, plugin).then(|| mount(MountSource::Provided(DEVICES.into()), DEVICES.into()));
        let mounts = [mount(MountSource::Provided(socket), inside)]
            .into_iter()
            .chain(shared)
            .chain(devices)
            .collect();
        Ok(HostedPlugin { endpoint, mounts })
    }

    pub(crate) async fn remove_sockets(&self, allocation: Uid) {
        let sockets = self.sockets(allocation);
        drop(tokio::task::spawn_blocking(move || crate::folders::remove_tree(&sockets)).await);
    }

    /// Keeps the node's report on one run of a task true, until it is dropped.
    pub(crate) async fn probe(&self, assignment: &Assignment, index: usize, plugin: &CsiPlugin) {
        let allocation = assignment.uid;
        let task = PluginTask { allocation, index };
        let began = Time::now();
        self.listing.watch();
        let status = PluginStatus {
            id: plugin.id.clone(),
            namespace: assignment.key.namespace.to_string(),
            allocation: assignment.key.name.to_string(),
            allocation_uid: allocation,
            ..PluginStatus::default()
        };
        let client = Plugin::at(self.sockets(allocation).join(index.to_string()).join(SOCKET));
        let mut served = ServedPlugin {
            client,
            status,
            controller_counts_writers: false,
            node_counts_writers: false,
            run: Uid::random(),
        };
        let _registration = Registration {
            plugins: self,
            task,
            run: served.run,
        };
        let mut backoff = Backoff::new(Duration::from_millis(20), Duration::from_millis(500));
        loop {
            let before = served.status.clone();
            match examine(&mut served, plugin.r#type).await {
                Ok(()) => served.status.message.clear(),
                Err(_) if served.status.healthy_since.is_none() && Time::now().since(began) < STARTUP_GRACE => {}
                Err(cause) => {
                    served.status.healthy_since = None;
                    served.status.message = cause;
                }
            }
            if served.status != before {
                if !served.status.message.is_empty() {
                    self.table.record_event(
                        allocation,
                        EventType::Warning,
                        "PluginUnhealthy",
                        &served.status.message,
                    );
                }
                self.served.send_modify(|all| drop(all.insert(task, served.clone())));
                self.listing.changes.send_replace(());
            }
            if served.status.healthy_since.is_some() {
                backoff.reset();
                tokio::time::sleep(PROBE_INTERVAL).await;
            } else {
                backoff.wait().await;
            }
        }
    }

    pub(super) fn find(&self, id: &str, suits: impl Fn(&PluginStatus) -> bool) -> Option<ServedPlugin> {
        let is_healthy = |status: &PluginStatus| status.id == id && status.healthy_since.is_some();
        self.served
            .borrow()
            .values()
            .find(|one| is_healthy(&one.status) && suits(&one.status))
            .cloned()
    }
}

/// A container's own `/dev` is a copy from its start, in which a disk that is attached later never appears.
/// A task keeps what it has chosen for itself: a mount there, or the only devices that it could open.
fn needs_devices(task: &Task, plugin: &CsiPlugin) -> bool {
    let has_mount = task
        .mounts
        .iter()
        .any(|mount| Path::new("/").join(&mount.path) == Path::new(DEVICES));
    plugin.serves_node() && !has_mount && (task.docker.privileged || task.docker.devices.is_empty())
}

/// Takes one run of a plugin off the node's list when it is dropped.
struct Registration<'a> {
    plugins: &'a Plugins,
    task: PluginTask,
    run: Uid,
}

impl Drop for Registration<'_> {
    fn drop(&mut self) {
        self.plugins
            .served
            .send_modify(|all| all.retain(|task, served| *task != self.task || served.run != self.run));
        self.plugins.listing.changes.send_replace(());
    }
}

/// A plugin that turns healthy is asked afresh what it can do.
async fn examine(served: &mut ServedPlugin, r#type: PluginType) -> Result<(), String> {
    let ServedPlugin { client, status, .. } = served;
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
        status.controller = facts.map(
            |ControllerFacts {
                 creates,
                 attaches,
                 attaches_read_only,
                 has_topology,
                 ..
             }| {
                ControllerService {
                    creates,
                    attaches,
                    attaches_read_only,
                    has_topology,
                }
            },
        );
    }
    if r#type != PluginType::Controller {
        let NodeFacts {
            node_id,
            stages,
            needs_attaching,
            counts_writers,
            attach_limit,
            topology,
        } = client.node_facts().await.map_err(|error| error.to_string())?;
        let has_controller = needs_attaching != Some(false);
        let hides_controller = needs_attaching.is_none();
        served.node_counts_writers = counts_writers;
        status.node = Some(NodeService {
            node_id,
            stages,
            has_controller,
            hides_controller,
            attach_limit,
            topology,
        });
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
            (
                PluginType::Monolith,
                json!({"docker": {"privileged": true, "devices": ["/dev/fuse"]}}),
                true,
            ),
            (PluginType::Controller, json!({}), false),
            (
                PluginType::Node,
                json!({"mounts": [{"volume": "own", "path": "/dev/"}]}),
                false,
            ),
            (
                PluginType::Node,
                json!({"docker": {"devices": ["/dev/sdb:/dev/disk"]}}),
                false,
            ),
        ] {
            let plugin = CsiPlugin {
                r#type,
                ..CsiPlugin::default()
            };
            assert_eq!(
                needs_devices(&serde_json::from_value(task.clone()).unwrap(), &plugin),
                needed,
                "{task}"
            );
        }
    }
}
