//! Describes a task's process to the supervisor: its user, its mounts, its ports and its limits.

use std::collections::BTreeMap;
use std::net::{Ipv6Addr, SocketAddr};
use std::sync::Arc;

use orch_api::{Protocol, Task};
use orch_supervisor::{Confinement, Identity, Ports, Socket, TaskSpec, View};

use super::{accounts, scratch};
use crate::drivers::users::{self, Users, allocation_folder};
use crate::drivers::{DriverError, Launch, LaunchNetwork, mounts};
use crate::host::Host;

const PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// What this agent can do to confine a process.
pub(super) struct Confiner {
    pub host: Host,
    /// None if tasks run as the agent does.
    pub users: Option<Arc<Users>>,
    pub can_mount: bool,
}

impl Confiner {
    pub(super) async fn describe(&self, launch: &Launch<'_>) -> Result<TaskSpec, DriverError> {
        let home = launch.folders.own.to_string_lossy().into_owned();
        let mut environment = BTreeMap::from([("PATH".into(), PATH.into()), ("HOME".into(), home)]);
        environment.extend(launch.environment.clone());
        let allocation_user = users::claim(self.users.as_deref(), &launch.folders)?;
        let identity = identity(launch.task, allocation_user).await?;
        let view = self.view(launch, identity.as_ref()).await?;
        Ok(TaskSpec {
            id: launch.id(),
            attempt: launch.attempt,
            command: launch.command.iter().chain(&launch.args).cloned().collect(),
            environment,
            working_directory: launch.folders.own.join(&launch.working_dir),
            logs: launch.logs.clone(),
            stop: launch.stop,
            runs_to_completion: launch.runs_to_completion,
            ports: ports(launch),
            confinement: Confinement {
                limits: Some(launch.limits(&self.host)),
                identity,
                view,
                network: launch.service_network.namespace.clone(),
            },
        })
    }

    async fn view(&self, launch: &Launch<'_>, identity: Option<&Identity>) -> Result<View, DriverError> {
        let passage = identity.and_then(|identity| users::passage(allocation_folder(&launch.folders), identity));
        if !self.can_mount && !launch.mounts.is_empty() {
            return Err(DriverError::Forbidden(
                "mounts for a process need a root agent and Linux 5.12".into(),
            ));
        }
        if let Some(passage) = &passage
            && !self.can_mount
        {
            let closed = passage.closed.display();
            return Err(DriverError::Forbidden(format!(
                "its user may not enter {closed}, where the agent's data is"
            )));
        }
        let mut binds = mounts::resolve(launch, &self.host, mounts::bind).await?;
        // What a plugin mounts must reach the node, so it gets no mount namespace that it has not asked for.
        if self.can_mount && !self.host.share_tmp && launch.task.csi_plugin.is_none() {
            let uid = launch.allocation;
            let folder = allocation_folder(&launch.folders).to_owned();
            let asked = binds.clone();
            let made = tokio::task::spawn_blocking(move || scratch::binds(uid, &folder, &asked)).await;
            binds.extend(
                made.unwrap_or_else(|error| Err(error.into()))
                    .map_err(DriverError::system("make its /tmp"))?,
            );
        }
        let LaunchNetwork {
            files,
            follows_group,
            namespace,
            ..
        } = &launch.service_network;
        if let Some(files) = files
            && self.can_mount
            && (launch.task.csi_plugin.is_none() || namespace.is_some())
        {
            let mut of_resolver = files.binds_for_process(*follows_group);
            of_resolver.retain(|bind| binds.iter().all(|asked| !bind.target.starts_with(&asked.target)));
            binds.extend(of_resolver);
        }
        // A mount within another comes after it.
        binds.sort_by(|first, second| first.target.cmp(&second.target));
        Ok(View { passage, binds })
    }
}

fn ports(launch: &Launch<'_>) -> Option<Ports> {
    if launch.ports.is_empty() || launch.group.isolates_network_of(launch.task) {
        return None;
    }
    let mut ports = Ports {
        owner: format!("{}/{}", launch.cluster_id, launch.key.namespace),
        ..Ports::default()
    };
    for (port, map) in launch.group.published_ports().zip(&launch.ports) {
        let ip = if port.host_network.is_empty() {
            Ipv6Addr::UNSPECIFIED.into()
        } else {
            map.host_ip
        };
        let address = SocketAddr::new(ip, map.host_port);
        if port.socket && launch.task.lifecycle.is_none() {
            let name = port.name.clone();
            ports.sockets.push(Socket { name, address });
        } else if !port.socket && map.protocols.contains(&Protocol::Tcp) {
            ports.bound_by_task.push(address);
        }
    }
    Some(ports)
}

/// Whom the task runs as. None for the agent's own user.
pub(super) async fn identity(task: &Task, allocation_user: Option<u32>) -> Result<Option<Identity>, DriverError> {
    if task.csi_plugin.is_some() {
        return Ok(None);
    }
    if task.user.is_empty() {
        return Ok(allocation_user.map(|uid| Identity {
            uid,
            gid: uid,
            groups: Vec::new(),
            may_gain_privileges: false,
        }));
    }
    let written = task.user.0.clone();
    let found = tokio::task::spawn_blocking(move || accounts::look_up(&written)).await;
    let mut identity = found
        .map_err(DriverError::system("look up its user"))?
        .map_err(DriverError::Failed)?;
    // That group opens the allocation's folder.
    identity.groups.extend(allocation_user);
    match rustix::process::geteuid().as_raw() {
        0 => Ok(Some(identity)),
        agent if agent == identity.uid => Ok(None),
        _ => Err(DriverError::Forbidden(format!(
            "only a root agent can run a task as {}",
            task.user.0
        ))),
    }
}
