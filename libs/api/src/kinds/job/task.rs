use std::collections::BTreeMap;

use super::*;
use crate::{Bytes, Cpu, CsiPlugin, Scalar};

fields! {
    /// One process or container.
    pub struct Task {
        /// Unique within the group.
        #[schemars(with = "String")]
        pub name: Text = Text::default(),
        /// When it runs; absent for a main task.
        pub lifecycle: Option<Lifecycle>,
        /// A prestart task that has succeeded is not run again after a reboot.
        // An older agent treats every prestart task so.
        #[schemars(extend("x-since" = V0_2, "x-control-plane" = true))]
        pub once: bool,
        /// With an image, the task is a Docker container. Without, it is a process that sees the node's files.
        pub image: String,
        /// The program and its first arguments. No shell reads them. It replaces an image's ENTRYPOINT.
        pub command: Vec<String>,
        /// Further arguments. They replace an image's CMD.
        pub args: Vec<String>,
        /// `USER[:GROUP]`, by name or number: of the image, or for a process of the node.
        pub user: Scalar,
        /// Where it starts. Default: the image's, or for a process the task's own folder.
        pub working_dir: String,
        /// Environment variables. Numbers and booleans count as text.
        pub env: BTreeMap<String, Scalar>,
        pub env_from: Vec<EnvSource>,
        pub resources: TaskResources = TaskResources::default(),
        pub docker: DockerOptions,
        pub mounts: Vec<Mount>,
        pub artifacts: Vec<Artifact>,
        pub templates: Vec<Template>,
        pub logs: LogPolicy,
        pub stop: StopPolicy,
        pub csi_plugin: Option<CsiPlugin>,
    }

    /// What the scheduler sets aside for the task.
    pub struct TaskResources {
        /// A share in cores, such as `2`, `0.5` or `500m`, and not a cap. Default 100m.
        pub cpu: Cpu = Cpu(100),
        /// Such as `256Mi` or `1G`. It is also the limit, unless `memoryMax` is set. Default 128Mi.
        pub memory: Bytes = Bytes::mebibytes(128),
        /// The limit, if it is higher than what is set aside.
        pub memory_max: Option<Bytes>,
    }

    /// How the task is asked to end: it leaves discovery, `delay` passes, `command` runs, and it gets `signal`.
    pub struct StopPolicy {
        /// Default 0s.
        pub delay: Span,
        /// Runs in the task.
        pub command: Vec<String>,
        /// Default: the image's STOPSIGNAL, or SIGTERM.
        // Never null, and SIGTERM to a reader that does not know the image.
        #[schemars(with = "Signal", extend("default" = "SIGTERM"))]
        pub signal: Option<Signal>,
        /// How long it has before it is killed. Default 10s.
        pub timeout: Span = Span::seconds(10),
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Lifecycle {
    /// Must succeed before the main tasks start.
    Prestart,
    /// Starts before the main tasks, and is stopped after them.
    Sidecar,
    /// Runs once the main tasks have started.
    Poststart,
    /// Runs once the main tasks have ended.
    Poststop,
}

/// How much output the node keeps.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(deny_unknown_fields)]
pub struct LogPolicy {
    /// Default 5.
    pub max_files: u32,
    /// Default 10Mi.
    pub max_file_size: Bytes,
}

impl Default for LogPolicy {
    fn default() -> Self {
        Self { max_files: 5, max_file_size: Bytes::mebibytes(10) }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum Signal {
    Sighup,
    Sigint,
    Sigquit,
    Sigkill,
    Sigusr1,
    Sigusr2,
    #[default]
    Sigterm,
    Sigwinch,
}

/// What runs a task. A node lists those that it has in `status.drivers`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum DriverName {
    Process,
    Docker,
}

impl DriverName {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Process => "process",
            Self::Docker => "docker",
        }
    }
}

impl Task {
    pub fn driver(&self) -> DriverName {
        if self.image.is_empty() { DriverName::Process } else { DriverName::Docker }
    }

    pub fn is_container(&self) -> bool {
        !self.image.is_empty()
    }

    /// Whether only an agent with `--allow-privileged` runs it.
    pub fn needs_privilege(&self) -> bool {
        let DockerOptions { privileged, cap_add, devices, .. } = &self.docker;
        *privileged || self.csi_plugin.is_some() || !cap_add.is_empty() || !devices.is_empty()
    }

    /// The node's user that a process asks to run as. That takes `--allow-user` or `--allow-privileged`.
    pub fn host_user(&self) -> Option<&str> {
        Some(&*self.user.0).filter(|user| !self.is_container() && !user.is_empty())
    }

    pub(crate) fn validate(&self, path: &str, problems: &mut Problems) {
        let has_program = self.command.first().is_some_and(|program| !program.is_empty());
        problems.require(
            has_program || (self.is_container() && self.command.is_empty()),
            format_args!("{path}.command"),
            "is required without an image, such as [/bin/sh, -c, \"echo hi\"]",
        );
        let mut no_nul = |field: &str, has_nul: bool| {
            problems.require(!has_nul, format_args!("{path}.{field}"), "cannot hold a NUL character");
        };
        no_nul("command", self.command.iter().any(|word| word.contains('\0')));
        no_nul("args", self.args.iter().any(|word| word.contains('\0')));
        no_nul("workingDir", self.working_dir.contains('\0'));
        no_nul("env", self.env.values().any(|value| value.contains('\0')));
        for name in self.env.keys().filter(|name| name.is_empty() || name.contains(['=', '\0'])) {
            problems.add(format_args!("{path}.env"), format_args!("{name:?} cannot be the name of a variable"));
        }
        let is_image = !self.image.contains(|c: char| c.is_whitespace() || c.is_control());
        problems.require(is_image, format_args!("{path}.image"), "cannot hold spaces");
        let is_prestart = self.lifecycle == Some(Lifecycle::Prestart);
        problems.require(is_prestart || !self.once, format_args!("{path}.once"), "needs `lifecycle: prestart`");
        let is_used = self.is_container() || self.docker == DockerOptions::default();
        problems.require(is_used, format_args!("{path}.docker"), "needs an image");
        self.docker.validate(&format!("{path}.docker"), problems);
        inputs::validate(self, path, problems);
        self.csi_plugin.iter().for_each(|plugin| plugin.validate(self, path, problems));
        self.resources.validate(path, problems);
        let LogPolicy { max_files, max_file_size } = self.logs;
        problems.require((1..=100).contains(&max_files), format_args!("{path}.logs.maxFiles"), "must be 1 to 100");
        problems.require(max_file_size.0 >= 64 << 10, format_args!("{path}.logs.maxFileSize"), "must be at least 64Ki");
    }
}

impl TaskResources {
    /// Nomad counts in MHz and MB, so its users' bare numbers land outside these bounds.
    fn validate(&self, path: &str, problems: &mut Problems) {
        let Self { cpu, memory, memory_max } = self;
        let field = format_args!("{path}.resources.cpu");
        problems.require(cpu.0 > 0, field, "must be at least 1m");
        let hint = format_args!(
            "{cpu} means whole cores, and a task may have fewer than 100; for thousandths write {}m",
            cpu.0 / 1000
        );
        problems.require(cpu.0 < 100_000, field, hint);
        let field = format_args!("{path}.resources.memory");
        let hint = format_args!("{0} means bytes, and a task needs at least 1Mi; for mebibytes write {0}Mi", memory.0);
        problems.require(*memory >= Bytes::mebibytes(1), field, hint);
        problems.require(memory.0 <= 1 << 46, field, "must be at most 64Ti");
        let is_higher = memory_max.is_none_or(|limit| (*memory..=Bytes(1 << 46)).contains(&limit));
        problems.require(is_higher, format_args!("{path}.resources.memoryMax"), "must be between memory and 64Ti");
    }
}
