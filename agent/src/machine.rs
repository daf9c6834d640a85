//! What the agent knows about its machine, from flags and from the kernel.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::time::Duration;

use orch_api::{Bytes, Cpu, Node, NodeName, Object, ObjectKey, Resources, Taint, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::host::Host;
use crate::{AgentError, Options};

pub(crate) struct Machine {
    pub name: NodeName,
    pub marks: Marks,
    pub advertise: Option<IpAddr>,
    pub capacity: Resources,
    pub reserved: Resources,
    /// None for the default, which depends on the disk.
    pub disk_reserve: Option<Bytes>,
    pub host: Host,
    /// Changes with each reboot.
    pub boot: String,
    /// Changes with that too, and when the container that the agent runs in is started again.
    pub process_table: String,
}

/// The labels and taints that flags put on the node.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Marks {
    pub labels: BTreeMap<String, String>,
    pub taints: BTreeSet<String>,
}

impl Machine {
    pub(crate) fn describe(options: &Options) -> Result<Self, AgentError> {
        let host_name = || rustix::system::uname().nodename().to_string_lossy().to_lowercase();
        let (reserve, memory) = (options.reserve.unwrap_or_default(), options.memory.unwrap_or_else(memory));
        let tenth = Bytes::mebibytes(((memory.0 / 10) >> 20).min(1024));
        let machine = Self {
            name: options.name.clone().unwrap_or_else(host_name).as_str().into(),
            marks: Marks {
                labels: options.label.iter().cloned().collect(),
                taints: options.taint.iter().cloned().collect(),
            },
            advertise: options.advertise,
            capacity: Resources { cpu: options.cpu.unwrap_or_else(cores), memory },
            reserved: Resources { cpu: reserve.cpu, memory: reserve.memory.unwrap_or(tenth) },
            disk_reserve: reserve.disk,
            process_table: first_process_started_at().unwrap_or_default(),
            host: Host::describe(&options.host).map_err(AgentError::Options)?,
            boot: std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default().trim().into(),
        };
        machine.validate().map_err(AgentError::Options)?;
        Ok(machine)
    }

    pub(crate) fn key(&self) -> ObjectKey {
        ObjectKey::global(&self.name)
    }

    /// Refuses at once what the server would refuse for ever.
    fn validate(&self) -> Result<(), String> {
        if !self.reserved.fits_in(self.capacity) {
            let Resources { cpu, memory } = self.capacity;
            return Err(format!("--reserve is more than the node has: cpu={cpu},memory={}", memory.approximate()));
        }
        let mut node = Node::default();
        node.metadata.name = self.name.0.clone();
        node.metadata.labels = self.marks.labels.iter().collect();
        node.spec.taints = self.marks.taints.iter().map(|key| Taint { key: key.clone() }).collect();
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

/// What the wall clock makes of the moment of the boot. It changes only when that clock is set.
pub(crate) fn booted_at() -> Time {
    Time::now() - Duration::from_secs(rustix::system::sysinfo().uptime.unsigned_abs())
}

/// Whether two results of [`booted_at`] differ by more than the rounding of the uptime.
pub(crate) fn is_step(one: Time, other: Time) -> bool {
    one.since(other).max(other.since(one)) >= Duration::from_secs(2)
}

fn first_process_started_at() -> Option<String> {
    let stat = std::fs::read("/proc/1/stat").ok()?;
    Some(String::from_utf8_lossy(&stat).rsplit_once(')')?.1.split_whitespace().nth(19)?.into())
}

fn cores() -> Cpu {
    Cpu(std::thread::available_parallelism().map_or(1, |count| count.get() as u64) * 1000)
}

/// The machine's memory or, in a container, the container's limit.
fn memory() -> Bytes {
    let system = rustix::system::sysinfo();
    let installed = u128::from(system.totalram) * u128::from(system.mem_unit);
    let files = ["/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"];
    let limits = files.iter().filter_map(|file| std::fs::read_to_string(file).ok()?.trim().parse().ok());
    let bytes = limits.fold(u64::try_from(installed).unwrap_or(u64::MAX), u64::min);
    Bytes::mebibytes(bytes >> 20)
}
