//! A task's resources, logs and stop.

use crate::kinds::prelude::*;
use crate::{Bytes, Cpu, Signal};

fields! {
    /// What the scheduler sets aside for the task.
    pub struct TaskResources {
        /// A share in cores, such as `2`, `0.5` or `500m`, and not a cap. From 1m to under 100. Default 100m.
        pub cpu: Cpu = Cpu(100),
        /// Such as `256Mi` or `1G`; from 1Mi to 64Ti. It is also the limit, unless `memoryMax` is set, and the limit of
        /// a container is at least 6Mi. Default 128Mi.
        pub memory: Bytes = Bytes::mebibytes(128),
        /// The limit, if it is higher than what is set aside. At most 64Ti. Default: `memory`.
        pub memory_max: Option<Bytes>,
    }

    /// How the task is asked to end: it leaves discovery, `delay` passes, `command` runs, and it gets `signal`.
    pub struct StopPolicy {
        /// The wait after it has left discovery, so that clients learn of that. Default 0s.
        pub delay: Span,
        /// Runs in the task, for at most `timeout`. If it fails, the stop goes on.
        pub command: Vec<String>,
        /// What the task is sent. Default: the image's STOPSIGNAL, or SIGTERM.
        // Never null, and SIGTERM to a reader that does not know the image.
        #[schemars(with = "Signal", extend("default" = "SIGTERM"))]
        pub signal: Option<Signal>,
        /// How long it has before it is killed. Default 10s.
        pub timeout: Span = Span::seconds(10),
    }
}

/// How much output the node keeps.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(deny_unknown_fields)]
pub struct LogPolicy {
    /// How many files are kept: 1 to 100. Default 5.
    pub max_files: u32,
    /// The size of each. Default 10Mi; at least 64Ki.
    pub max_file_size: Bytes,
}

impl Default for LogPolicy {
    fn default() -> Self {
        Self {
            max_files: 5,
            max_file_size: Bytes::mebibytes(10),
        }
    }
}

impl TaskResources {
    /// Nomad counts in MHz and MB, so its users' bare numbers land outside these bounds.
    pub(super) fn validate(&self, path: &str, problems: &mut Problems) {
        let Self {
            cpu,
            memory,
            memory_max,
        } = self;
        let field = format_args!("{path}.resources.cpu");
        problems.require(cpu.0 > 0, field, "must be at least 1m");
        let hint = format_args!(
            "{cpu} means whole cores, and a task may have fewer than 100; for thousandths write {}m",
            cpu.0 / 1000
        );
        problems.require(cpu.0 < 100_000, field, hint);
        let field = format_args!("{path}.resources.memory");
        let hint = format_args!(
            "{0} means bytes, and a task needs at least 1Mi; for mebibytes write {0}Mi",
            memory.0
        );
        problems.require(*memory >= Bytes::mebibytes(1), field, hint);
        problems.require(memory.0 <= 1 << 46, field, "must be at most 64Ti");
        let is_higher = memory_max.is_none_or(|limit| (*memory..=Bytes(1 << 46)).contains(&limit));
        problems.require(
            is_higher,
            format_args!("{path}.resources.memoryMax"),
            "must be between memory and 64Ti",
        );
    }
}
