//! The Secrets and ConfigMaps that a group names. A node may read these, and no others.

use crate::{Group, Kind, Task};

impl Group {
    /// Whether a task names this Secret or ConfigMap of the job's namespace: in `envFrom`, as its `docker.pullSecret`,
    /// or as a quoted string anywhere in a template.
    pub fn refers_to(&self, kind: Kind, name: &str) -> bool {
        let literals = [format!("\"{name}\""), format!("`{name}`")];
        let in_template = |task: &Task| {
            task.templates.iter().any(|template| literals.iter().any(|literal| template.data.contains(literal)))
        };
        let names = |task: &Task| match kind {
            Kind::Secret => {
                task.docker.pull_secret == name
                    || task.env_from.iter().any(|source| source.secret == name)
                    || in_template(task)
            }
            Kind::ConfigMap => task.env_from.iter().any(|source| source.config_map == name) || in_template(task),
            _ => false,
        };
        !name.is_empty() && self.tasks.iter().any(names)
    }
}
