//! What a group needs of its node, its agent and its namespace.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use crate::kinds::job::variables::newer_form;
use crate::releases::Outline;
use crate::{Addition, Group, JobType, Kind, Lifecycle, NetworkMode, Port, Resources, Task, V0_2};

impl Group {
    /// What one instance needs. Tasks that run before or after the others can use their share.
    pub fn resources(&self) -> Resources {
        let sum = |runs: fn(Option<Lifecycle>) -> bool| -> Resources {
            let tasks = self.tasks.iter().filter(|task| runs(task.lifecycle));
            tasks
                .map(|task| Resources {
                    cpu: task.resources.cpu,
                    memory: task.resources.memory,
                })
                .sum()
        };
        let stages = [
            sum(|stage| matches!(stage, Some(Lifecycle::Prestart | Lifecycle::Sidecar))),
            sum(|stage| matches!(stage, None | Some(Lifecycle::Sidecar | Lifecycle::Poststart))),
            sum(|stage| matches!(stage, Some(Lifecycle::Poststop | Lifecycle::Sidecar))),
        ];
        stages.into_iter().fold(Resources::default(), |most, stage| Resources {
            cpu: most.cpu.max(stage.cpu),
            memory: most.memory.max(stage.memory),
        })
    }

    /// Whether a task is apart from the node's network, at an address of the allocation's own.
    pub fn isolates_network_of(&self, task: &Task) -> bool {
        match self.network.mode {
            NetworkMode::Bridge => task.driver().isolates_network(),
            NetworkMode::Host => false,
            NetworkMode::Cluster => true,
        }
    }

    pub fn has_own_address(&self) -> bool {
        self.tasks.iter().any(|task| self.isolates_network_of(task))
    }

    /// Whether Docker's bridge will not do for that address.
    pub fn needs_service_network(&self) -> bool {
        self.network.mode == NetworkMode::Cluster || !self.ports.iter().all(Port::is_published)
    }

    /// Those that have a number on the node.
    pub fn published_ports(&self) -> impl Iterator<Item = &Port> {
        self.ports.iter().filter(|port| port.is_published())
    }

    /// Whether a task names this Secret or ConfigMap of the job's namespace: in `envFrom`, as its `docker.pullSecret`,
    /// or as a quoted string anywhere in a template.
    pub fn refers_to(&self, kind: Kind, name: &str) -> bool {
        let names = |task: &Task| {
            (kind == Kind::Secret && task.docker.pull_secret == name) || task.inputs().any(|one| one == (kind, name))
        };
        !name.is_empty() && self.tasks.iter().any(names)
    }

    /// Those whose values its tasks may be given. Any quoted word of a template could be the name of one.
    pub fn inputs(&self) -> BTreeSet<(Kind, &str)> {
        self.tasks.iter().flat_map(Task::inputs).collect()
    }

    /// The newest thing that an agent must know in order to run this. None if any agent can.
    pub fn agent_need(&self, job_type: JobType) -> Option<Addition> {
        static OF_GROUP: LazyLock<Outline> = LazyLock::new(Outline::of::<Group>);
        static OF_JOB_TYPE: LazyLock<Outline> = LazyLock::new(Outline::of::<JobType>);
        let mut additions = Addition::all_for_agents(&OF_GROUP, "", self);
        additions.extend(Addition::all_for_agents(&OF_JOB_TYPE, "spec.type", &job_type));
        Addition::newest(additions).or_else(|| self.addition_in_texts())
    }

    /// The first field with a form of variable that an agent of 0.1.0 does not read.
    pub(crate) fn addition_in_texts(&self) -> Option<Addition> {
        let mut found = None;
        self.each_text(&mut |field, text, _| {
            if found.is_none()
                && let Some(form) = newer_form(text)
            {
                found = Some(Addition {
                    since: V0_2.clone(),
                    field: field.to_string(),
                    value: Some(form.into()),
                });
            }
        });
        found
    }
}
