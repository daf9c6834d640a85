//! Describes a task's container to Docker. No I/O.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use bollard::models::{
    ContainerCreateBody, DeviceMapping, HostConfig, HostConfigLogConfig, Mount, MountBindOptions,
    MountBindOptionsPropagationEnum, MountType, PortBinding, PortMap,
};
use orch_api::{DriverName, Group, NetworkMode, Protocol};
use orch_supervisor::Limits;

use crate::drivers::{Launch, MountSource};

pub(super) const ALLOCATION_UID_LABEL: &str = "orch.dev/allocation-uid";
pub(super) const CLUSTER_LABEL: &str = "orch.dev/cluster";

pub(super) const NO_NETWORK: &str = "none";

const SMALLEST_LOG_FILE_BYTES: u64 = 10 << 20;

pub(super) type Labels = HashMap<String, String>;

/// Whether its containers join a pause container even on Docker's own bridge.
pub(super) fn shares_network(group: &Group) -> bool {
    let containers = group.tasks.iter().filter(|task| task.driver() == DriverName::Docker);
    group.network.mode != NetworkMode::Host && containers.count() > 1
}

/// What the driver has settled on this node for one container.
pub(super) struct Placement<'a> {
    pub limits: Limits,
    /// One path for each of the task's mounts.
    pub sources: &'a [PathBuf],
    /// The name of the container whose network it joins.
    pub pause_container: Option<&'a str>,
    /// Whether the engine has the log driver `local`.
    pub has_local_log: bool,
}

pub(super) fn task(launch: &Launch, agent_labels: &Labels, placement: Placement) -> ContainerCreateBody {
    let Placement {
        limits,
        sources,
        pause_container,
        has_local_log,
    } = placement;
    let task = launch.task;
    let options = &launch.task.docker;
    let network = match pause_container {
        Some(pause_container) => {
            let host = HostConfig {
                network_mode: Some(format!("container:{pause_container}")),
                ..HostConfig::default()
            };
            ContainerCreateBody {
                host_config: Some(host),
                ..ContainerCreateBody::default()
            }
        }
        None => network(launch),
    };
    let mut labels: Labels = options
        .labels
        .iter()
        .map(|(key, value)| (key.clone(), value.0.clone()))
        .collect();
    labels.extend(self::labels(launch, agent_labels));
    labels.insert("orch.dev/task".into(), task.name.to_string());
    // Docker skips files when its follower is more than one behind, so one of them holds all that the task's log can.
    let kept = launch
        .logs
        .max_file_bytes
        .saturating_mul(launch.logs.max_files.into())
        .max(SMALLEST_LOG_FILE_BYTES);
    let mut log_settings = HashMap::from([("max-size".into(), kept.to_string()), ("max-file".into(), "2".into())]);
    if has_local_log {
        log_settings.insert("compress".into(), "false".into());
    }
    let log_driver = if has_local_log { "local" } else { "json-file" };
    let host = HostConfig {
        cpu_shares: Some(limits.cpu_shares().cast_signed()),
        memory: Some(limits.memory_bytes.cast_signed()),
        memory_swap: Some(limits.memory_bytes.cast_signed()),
        pids_limit: Some(limits.pids.into()),
        mounts: Some(mounts(launch, sources)),
        privileged: Some(options.privileged),
        cap_add: some(&options.cap_add),
        // With it, a container could leave a node for the machine's disk where a process task can open it.
        cap_drop: Some(vec!["MKNOD".into()]),
        devices: Some(options.devices.iter().map(|written| device(written)).collect()),
        runtime: some(&options.runtime),
        shm_size: options.shm_size.map(|size| size.0.cast_signed()),
        log_config: Some(HostConfigLogConfig {
            typ: Some(log_driver.into()),
            config: Some(log_settings),
        }),
        ..network.host_config.unwrap_or_default()
    };
    ContainerCreateBody {
        image: Some(task.image.clone()),
        entrypoint: some(&launch.command),
        cmd: some(&launch.args),
        env: Some(
            launch
                .environment
                .iter()
                .map(|(name, value)| format!("{name}={value}"))
                .collect(),
        ),
        user: some(&task.user.0),
        working_dir: some(&launch.working_dir).map(|path| text(&Path::new("/").join(path))),
        // For when the engine stops it, as it does when it shuts down.
        stop_signal: task.stop.signal.map(|_| launch.stop.signal.to_string()),
        stop_timeout: launch.stop.timeout.as_millis().div_ceil(1000).try_into().ok(),
        labels: Some(labels),
        host_config: Some(host),
        ..network
    }
}

pub(super) fn labels(launch: &Launch, agent_labels: &Labels) -> Labels {
    let names = [
        (ALLOCATION_UID_LABEL, launch.allocation.to_string()),
        (CLUSTER_LABEL, launch.cluster_id.to_string()),
        ("orch.dev/allocation", launch.key.name.to_string()),
        ("orch.dev/namespace", launch.key.namespace.to_string()),
        ("orch.dev/job", launch.job.to_string()),
        ("orch.dev/group", launch.group.name.to_string()),
    ];
    names
        .into_iter()
        .map(|(key, value)| (key.into(), value))
        .chain(agent_labels.clone())
        .collect()
}

/// The settings of a pause container whose namespace the service network is to fill.
pub(super) fn empty_network(launch: &Launch) -> ContainerCreateBody {
    ContainerCreateBody {
        hostname: some(&launch.network.hostname),
        host_config: Some(HostConfig {
            network_mode: Some(NO_NETWORK.into()),
            ..HostConfig::default()
        }),
        ..ContainerCreateBody::default()
    }
}

/// The settings of the container that has the group's network, where Docker makes that.
pub(super) fn network(launch: &Launch) -> ContainerCreateBody {
    let is_bridged = launch.network.mode == NetworkMode::Bridge;
    let mut bindings = PortMap::new();
    let published = if is_bridged { &launch.ports[..] } else { &[] };
    for port in published {
        for protocol in &port.protocols {
            let key = format!(
                "{}/{}",
                port.container_port,
                if *protocol == Protocol::Udp { "udp" } else { "tcp" }
            );
            let host_ip = (!port.host_ip.is_unspecified()).then(|| port.host_ip.to_string());
            let host_port = Some(port.host_port.to_string());
            bindings
                .entry(key)
                .or_default()
                .get_or_insert_default()
                .push(PortBinding { host_ip, host_port });
        }
    }
    ContainerCreateBody {
        hostname: some(&launch.network.hostname),
        exposed_ports: Some(bindings.keys().cloned().collect()),
        host_config: Some(HostConfig {
            network_mode: Some(if is_bridged { "bridge" } else { "host" }.into()),
            port_bindings: Some(bindings),
            dns: some(&launch.network.dns.servers),
            dns_search: some(&launch.network.dns.searches),
            ..HostConfig::default()
        }),
        ..ContainerCreateBody::default()
    }
}

fn mounts(launch: &Launch, sources: &[PathBuf]) -> Vec<Mount> {
    let bind = |source: &Path, target: &Path, read_only| Mount {
        typ: Some(MountType::BIND),
        source: Some(text(source)),
        target: Some(text(&Path::new("/").join(target))),
        read_only: Some(read_only),
        ..Mount::default()
    };
    let asked = launch.mounts.iter().zip(sources).map(|(mount, source)| Mount {
        bind_options: matches!(mount.source, MountSource::Propagating(_)).then(|| MountBindOptions {
            propagation: Some(MountBindOptionsPropagationEnum::RSHARED),
            ..MountBindOptions::default()
        }),
        ..bind(source, &mount.path, mount.read_only)
    });
    let mut mounts: Vec<_> = asked.collect();
    let folders = launch.folders.clone();
    let mut given = vec![
        (folders.local, "local"),
        (folders.secrets, "secrets"),
        (folders.shared, "alloc"),
    ];
    let network = &launch.service_network;
    if let Some(files) = &network.files {
        given.push((files.resolv_conf(network.follows_group), "etc/resolv.conf"));
        given.extend(network.namespace.is_some().then(|| (files.hosts(), "etc/hosts")));
    }
    for (source, target) in given {
        let folder = bind(&source, Path::new(target), false);
        if mounts.iter().all(|mount| mount.target != folder.target) {
            mounts.push(folder);
        }
    }
    mounts
}

/// `HOST_PATH[:CONTAINER_PATH[:PERMISSIONS]]`
fn device(written: &str) -> DeviceMapping {
    let mut parts = written.splitn(3, ':').map(String::from);
    let path_on_host = parts.next();
    let path_in_container = parts.next().or(path_on_host.clone());
    DeviceMapping {
        path_on_host,
        path_in_container,
        cgroup_permissions: parts.next().or(Some("rwm".into())),
    }
}

/// Docker takes an empty value for a setting, and an absent one for the default.
fn some<T: Clone + Default + PartialEq>(value: &T) -> Option<T> {
    (*value != T::default()).then(|| value.clone())
}

fn text(path: &Path) -> String {
    path.components().collect::<PathBuf>().to_string_lossy().into_owned()
}
