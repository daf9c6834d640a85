//! Turns a job's task into what a driver needs to start it.

use std::collections::BTreeMap;

use orch_api::{DnsSettings, Network, ObjectKey, Port, Task, Time};
use orch_supervisor::{LogSpec, Signal, StopPolicy};

use super::Record;
use super::context::Context;
use super::scope::Scope;
use super::task::TaskRecord;
use crate::drivers::{Launch, Mount, MountSource, PortMap, TaskHandle, capabilities, task_handle};

pub(super) async fn describe(
    context: &Context,
    index: usize,
    attempt: u32,
    mut environment: BTreeMap<String, String>,
) -> Result<Launch<'_>, String> {
    let (Context { agent, assignment, .. }, group, task) = (context, context.group(), context.task(index));
    if let Some(name) = group.unset_variable(task, |name| environment.contains_key(name)) {
        return Err(format!(
            "${{{name}}} is not a variable that orch sets, and the task's inputs do not set it either"
        ));
    }
    let mut scope = context.scope(Some(task));
    let Network { mode, hostname, dns } = &group.network;
    let dns = DnsSettings { servers: scope.fill_all(&dns.servers), searches: scope.fill_all(&dns.searches) };
    let mounts = task.mounts.iter().filter(|one| !is_linked(context, task, one));
    let mut mounts: Vec<_> = mounts.map(|one| mount(context, &scope, one)).collect::<Result<_, _>>()?;
    if let Some(plugin) = &task.csi_plugin {
        let hosted = agent.volumes.host_plugin(assignment.uid, index, task, plugin);
        let (endpoint, needed) = hosted.map_err(|error| format!("cannot create the plugin's folders: {error}"))?;
        scope.variables.insert("CSI_ENDPOINT".into(), endpoint.clone());
        environment.insert("CSI_ENDPOINT".into(), endpoint);
        mounts.extend(needed);
    }
    let mut ports = Vec::new();
    for port in &group.ports {
        let mut map = port_map(&scope, port)?;
        if capabilities(task).has_own_network && port.host_network.is_empty() {
            map.host_ip = agent.drivers.address_for_ports(task, map.host_ip).await;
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
        network: Network { mode: *mode, hostname: scope.fill(hostname), dns },
        ports,
        mounts,
        folders: agent.folders.task(assignment.uid, &task.name),
        logs: logs(context, task),
        stop: stop_policy(&task.stop, None),
        runs_to_completion: TaskRecord::new(&task.name, task.lifecycle).is_meant_to_end(context.rules().job_type),
    })
}

fn logs(context: &Context, task: &Task) -> LogSpec {
    let directory = context.agent.folders.logs(context.uid(), &task.name);
    LogSpec { directory, max_files: task.logs.max_files, max_file_bytes: task.logs.max_file_size.0 }
}

/// What the machine's roll says of a task that runs.
pub(super) fn attempt(context: &Context, record: &Record, index: usize) -> TaskHandle {
    let (task, TaskRecord { status, attempt, .. }) = (context.task(index), &record.tasks[index]);
    let (id, pid) = (record.process_id(index), status.pid.unwrap_or(0));
    let started_at =
        jiff::Timestamp::UNIX_EPOCH.saturating_add(status.started_at.unwrap_or_default().since(Time::default()));
    let stop = stop_policy(&task.stop, context.agent.drivers.inspect(&id).stop_signal);
    let running =
        orch_supervisor::Task { id, attempt: *attempt, pid, started_at: started_at.unwrap_or_default(), exit: None };
    task_handle(task, context.group(), running, stop, logs(context, task))
}

/// orch's variables, and then the task's `env`.
pub(super) fn environment(scope: &Scope, task: &Task) -> BTreeMap<String, String> {
    let written = task.env.iter().map(|(name, value)| (name.clone(), scope.fill(&value.0)));
    scope.variables.clone().into_iter().chain(written).collect()
}

fn port_map(scope: &Scope, port: &Port) -> Result<PortMap, String> {
    let address = scope.address(&port.name).ok_or_else(|| match port.host_network.as_str() {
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
    context.group().can_link(mount) && !context.agent.drivers.can_mount(task)
}

fn mount(context: &Context, scope: &Scope, mount: &orch_api::Mount) -> Result<Mount, String> {
    let Context { agent, assignment, .. } = context;
    let volume = context.group().volumes.iter().find(|volume| volume.name == mount.volume);
    let source = match volume {
        None if mount.file.is_empty() => return Err(format!("the group has no volume {}", mount.volume)),
        None => MountSource::TaskFile(scope.fill_own_path(&mount.file).into()),
        Some(volume) if !volume.source.is_empty() => {
            let key = ObjectKey::new(
                &assignment.key.namespace,
                &volume.source_for(assignment.spec.index).unwrap_or_default(),
            );
            let path = agent.volumes.published(&key, assignment.uid);
            MountSource::Provided(path.ok_or_else(|| format!("the volume {} is not mounted", key.name))?)
        }
        Some(volume) if volume.local.is_some() => {
            let usage = assignment.spec.folders.iter().find(|usage| usage.volume == volume.name);
            let usage = usage.ok_or_else(|| format!("the allocation has no folder for the volume {}", volume.name))?;
            MountSource::Provided(agent.local.data(usage.id))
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

/// `own` is the signal of the task's container, once it has one.
pub(super) fn stop_policy(policy: &orch_api::StopPolicy, own: Option<Signal>) -> StopPolicy {
    StopPolicy { signal: policy.signal.map(signal).or(own).unwrap_or(Signal::TERM), timeout: policy.timeout.0 }
}

pub(super) fn signal(signal: orch_api::Signal) -> Signal {
    // The API's variants are the signals' names.
    format!("{signal:?}").parse().unwrap_or(Signal::TERM)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_stop_signal_reaches_the_supervisor_as_itself() {
        for name in ["SIGHUP", "SIGINT", "SIGQUIT", "SIGKILL", "SIGUSR1", "SIGUSR2", "SIGTERM", "SIGWINCH"] {
            let policy = serde_json::from_value(serde_json::json!({"signal": name})).unwrap();
            assert_eq!(stop_policy(&policy, Some(Signal::KILL)).signal.to_string(), name);
        }
    }
}
