use std::fmt;

use super::prelude::*;
use crate::{
    CsiPlugin, FolderUse, Input, JobName, NodeName, Protocol, Resources, ServiceInstance, StopReason, VolumeUse,
};

object! {
    /// One instance of a job's group, bound to a node.
    pub struct Allocation {
        pub spec: AllocationSpec,
        pub status: AllocationStatus,
    }
}

/// What the scheduler decided.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(deny_unknown_fields)]
pub struct AllocationSpec {
    pub job: JobName,
    /// The JobVersion to run. It moves only to a version with the same tasks, which restarts nothing.
    #[schemars(with = "String")]
    pub job_version: Text,
    #[schemars(with = "String")]
    pub group: Text,
    /// With the job and the group, this names the slot that the allocation fills.
    pub index: u32,
    pub node_name: NodeName,
    /// A later node of the same name does not inherit the allocation.
    pub node_uid: Uid,
    /// What the allocation holds on its node until it has finished.
    pub resources: Resources,
    /// The ports that it holds likewise, one for each of the group's.
    #[serde(skip_serializing_if = "is_default")]
    pub ports: Vec<AssignedPort>,
    /// The Volumes that it claims likewise.
    #[serde(skip_serializing_if = "is_default")]
    pub volumes: Vec<VolumeUse>,
    /// The local volumes and host folders that keep it on this node.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(extend("x-since" = V0_2))]
    pub folders: Vec<FolderUse>,
    /// The CSI plugins among its tasks.
    #[serde(skip_serializing_if = "is_default")]
    pub csi_plugins: Vec<CsiPlugin>,
    /// `Stop` is final.
    pub desired: Desired,
    /// Why it was told to stop.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(with = "String")]
    pub stop_reason: StopReason,
    /// The allocation that filled the slot before. If that is ending on the same node, this one waits for it.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(with = "String")]
    pub replaces: Text,
    /// Rises with each allocation of a slot, so that their order needs no clock.
    #[serde(skip_serializing_if = "is_default")]
    pub sequence: u32,
    /// How many times in a row the slot was rescheduled after a failure.
    #[serde(skip_serializing_if = "is_default")]
    pub attempt: u32,
    /// The nodes of those failures, the latest last. It is placed on one of them only if no other has room.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(extend("x-since" = V0_2))]
    pub failed_on: Vec<NodeName>,
    /// The JobVersion that is about to replace it. The node pulls that version's images, and says so in `prefetch`.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(with = "String")]
    pub next_version: Text,
    /// The images to run, as in the job's `status.groups[].images`. The node resolves a tag that is not here.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(extend("x-since" = V0_2))]
    pub images: Vec<String>,
    /// Likewise for `nextVersion`.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(extend("x-since" = V0_2))]
    pub next_images: Vec<String>,
    /// Rises when it is the instance's turn: it takes its version and its changed inputs, and must turn healthy anew.
    #[serde(skip_serializing_if = "is_default")]
    pub restart_grant: u32,
    /// The job's `status.groups[].inputs.change` when it was placed, or last had a turn.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(extend("x-since" = V0_2))]
    pub input_change: u32,
    /// Those of the allocation that it replaces, so that a crash loop stays one.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("x-since" = V0_2))]
    pub crashes: Option<Box<Crashes>>,
    /// The job's `status.controls.run` when it was placed.
    #[serde(skip_serializing_if = "is_default")]
    pub run: u32,
    /// Asks the scheduler to move it, within the group's `drain` policy. `orchctl evict` sets `Requested`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub eviction: Option<Eviction>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Eviction {
    /// Its successor goes to another node if one has room.
    Requested,
    /// Its node is draining. The `drain` controller takes this back if the drain is called off.
    Drain,
}

fields! {
    pub struct AssignedPort {
        pub name: String,
        /// The number on the node.
        pub port: u16,
        pub protocols: Vec<Protocol>,
        /// Empty for all the node's addresses.
        pub host_network: String,
    }

    /// How the pulls for `spec.nextVersion` ended.
    pub struct Prefetch {
        pub version: String,
        /// Why they fail; the node keeps trying. Empty once the images are there.
        pub failure: String,
    }

    /// The failures of one task since it last stayed up.
    pub struct Crashes {
        #[schemars(with = "String")]
        pub task: Text = Text::default(),
        pub count: u32 = 0,
        /// How it last failed, in words that follow its name.
        pub cause: String = String::new(),
        /// How long it had run by then.
        pub uptime: Span = Span::default(),
    }
}

impl Crashes {
    /// What a crash loop is called in tables and conditions.
    pub const LOOP: &str = "CrashLoop";

    pub fn is_loop(&self) -> bool {
        self.count > 1
    }
}

impl fmt::Display for Crashes {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "task {} {} ({} failures in a row)", self.task, self.cause, self.count)
    }
}

/// The node's verdict on a start, which `update` describes. It stands until the next turn, or a relapse.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Health {
    #[default]
    Starting,
    /// It was ready for `minHealthyTime` without a break.
    Healthy,
    /// It was not within `healthyDeadline`, keeps crashing or failing its checks, or failed to reload. It may still turn healthy.
    Unhealthy,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Desired {
    #[default]
    Run,
    Stop,
}

/// What the node reports, and what controllers conclude while it cannot.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(deny_unknown_fields)]
pub struct AllocationStatus {
    pub phase: Phase,
    /// Why it is in this phase.
    #[serde(skip_serializing_if = "is_default")]
    pub message: String,
    #[serde(skip_serializing_if = "is_default")]
    pub tasks: Vec<TaskStatus>,
    /// Whether its main tasks run and its checks pass, just now.
    #[serde(skip_serializing_if = "is_default")]
    pub ready: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub health: Health,
    /// Those of its services that are healthy just now.
    #[serde(skip_serializing_if = "is_default")]
    pub services: Vec<ServiceInstance>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prefetch: Option<Box<Prefetch>>,
    /// Of the task that has the most.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("x-since" = V0_2))]
    pub crashes: Option<Box<Crashes>>,
    /// The images that its tasks run, written as in `spec.images`. One that no registry holds is left out.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(extend("x-since" = V0_2))]
    pub images: Vec<String>,
    /// The secrets and config maps as the node last saw them. The tasks have them, unless it asks for a turn.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(extend("x-since" = V0_2))]
    pub inputs: Vec<Input>,
    /// Why the tasks cannot be given those, and keep what they have.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(extend("x-since" = V0_2))]
    pub input_failure: String,
    /// A fault of its node keeps a task from starting, so it moves if it can.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(extend("x-since" = V0_2))]
    pub stranded: bool,
    /// Its batch work ended with nothing watching, and may have succeeded. It is not tried again unasked.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(extend("x-since" = V0_2))]
    pub outcome_unknown: bool,
    /// Above `restartDone` while changed inputs wait for `spec.restartGrant`.
    #[serde(skip_serializing_if = "is_default")]
    pub restart_request: u32,
    /// The last grant that the node acted on. `health` is `Starting` again in the same report.
    #[serde(skip_serializing_if = "is_default")]
    pub restart_done: u32,
    /// When its silent node was given up, which `disconnect.lostAfter` counts from. A report from the node clears this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub given_up_at: Option<Time>,
    /// The rescheduler's verdict. A change of phase clears it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replacement: Option<Replacement>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Phase {
    #[default]
    Pending,
    Running,
    Succeeded,
    Failed,
    Stopped,
    /// Its node stayed silent past `disconnect.lostAfter`, or is gone.
    Lost,
    /// Its node is silent.
    Unknown,
}

impl Phase {
    /// The node has reported that no process is left. These phases are final.
    pub fn is_finished(self) -> bool {
        matches!(self, Self::Succeeded | Self::Failed | Self::Stopped)
    }

    /// It may or may not be running.
    pub fn is_in_doubt(self) -> bool {
        matches!(self, Self::Lost | Self::Unknown)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(deny_unknown_fields)]
pub struct TaskStatus {
    #[schemars(with = "String")]
    pub name: Text,
    pub state: TaskState,
    /// Why it waits, or how it last ended.
    #[serde(skip_serializing_if = "is_default")]
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pid: Option<u32>,
    /// The id of its container.
    #[serde(skip_serializing_if = "is_default")]
    pub container: String,
    pub restarts: u32,
    /// When its latest process started.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub started_at: Option<Time>,
    /// When a process of it last ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub finished_at: Option<Time>,
    /// Of the process that last ended; 128 plus the number of a signal that killed it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum TaskState {
    /// Not started yet, or between restarts.
    #[default]
    Waiting,
    Running,
    Ended,
}

/// Whether and when another allocation takes over the slot.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(deny_unknown_fields)]
pub struct Replacement {
    pub state: ReplacementState,
    /// When the wait ends.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub due_at: Option<Time>,
    /// The `spec.attempt` of the replacement.
    pub attempt: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ReplacementState {
    /// Backing off until `dueAt`.
    #[default]
    Waiting,
    /// The scheduler may replace it now.
    Due,
    /// `reschedule.attempts` are used up.
    Exhausted,
    /// It may still be running, and `disconnect.replace` is false.
    Forbidden,
}

impl Allocation {
    pub const JOB_LABEL: &str = "orch.dev/job";
    pub const GROUP_LABEL: &str = "orch.dev/group";
    pub const NODE_FIELD: &str = "spec.nodeName";
    pub const NODE_UID_FIELD: &str = "spec.nodeUid";

    pub fn job_key(&self) -> ObjectKey {
        ObjectKey::new(&self.metadata.namespace, &self.spec.job)
    }

    pub fn version_key(&self) -> ObjectKey {
        ObjectKey::new(&self.metadata.namespace, &self.spec.job_version)
    }

    pub fn volume_keys(&self) -> impl Iterator<Item = ObjectKey> {
        self.spec.volumes.iter().map(|volume| ObjectKey::new(&self.metadata.namespace, &volume.name))
    }

    pub fn is_wanted(&self) -> bool {
        self.spec.desired == Desired::Run
    }

    pub fn stop(&mut self, reason: StopReason) {
        self.spec.desired = Desired::Stop;
        self.spec.stop_reason = reason;
    }

    /// Whether an operator has said that it cannot be running: by a fence, by deleting its silent node, or with a
    /// volume's `detachAfter`.
    pub fn is_written_off(&self) -> bool {
        !self.is_wanted() && matches!(self.spec.stop_reason, StopReason::Fenced | StopReason::VolumeDetached)
    }

    /// Whether its agent was still heard after its Node was deleted, so that it most likely runs on.
    pub fn has_outlived_its_node(&self) -> bool {
        self.status.phase == Phase::Lost && self.status.given_up_at.is_none() && !self.is_written_off()
    }

    /// Whether it has proved healthy and is ready now, with no restart under way.
    pub fn is_available(&self) -> bool {
        let Self { spec, status, .. } = self;
        // One who stands in for an agent reports only the phase.
        let is_bare = status.tasks.is_empty() && status.health == Health::Starting;
        status.phase == Phase::Running
            && (is_bare
                || (status.ready && status.health == Health::Healthy && spec.restart_grant <= status.restart_done))
    }

    /// Whether it ended because a task could not be started, as opposed to one that ran and failed.
    pub fn failed_to_start(&self) -> bool {
        let never_ran = |task: &TaskStatus| task.finished_at.is_some() && task.exit_code.is_none();
        self.status.phase == Phase::Failed && !self.status.outcome_unknown && self.status.tasks.iter().any(never_ran)
    }

    /// Whether its node has started it, whatever came of that.
    pub fn has_started(&self) -> bool {
        let is_unbroken =
            || self.status.tasks.iter().all(|task| task.started_at.is_some() || task.finished_at.is_none());
        matches!(self.status.phase, Phase::Running | Phase::Succeeded) && is_unbroken()
    }

    pub fn crash_loop(&self) -> Option<&Crashes> {
        self.status.crashes.as_deref().filter(|crashes| crashes.is_loop())
    }

    pub fn replacement_state(&self) -> Option<ReplacementState> {
        self.status.replacement.as_ref().map(|replacement| replacement.state)
    }
}

impl Resource for Allocation {
    const KIND: Kind = Kind::Allocation;
    const INFO: KindInfo = KindInfo {
        short_names: &["alloc", "allocs"],
        namespaced: true,
        has_status: true,
        fields: &[
            Self::NODE_FIELD,
            Self::NODE_UID_FIELD,
            "spec.job",
            "spec.jobVersion",
            "spec.desired",
            "status.phase",
        ],
        columns: &[
            column("Job"),
            column("Group"),
            column("Node"),
            column("Desired"),
            column("Phase"),
            column("Restarts"),
            wide("Index"),
            wide("Message"),
        ],
        ..KindInfo::new("Allocation", "allocations")
    };

    fn metadata(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn cells(&self, _: Time) -> Vec<String> {
        let Self { spec, status, .. } = self;
        vec![
            spec.job.to_string(),
            spec.group.to_string(),
            spec.node_name.to_string(),
            format!("{:?}", spec.desired),
            format!("{:?}", status.phase),
            status.tasks.iter().map(|task| u64::from(task.restarts)).sum::<u64>().to_string(),
            spec.index.to_string(),
            if status.message.is_empty() { spec.stop_reason.to_string() } else { status.message.clone() },
        ]
    }

    fn field_values(&self) -> Vec<Text> {
        let Self { spec, status, .. } = self;
        vec![
            spec.node_name.0.clone(),
            compact_str::format_compact!("{}", spec.node_uid),
            spec.job.0.clone(),
            spec.job_version.clone(),
            compact_str::format_compact!("{:?}", spec.desired),
            compact_str::format_compact!("{:?}", status.phase),
        ]
    }

    fn validate(&self, problems: &mut Problems) {
        problems.name("spec.job", &self.spec.job, 63, "-.");
        problems.name("spec.jobVersion", &self.spec.job_version, 253, "-.");
        problems.name("spec.group", &self.spec.group, 63, "-");
        problems.name("spec.nodeName", &self.spec.node_name, 253, "-.");
    }

    fn validate_change(&self, old: &Self, problems: &mut Problems) {
        fn binding(spec: &AllocationSpec) -> impl PartialEq {
            (&spec.job, &spec.group, spec.index, &spec.node_name, spec.resources)
        }
        let rule = "job, group, index, nodeName and resources cannot change";
        problems.require(binding(&self.spec) == binding(&old.spec), "spec", rule);
        problems.require(old.is_wanted() || !self.is_wanted(), "spec.desired", "cannot go back from Stop to Run");
        let (was, is) = (old.status.phase, self.status.phase);
        problems.require(!was.is_finished() || was == is, "status.phase", format_args!("cannot change from {was:?}"));
    }
}
