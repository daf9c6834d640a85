//! An allocation with one version of its group.

use std::borrow::Cow;
use std::net::Ipv4Addr;
use std::sync::Arc;

use orch_api::{Bug, ChangeAction, Group, JobType, Node, Task, TaskVault, Template, Uid};

use crate::assignment::Assignment;
use crate::driver::Capabilities;
use crate::machine::{MachineFacts, TaskFolders};
use crate::record::Rules;
use crate::scope::Scope;
use crate::version::Version;

#[derive(Debug)]
pub struct Workload {
    /// As it was when this was made; only what cannot change may be read from it.
    pub assignment: Assignment,
    pub version: Arc<Version>,
    group: usize,
    machine: Arc<MachineFacts>,
}

impl Workload {
    /// None if the version lacks the allocation's group.
    pub fn new(machine: &Arc<MachineFacts>, assignment: &Assignment, version: Arc<Version>) -> Option<Arc<Self>> {
        let group = version
            .spec
            .groups
            .iter()
            .position(|group| group.name == assignment.spec.group)?;
        Some(Arc::new(Self {
            assignment: assignment.clone(),
            version,
            group,
            machine: machine.clone(),
        }))
    }

    pub fn uid(&self) -> Uid {
        self.assignment.uid
    }

    pub fn job_type(&self) -> JobType {
        self.version.spec.r#type
    }

    pub fn group(&self) -> &Group {
        &self.version.spec.groups[self.group]
    }

    pub fn task(&self, index: usize) -> &Task {
        &self.group().tasks[index]
    }

    pub fn capabilities(&self, task: &Task) -> Capabilities {
        (self.machine.capabilities)(task)
    }

    pub(crate) fn rules(&self) -> Rules<'_> {
        let group = self.group();
        let replaceable = (group.disconnect.replace && !group.is_exclusive()) || Bug::RebootResumesUnasked.is_planted();
        Rules {
            job_type: self.job_type(),
            restart: &group.restart,
            replaceable,
        }
    }

    /// The variables of the group, and of `task` if there is one. `address` is the allocation's own.
    pub fn scope(&self, node: Arc<Node>, address: Option<Ipv4Addr>, task: Option<&Task>) -> Scope {
        let mut scope = Scope::new(node, &self.machine.networks, &self.assignment, self.group(), address);
        if let Some(task) = task {
            let folders = TaskFolders::new(&self.machine.allocations, self.uid(), &task.name);
            scope.enter(self.group(), task, &folders);
        }
        scope
    }
}

/// Whether a task reads secrets, config maps or services.
pub fn has_inputs(task: &Task) -> bool {
    !task.templates.is_empty() || !task.env_from.is_empty() || task.identity.is_some() || task.vault.is_some()
}

/// The task with one more template, last, through which its Vault token comes and changes as any other input does.
pub fn with_token_file(task: &Task, is_batch: bool) -> Cow<'_, Task> {
    let mut whole = Cow::Borrowed(task);
    if let Some(vault) = &task.vault {
        let mut on_change = vault.on_change.clone();
        on_change.action = on_change.action.or(is_batch.then_some(ChangeAction::None));
        whole.to_mut().templates.push(Template {
            destination: TaskVault::TOKEN_FILE.into(),
            data: "{{ vaultToken }}".into(),
            on_change,
            ..Template::default()
        });
    }
    whole
}
