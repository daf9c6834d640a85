use std::collections::BTreeMap;

use super::prelude::*;
use crate::ids::ScalarText;
use crate::{Bytes, Cpu};

/// One process.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(deny_unknown_fields)]
pub struct Task {
    /// Unique within the group.
    #[schemars(with = "String")]
    pub name: Text,
    /// The program and its first arguments. No shell reads them.
    pub command: Vec<String>,
    /// Further arguments.
    #[serde(skip_serializing_if = "is_default")]
    pub args: Vec<String>,
    /// Where the process starts. Default: the task's own folder, which a relative path also starts from.
    #[serde(skip_serializing_if = "is_default")]
    pub working_dir: String,
    /// Environment variables. Numbers and booleans count as text.
    #[serde(skip_serializing_if = "is_default")]
    #[serde(deserialize_with = "scalars_as_text")]
    pub env: BTreeMap<String, String>,
    pub resources: TaskResources,
    #[serde(skip_serializing_if = "is_default")]
    pub logs: LogPolicy,
    #[serde(skip_serializing_if = "is_default")]
    pub stop: StopPolicy,
}

fn scalars_as_text<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<BTreeMap<String, String>, D::Error> {
    struct Scalar(Text);
    impl<'de> Deserialize<'de> for Scalar {
        fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
            deserializer.deserialize_any(ScalarText).map(Self)
        }
    }
    let entries = Option::<BTreeMap<String, Scalar>>::deserialize(deserializer)?.unwrap_or_default();
    Ok(entries.into_iter().map(|(name, value)| (name, value.0.into())).collect())
}

/// What the scheduler sets aside for the task.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(deny_unknown_fields)]
pub struct TaskResources {
    /// Cores, such as `2`, `0.5` or `500m`. Default 100m.
    pub cpu: Cpu,
    /// Such as `256Mi` or `1G`. Default 128Mi.
    pub memory: Bytes,
}

impl Default for TaskResources {
    fn default() -> Self {
        Self { cpu: Cpu(100), memory: Bytes::mebibytes(128) }
    }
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

/// How the task is asked to end.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(deny_unknown_fields)]
pub struct StopPolicy {
    /// Default SIGTERM.
    pub signal: Signal,
    /// How long it has before it is killed. Default 10s.
    pub timeout: Span,
}

impl Default for StopPolicy {
    fn default() -> Self {
        Self { signal: Signal::Sigterm, timeout: Span::seconds(10) }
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

impl Task {
    pub(crate) fn validate(&self, path: &str, problems: &mut Problems) {
        let has_program = self.command.first().is_some_and(|program| !program.is_empty());
        problems.require(
            has_program,
            format_args!("{path}.command"),
            "is required, such as [/bin/sh, -c, \"echo hi\"]",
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
        self.resources.validate(path, problems);
        let LogPolicy { max_files, max_file_size } = self.logs;
        problems.require((1..=100).contains(&max_files), format_args!("{path}.logs.maxFiles"), "must be 1 to 100");
        problems.require(max_file_size.0 >= 64 << 10, format_args!("{path}.logs.maxFileSize"), "must be at least 64Ki");
    }
}

impl TaskResources {
    /// Nomad counts in MHz and MB, so its users' bare numbers land outside these bounds.
    fn validate(&self, path: &str, problems: &mut Problems) {
        let Self { cpu, memory } = self;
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
    }
}
