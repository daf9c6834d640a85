//! What the agent knows about its machine, from flags and from the kernel.

use std::net::IpAddr;
use std::path::PathBuf;

use orch_agent_core::MachineFacts;
use orch_agent_core::node::LabelsAndTaints;
use orch_api::{Bytes, Cpu, Node, NodeName, Object, Resources, Taint};

use crate::drivers::capabilities;
use crate::host::Host;
use crate::{AgentError, Options};

pub(crate) struct Machine {
    pub name: NodeName,
    pub labels_and_taints: LabelsAndTaints,
    pub advertise: Option<IpAddr>,
    pub capacity: Resources,
    pub reserved: Resources,
    /// None for the default, which depends on the disk.
    pub disk_reserve: Option<Bytes>,
    pub host: Host,
    /// As in [`MachineFacts`], and so is the next.
    pub boot: String,
    process_table: String,
}

impl Machine {
    pub(crate) fn describe(options: &Options) -> Result<Self, AgentError> {
        let host_name = || rustix::system::uname().nodename().to_string_lossy().to_lowercase();
        let reserve = options.reserve.unwrap_or_default();
        let memory = options.memory.unwrap_or_else(memory);
        let tenth = Bytes::mebibytes(((memory.0 / 10) >> 20).min(1024));
        let machine = Self {
            name: options.name.clone().unwrap_or_else(host_name).as_str().into(),
            labels_and_taints: LabelsAndTaints {
                labels: options.label.iter().cloned().collect(),
                taints: options.taint.iter().cloned().collect(),
            },
            advertise: options.advertise,
            capacity: Resources {
                cpu: options.cpu.unwrap_or_else(cores),
                memory,
            },
            reserved: Resources {
                cpu: reserve.cpu,
                memory: reserve.memory.unwrap_or(tenth),
            },
            disk_reserve: reserve.disk,
            process_table: first_process_started_at().unwrap_or_default(),
            host: Host::describe(&options.host).map_err(AgentError::Options)?,
            boot: std::fs::read_to_string("/proc/sys/kernel/random/boot_id")
                .unwrap_or_default()
                .trim()
                .into(),
        };
        machine.validate().map_err(AgentError::Options)?;
        Ok(machine)
    }

    /// `allocations` is the folder that has a folder for each allocation.
    pub(crate) fn facts(&self, allocations: PathBuf) -> MachineFacts {
        MachineFacts {
            boot: self.boot.clone(),
            process_table: self.process_table.clone(),
            allocations,
            networks: self.host.networks.clone(),
            publish_on: self.host.publish_on,
            keep_rendered_secrets: self.host.keep_rendered_secrets,
            capabilities,
        }
    }

    /// Refuses at once what the server would refuse for ever.
    fn validate(&self) -> Result<(), String> {
        if !self.reserved.fits_in(self.capacity) {
            let Resources { cpu, memory } = self.capacity;
            return Err(format!(
                "--reserve is more than the node has: cpu={cpu},memory={}",
                memory.approximate()
            ));
        }
        let mut node = Node::default();
        node.metadata.name = self.name.0.clone();
        node.metadata.labels = self.labels_and_taints.labels.iter().collect();
        node.spec.taints = self
            .labels_and_taints
            .taints
            .iter()
            .map(|key| Taint { key: key.clone() })
            .collect();
        Object::from(node).validate(None).map_err(|causes| {
            let explained = causes.iter().map(|cause| {
                let flag = match cause.field.as_str() {
                    "metadata.name" => "--name",
                    field if field.starts_with("spec.taints") => "--taint",
                    _ => "--label",
                };
                format!("{flag}: {}", cause.message)
            });
            explained.collect::<Vec<_>>().join("; ")
        })
    }
}

fn first_process_started_at() -> Option<String> {
    let stat = std::fs::read("/proc/1/stat").ok()?;
    Some(
        String::from_utf8_lossy(&stat)
            .rsplit_once(')')?
            .1
            .split_whitespace()
            .nth(19)?
            .into(),
    )
}

fn cores() -> Cpu {
    Cpu(std::thread::available_parallelism().map_or(1, |count| count.get() as u64) * 1000)
}

/// The machine's memory or, in a container, the container's limit.
fn memory() -> Bytes {
    let system = rustix::system::sysinfo();
    let installed = u128::from(system.totalram) * u128::from(system.mem_unit);
    let files = [
        "/sys/fs/cgroup/memory.max",
        "/sys/fs/cgroup/memory/memory.limit_in_bytes",
    ];
    let limits = files
        .iter()
        .filter_map(|file| std::fs::read_to_string(file).ok()?.trim().parse().ok());
    let bytes = limits.fold(u64::try_from(installed).unwrap_or(u64::MAX), u64::min);
    Bytes::mebibytes(bytes >> 20)
}
