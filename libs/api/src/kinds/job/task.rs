//! A task, and all that goes through its fields one by one.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use crate::kinds::prelude::*;
use crate::{
    Artifact, CsiPlugin, DockerOptions, DriverName, EnvSource, LogPolicy, Mount, Power, PowerUse, Scalar, Signal,
    StopPolicy, TaskIdentity, TaskResources, TaskVault, Template,
};

fields! {
    /// One process or container.
    pub struct Task {
        /// Required, and unique within the group. Up to 63 lower-case letters, digits and `-`.
        #[schemars(with = "String")]
        pub name: Text = Text::default(),
        /// When it runs; absent for a main task.
        pub lifecycle: Option<Lifecycle>,
        /// A prestart task that has succeeded is not run again after a reboot. Default false.
        // An older agent treats every prestart task so.
        #[schemars(extend("x-since" = V0_2, "x-control-plane" = true))]
        pub once: bool,
        /// With an image, the task is a Docker container. Without, it is a process that sees the node's files.
        pub image: String,
        /// The program and its first arguments. No shell reads them. It replaces an image's ENTRYPOINT. Required
        /// without an image.
        pub command: Vec<String>,
        /// Further arguments. They replace an image's CMD.
        pub args: Vec<String>,
        /// `USER[:GROUP]`, by name or number: of the image, or for a process of the node. For a process it takes a
        /// right, and the agent's `--allow-user` or `--allow-privileged`.
        pub user: Scalar,
        /// Where it starts. Default: the image's, or for a process the task's own folder.
        pub working_dir: String,
        /// Environment variables. Numbers and booleans count as text.
        pub env: BTreeMap<String, Scalar>,
        /// Secrets and ConfigMaps whose keys become variables. A change restarts the task of a service.
        pub env_from: Vec<EnvSource>,
        pub resources: TaskResources = TaskResources::default(),
        pub docker: DockerOptions,
        /// Where the task sees the group's volumes, and files of its own folder.
        pub mounts: Vec<Mount>,
        /// Files to download before it starts.
        pub artifacts: Vec<Artifact>,
        /// Files to render before it starts, and again when what they read changes.
        pub templates: Vec<Template>,
        #[schemars(extend("x-since" = V0_2))]
        pub identity: Option<TaskIdentity>,
        #[schemars(extend("x-since" = V0_2))]
        pub vault: Option<TaskVault>,
        pub logs: LogPolicy,
        pub stop: StopPolicy,
        pub csi_plugin: Option<CsiPlugin>,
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

impl Task {
    pub fn driver(&self) -> DriverName {
        if self.image.is_empty() {
            DriverName::Process
        } else {
            DriverName::Docker
        }
    }

    /// Whether only an agent with `--allow-privileged` runs it.
    pub fn needs_privilege(&self) -> bool {
        self.docker.is_privileged() || self.csi_plugin.is_some()
    }

    /// The node's user that a process asks to run as. That takes `--allow-user` or `--allow-privileged`.
    pub fn host_user(&self) -> Option<&str> {
        Some(&*self.user.0).filter(|user| self.driver().runs_as_node_user() && !user.is_empty())
    }

    pub(crate) fn inputs(&self) -> impl Iterator<Item = (Kind, &str)> {
        let sources = self
            .env_from
            .iter()
            .flat_map(|one| [(Kind::Secret, &*one.secret), (Kind::ConfigMap, &*one.config_map)]);
        let quoted = self.templates.iter().flat_map(|template| {
            let functions = [(Kind::Secret, "secret"), (Kind::ConfigMap, "configMap")].into_iter();
            functions
                .filter(|(_, function)| template.data.contains(function))
                .flat_map(|(kind, _)| {
                    let words = ['"', '`']
                        .into_iter()
                        .flat_map(|quote| template.data.split(quote).skip(1));
                    words.map(move |word| (kind, word))
                })
        });
        let is_name = |word: &str| {
            word.bytes()
                .all(|c| matches!(c, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'.'))
        };
        sources
            .chain(quoted)
            .filter(move |(_, word)| (1..=253).contains(&word.len()) && is_name(word))
    }

    /// Whether a running task can become `other` without a restart. Any field counts that is not set aside here.
    pub(crate) fn runs_like(&self, other: &Self) -> bool {
        let as_started = |task: &Self| {
            let mut task = Self {
                once: false,
                ..task.clone()
            };
            // The first release stored this signal where a job named none.
            task.stop.signal.get_or_insert(Signal::Sigterm);
            for template in &mut task.templates {
                template.on_change.action = Some(template.on_change.action());
            }
            task
        };
        self == other || as_started(self) == as_started(other)
    }

    /// Adds the ways in which it reaches beyond its namespace.
    pub(crate) fn add_powers(&self, powers: &mut BTreeSet<PowerUse>) {
        // No `..`: a new field must be judged here.
        #[rustfmt::skip]
        let Self {
            docker, csi_plugin, user: _,
            name: _, lifecycle: _, once: _, image: _, command: _, args: _, working_dir: _, env: _, env_from: _,
            resources: _, mounts: _, artifacts: _, templates: _, identity: _, vault: _, logs: _, stop: _,
        } = self;
        if docker.is_privileged() {
            powers.insert(Power::Privileged.named(""));
        }
        powers.extend(self.host_user().map(|user| Power::HostUser.named(user)));
        powers.extend(csi_plugin.iter().map(|plugin| Power::CsiPlugin.named(&plugin.id)));
    }

    pub(crate) fn each_text<'a>(&'a self, visit: TextVisitor<'_, 'a>) {
        for (field, words) in [
            ("command", &self.command),
            ("args", &self.args),
            ("stop.command", &self.stop.command),
        ] {
            for word in words {
                visit(format_args!("{field}"), word, Usage::Command(self));
            }
        }
        visit(format_args!("workingDir"), &self.working_dir, Usage::Setting);
        for (name, value) in &self.env {
            visit(format_args!("env.{name}"), value, Usage::Setting);
        }
        for (index, mount) in self.mounts.iter().enumerate() {
            for text in [&mount.file, &mount.path, &mount.sub_path] {
                visit(format_args!("mounts[{index}]"), text, Usage::Setting);
            }
        }
        for (index, artifact) in self.artifacts.iter().enumerate() {
            for text in [&artifact.url, &artifact.destination] {
                visit(format_args!("artifacts[{index}]"), text, Usage::Setting);
            }
        }
        for (index, template) in self.templates.iter().enumerate() {
            visit(
                format_args!("templates[{index}].destination"),
                &template.destination,
                Usage::Setting,
            );
            for word in &template.on_change.command {
                visit(
                    format_args!("templates[{index}].onChange.command"),
                    word,
                    Usage::Command(self),
                );
            }
        }
        for word in self.vault.iter().flat_map(|vault| &vault.on_change.command) {
            visit(format_args!("vault.onChange.command"), word, Usage::Command(self));
        }
    }

    /// Visits the texts in which one might expect variables to be replaced, though none is.
    pub(crate) fn each_literal(&self, visit: &mut dyn FnMut(&str, &str)) {
        visit("image", &self.image);
        visit("user", &self.user);
        for text in self.docker.labels.values() {
            visit("docker.labels", text);
        }
    }
}

/// What a text is for, which decides the variables that it may use.
#[derive(Clone, Copy)]
pub(crate) enum Usage<'a> {
    /// It belongs to no task.
    Service,
    Setting,
    /// A shell may read it after orch, with the environment of this task.
    Command(&'a Task),
}

/// Is given each text in which the agent replaces variables, with its field.
pub(crate) type TextVisitor<'v, 'a> = &'v mut dyn FnMut(fmt::Arguments, &'a str, Usage<'a>);
