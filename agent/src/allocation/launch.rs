//! Turns a job's task into what a driver needs to start it.

use std::collections::BTreeMap;

use orch_agent_core::{RunningTask, Scope, StopPolicy, TaskRecord};
use orch_api::{ObjectKey, Port, Task, Uid};
use orch_supervisor::LogSpec;

use super::context::Context;
use super::network;
use crate::drivers::{Launch, LaunchNetwork, Mount, MountSource, PortMap, TaskHandle, task_handle};
use crate::folders::Folders;
use crate::volumes::HostedPlugin;

pub(super) async fn describe(
    context: &Context,
    index: usize,
    attempt: u32,
    mut environment: BTreeMap<String, String>,
) -> Result<Launch<'_>, String> {
    let services = &context.services;
    let assignment = &context.assignment;
    let group = context.group();
    let task = context.task(index);
    if let Some(name) = group.unset_variable(task, |name| environment.contains_key(name)) {
        return Err(format!(
            "${{{name}}} is not a variable that orch sets, and the task's inputs do not set it either"
        ));
    }
    let mut scope = context.scope(Some(task));

    let mounts = task.mounts.iter().filter(|one| !is_linked(context, task, one));
    let mut mounts: Vec<_> = mounts
        .map(|one| mount(context, &scope, one))
        .collect::<Result<_, _>>()?;
    if let Some(plugin) = &task.csi_plugin {
        let hosted = services.volumes.plugins.host(assignment.uid, index, task, plugin);
        let HostedPlugin {
            endpoint,
            mounts: needed,
        } = hosted.map_err(|error| format!("cannot create the plugin's folders: {error}"))?;
        scope.variables.insert("CSI_ENDPOINT".into(), endpoint.clone());
        environment.insert("CSI_ENDPOINT".into(), endpoint);
        mounts.extend(needed);
    }
    let mut ports = Vec::new();
    for port in group.published_ports() {
        let mut map = port_map(&scope, port)?;
        if task.driver().isolates_network() && port.host_network.is_empty() {
            map.host_ip = services.drivers.address_for_ports(task, map.host_ip).await;
        }
        ports.push(map);
    }
    Ok(Launch {
        allocation: assignment.uid,
        cluster_id: assignment.cluster_id,
        key: &assignment.key,
        job: &assignment.spec.job,
        group,
        task,
        attempt,
        command: scope.fill_all(&task.command),
        args: scope.fill_all(&task.args),
        environment,
        working_dir: scope.fill(&task.working_dir),
        network: network::settings(context, &scope),
        service_network: LaunchNetwork::default(),
        ports,
        mounts,
        folders: services.folders.task(assignment.uid, &task.name),
        logs: logs(&services.folders, assignment.uid, task),
        stop: StopPolicy::of(&task.stop, None),
        runs_to_completion: TaskRecord::new(&task.name, task.lifecycle).is_meant_to_end(context.job_type()),
    })
}

fn logs(folders: &Folders, allocation: Uid, task: &Task) -> LogSpec {
    let directory = folders.logs(allocation, &task.name);
    LogSpec {
        directory,
        max_files: task.logs.max_files,
        max_file_bytes: task.logs.max_file_size.0,
    }
}

/// What the machine's inventory says of a task that runs.
pub(super) fn handle(
    folders: &Folders,
    RunningTask {
        workload,
        task,
        attempt,
        stop,
    }: RunningTask,
) -> TaskHandle {
    let task = workload.task(task);
    task_handle(
        task,
        workload.group(),
        attempt,
        stop,
        logs(folders, workload.uid(), task),
    )
}

/// orch's variables, and then the task's `env`.
pub(super) fn environment(scope: &Scope, task: &Task) -> BTreeMap<String, String> {
    let written = task
        .env
        .iter()
        .map(|(name, value)| (name.clone(), scope.fill(&value.0)));
    scope.variables.clone().into_iter().chain(written).collect()
}

fn port_map(scope: &Scope, port: &Port) -> Result<PortMap, String> {
    let address = scope
        .address(&port.name)
        .ok_or_else(|| match port.host_network.as_str() {
            "" => format!("the allocation has no number for the port {}", port.name),
            network => format!("the port {} needs the agent's --host-network {network}", port.name),
        })?;
    Ok(PortMap {
        host_ip: address.ip(),
        host_port: address.port(),
        container_port: port.container_port.unwrap_or(address.port()),
        protocols: port.protocols().into(),
    })
}

/// Whether the task gets a link in place of the mount.
pub(super) fn is_linked(context: &Context, task: &Task, mount: &orch_api::Mount) -> bool {
    context.group().can_link(mount) && !context.services.drivers.can_mount(task)
}

fn mount(context: &Context, scope: &Scope, mount: &orch_api::Mount) -> Result<Mount, String> {
    let services = &context.services;
    let assignment = &context.assignment;
    let volume = context
        .group()
        .volumes
        .iter()
        .find(|volume| volume.name == mount.volume);
    let source = match volume {
        None if mount.file.is_empty() => return Err(format!("the group has no volume {}", mount.volume)),
        None => MountSource::TaskFile(scope.fill_own_path(&mount.file).into()),
        Some(volume) if !volume.source.is_empty() => {
            let key = ObjectKey::new(
                &assignment.key.namespace,
                &volume.source_for(assignment.spec.index).unwrap_or_default(),
            );
            let path = services.volumes.published(&key, assignment.uid);
            MountSource::Provided(path.ok_or_else(|| format!("the volume {} is not mounted", key.name))?)
        }
        Some(volume) if volume.local.is_some() => {
            let usage = assignment.spec.folders.iter().find(|usage| usage.volume == volume.name);
            let usage = usage.ok_or_else(|| format!("the allocation has no folder for the volume {}", volume.name))?;
            MountSource::Provided(services.local_volumes.store.data(usage.id))
        }
        Some(volume) if volume.host_path.is_empty() => MountSource::HostVolume(volume.host_volume.clone()),
        Some(volume) => MountSource::HostPath(scope.fill(&volume.host_path).into()),
    };
    Ok(Mount {
        source,
        sub_path: scope.fill(&mount.sub_path).into(),
        path: scope.fill(&mount.path).into(),
        read_only: mount.read_only || volume.is_some_and(|volume| volume.read_only),
    })
}
