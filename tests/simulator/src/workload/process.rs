//! What the machines did. The user's invariants are judged from this, and not from what orch says of it.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt;
use std::net::Ipv4Addr;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use orch_agent_core::Workload;
use orch_api::{Group, NodeName, ObjectKey, Task, Text, Uid};

/// The place of one instance.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Slot {
    pub(crate) job: ObjectKey,
    pub(crate) group: Text,
    pub(crate) index: u32,
    /// Empty unless the job runs on every node.
    pub(crate) node: NodeName,
}

impl fmt::Display for Slot {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        if self.node.is_empty() {
            write!(formatter, "{}.{}[{}]", self.job, self.group, self.index)
        } else {
            write!(formatter, "{}.{}[{}]", self.job, self.group, self.node)
        }
    }
}

/// Some data as its user thinks of it, wherever it lies.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum DataKey {
    /// For a launch, the slot is that of its periodic job.
    Local(Slot),
    Host(Slot),
    Volume(ObjectKey),
}

impl DataKey {
    pub(crate) fn namespace(&self) -> &str {
        match self {
            Self::Local(slot) | Self::Host(slot) => &slot.job.namespace,
            Self::Volume(key) => &key.namespace,
        }
    }
}

/// A folder or a disk: the number of the last write to each of the data in it.
pub(crate) type Contents = Rc<RefCell<BTreeMap<DataKey, u64>>>;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum DataKind {
    OneWriter,
    ManyWriters,
}

/// Data that a process has mounted for writing.
pub(crate) struct DataUse {
    pub(crate) key: DataKey,
    pub(crate) kind: DataKind,
    /// Of the folder, if the allocation names one.
    pub(crate) folder: Uid,
    pub(crate) contents: Contents,
    /// The last write that was there when it started.
    pub(crate) found: Option<u64>,
}

/// One process, from its start to its end.
pub(crate) struct Run {
    pub(crate) machine: usize,
    pub(crate) node: NodeName,
    pub(crate) boot: u32,
    pub(crate) is_under_older_agent: bool,
    pub(crate) workload: Arc<Workload>,
    pub(crate) task: usize,
    pub(crate) slot: Slot,
    pub(crate) started_at: Duration,
    /// That of its allocation, if it is not on the node's network.
    pub(crate) address: Option<Ipv4Addr>,
    /// With its digest.
    pub(crate) image: String,
    /// Of the secrets and config maps that it started with.
    pub(crate) values: Vec<String>,
    pub(crate) data: Vec<DataUse>,
}

impl Slot {
    pub(crate) fn of(workload: &Workload) -> Self {
        let spec = &workload.assignment.spec;
        Self {
            job: ObjectKey::new(&workload.assignment.key.namespace, &spec.job),
            group: spec.group.clone(),
            index: spec.index,
            node: if workload.job_type().is_per_node() {
                spec.node_name.clone()
            } else {
                NodeName::default()
            },
        }
    }

    pub(crate) fn as_written(&self) -> Self {
        Self {
            job: as_written(&self.job),
            ..self.clone()
        }
    }
}

/// The job that the operator wrote. Its launches and CSI Volumes have its name, a hyphen and more.
pub(crate) fn as_written(key: &ObjectKey) -> ObjectKey {
    ObjectKey::new(&key.namespace, key.name.split('-').next().unwrap_or_default())
}

impl Run {
    pub(crate) fn allocation(&self) -> Uid {
        self.workload.uid()
    }

    pub(crate) fn group(&self) -> &Group {
        self.workload.group()
    }

    pub(crate) fn spec(&self) -> &Task {
        self.workload.task(self.task)
    }

    pub(crate) fn is_main(&self) -> bool {
        self.spec().lifecycle.is_none()
    }

    /// Whether both are of one allocation on one machine.
    pub(crate) fn is_beside(&self, other: &Self) -> bool {
        self.machine == other.machine && self.allocation() == other.allocation()
    }
}

impl fmt::Display for Run {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let name = &self.workload.assignment.key.name;
        write!(
            formatter,
            "task {} of {} ({name} on machine {})",
            self.spec().name,
            self.slot,
            self.machine
        )
    }
}

pub(crate) enum Happening {
    Started(Rc<Run>),
    FailedToStart {
        workload: Arc<Workload>,
        cause: String,
        is_own_fault: bool,
    },
    /// It has been sent its signal to stop.
    AskedToStop(Rc<Run>),
    /// It has been sent its signal or command to read its files again.
    AskedToReload(Rc<Run>),
    /// It has ended by itself, with 0.
    Succeeded(Rc<Run>),
    Crashed(Rc<Run>),
    /// It fails its checks.
    IsSick(Arc<Workload>),
    /// The last write of a process to some data.
    Wrote {
        run: Rc<Run>,
        data: usize,
        write: u64,
    },
    /// An agent will no longer restart the tasks of an allocation.
    GaveUp {
        machine: usize,
        allocation: ObjectKey,
    },
    /// An agent has reported the end of an allocation, some of whose secrets are still on its disk.
    LeftSecrets(ObjectKey),
}
