//! How a task behaves. Its command names a program, and its inputs give that a setting.

use std::collections::BTreeSet;

use orch_api::{ChangeAction, Group, JobSpec, Kind, Task};

use crate::listed::listed;

/// Where the programs that are broken on one node are so.
pub(crate) const BROKEN_NODE: &str = "node1";
/// A check of this name never passes.
pub(crate) const WRONG_CHECK: &str = "wrong";
/// The one key of each secret and config map.
pub(crate) const SETTING: &str = "MODE";

/// The secret that counts its own edits, and its key.
pub(crate) const COUNTER: &str = "edits";
/// In the name of all that is new in this release. The checks go by this, and not by the marks that the rules go by.
pub(crate) const NEW: &str = "specimen";

listed! {
    enum Program {
        Works,
        /// It takes seconds to pass its checks, or to do its work.
        Slow,
        /// It ignores the signal to stop.
        Deaf,
        /// It passes its checks, and answers a fifth of its requests with an error.
        Errs,
        Crashes,
        /// It passes its checks, and crashes after three seconds.
        CrashesLater,
        NeverHealthy,
        MissingOnOneNode,
        CrashesOnOneNode,
    }
}

impl Program {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Works => "works",
            Self::Slow => "slow",
            Self::Deaf => "deaf",
            Self::Errs => "errs",
            Self::Crashes => "crashes",
            Self::CrashesLater => "crashes-later",
            Self::NeverHealthy => "never-healthy",
            Self::MissingOnOneNode => "missing-on-node1",
            Self::CrashesOnOneNode => "crashes-on-node1",
        }
    }

    pub(crate) fn of(task: &Task) -> Self {
        let is_named = |program: &Self| task.command.first().is_some_and(|name| name == program.name());
        Self::ALL.iter().copied().find(is_named).unwrap_or(Self::Works)
    }

    pub(crate) fn is_sound(self) -> bool {
        self <= Self::Deaf
    }
}

/// Whether its tasks work wherever they run, given good settings.
pub(crate) fn is_sound(group: &Group) -> bool {
    group.tasks.iter().all(|task| Program::of(task).is_sound())
        && group.checks.iter().all(|check| check.name != WRONG_CHECK)
}

/// What a value does to the program that reads it. The worst comes last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Setting {
    Good,
    /// Its checks fail.
    Sickening,
    /// It crashes at once.
    Fatal,
}

impl Setting {
    /// A value names its namespace, so that one which gets into another shows.
    pub(crate) fn value(self, namespace: &str, serial: u32) -> String {
        format!("{namespace}/{self:?}-{serial}")
    }

    pub(crate) fn of(value: &str) -> Self {
        if value.contains("/Fatal") {
            Self::Fatal
        } else if value.contains("/Sickening") {
            Self::Sickening
        } else {
            Self::Good
        }
    }
}

/// A job reads only the secret and the config map of its own name.
pub(crate) fn kinds_read(spec: &JobSpec) -> BTreeSet<Kind> {
    spec.groups
        .iter()
        .flat_map(Group::inputs)
        .map(|(kind, _)| kind)
        .collect()
}

/// Whether a task restarts when the instances of its job's service change.
pub(crate) fn restarts_for_peers(group: &Group) -> bool {
    let mut templates = group.tasks.iter().flat_map(|task| &task.templates);
    templates.any(|one| one.data.contains("service") && one.on_change.action() == ChangeAction::Restart)
}
