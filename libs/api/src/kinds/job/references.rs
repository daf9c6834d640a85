//! The Secrets and ConfigMaps that a group names. A node may read these, and no others.

use std::collections::BTreeSet;

use crate::kinds::prelude::*;
use crate::{Group, Task};

fields! {
    /// A Secret or a ConfigMap, at one state of its values.
    pub struct Input {
        /// `secret/NAME` or `configmap/NAME`.
        pub name: String = String::new(),
        /// Differs whenever the values do. Empty if there is no such object.
        pub revision: String = String::new(),
    }
}

impl Input {
    pub fn absent(kind: Kind, name: &str) -> Self {
        Self { name: format!("{}/{name}", kind.info().name.to_lowercase()), revision: String::new() }
    }

    pub fn of(kind: Kind, ObjectMeta { name, uid, generation, .. }: &ObjectMeta) -> Self {
        Self { revision: format!("{}-{generation}", uid.short()), ..Self::absent(kind, name) }
    }

    pub fn object(&self) -> (Kind, &str) {
        match self.name.split_once('/').unwrap_or_default() {
            ("secret", name) => (Kind::Secret, name),
            (_, name) => (Kind::ConfigMap, name),
        }
    }
}

impl Group {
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
}

impl Task {
    fn inputs(&self) -> impl Iterator<Item = (Kind, &str)> {
        let sources =
            self.env_from.iter().flat_map(|one| [(Kind::Secret, &*one.secret), (Kind::ConfigMap, &*one.config_map)]);
        let quoted = self.templates.iter().flat_map(|template| {
            let functions = [(Kind::Secret, "secret"), (Kind::ConfigMap, "configMap")].into_iter();
            functions.filter(|(_, function)| template.data.contains(function)).flat_map(|(kind, _)| {
                let words = ['"', '`'].into_iter().flat_map(|quote| template.data.split(quote).skip(1));
                words.map(move |word| (kind, word))
            })
        });
        let is_name = |word: &str| word.bytes().all(|c| matches!(c, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'.'));
        sources.chain(quoted).filter(move |(_, word)| (1..=253).contains(&word.len()) && is_name(word))
    }
}
