//! A group, and all that goes through its fields one by one.

use std::collections::BTreeSet;
use std::fmt;

use crate::kinds::job::task::{TextVisitor, Usage};
use crate::kinds::prelude::*;
use crate::{
    Affinity, Bug, Check, Constraint, DisconnectPolicy, DrainPolicy, GroupVolume, JobReference, Network, NetworkMode,
    Port, Power, PowerUse, ReschedulePolicy, RestartPolicy, Service, Spread, Task, Toleration, UpdatePolicy,
};

fields! {
    /// Tasks that run together on one node, and how many instances of them to run.
    pub struct Group {
        /// Required, and unique within the job. Up to 63 lower-case letters, digits and `-`.
        #[schemars(with = "String")]
        pub name: Text = Text::default(),
        /// How many instances to run; may be 0. Default 1, but a group that exists keeps its count if this is left out.
        /// At most 100,000 in all the groups of a job.
        pub count: u32 = 1,
        /// How many instances of a batch group run at once. Default: all.
        pub parallelism: Option<u32>,
        /// How long an instance of a batch group may run before it fails, restarts included. Default: no limit.
        pub timeout: Option<Span>,
        /// Conditions that a node must meet.
        pub constraints: Vec<Constraint>,
        /// Conditions that a node should meet or, with a negative weight, should not.
        pub affinities: Vec<Affinity>,
        /// Shares the instances evenly among the values of attributes.
        pub spread: Vec<Spread>,
        /// Allows nodes with these taints. Each takes a right.
        pub tolerations: Vec<Toleration>,
        /// At most one instance on a node. Default false.
        pub distinct_nodes: bool,
        /// Never shares a node with these jobs.
        pub avoid: Vec<JobReference>,
        /// Stops an instance before its successor starts. Default: true with a local volume, if a host folder is
        /// mounted for writing, or if a Volume allows no second user on another node.
        pub exclusive: Option<bool>,
        pub update: UpdatePolicy,
        pub drain: DrainPolicy,
        pub restart: RestartPolicy,
        pub reschedule: ReschedulePolicy,
        pub disconnect: DisconnectPolicy,
        pub network: Network,
        /// Ports that its tasks listen on.
        pub ports: Vec<Port>,
        /// Names under which healthy instances can be found.
        pub services: Vec<Service>,
        /// Probes that decide whether an instance is ready.
        pub checks: Vec<Check>,
        /// Storage that the tasks can mount. At most 8 may be local.
        pub volumes: Vec<GroupVolume>,
        /// 1 to 64 tasks, of which at least one has no `lifecycle`.
        pub tasks: Vec<Task> = Vec::new(),
        /// Stands for a field that a release adds, and that agents act on.
        #[schemars(extend("x-since" = V0_2))]
        pub specimen: String where feature = "specimens",
        /// Stands for one that only the control plane reads.
        #[schemars(extend("x-since" = V0_2, "x-control-plane" = true))]
        pub specimen_note: String where feature = "specimens",
    }
}

impl Group {
    pub const MAX_TASKS: usize = 64;
    /// They are made in one transaction with their first allocation.
    pub const MAX_LOCAL_VOLUMES: usize = 8;

    pub fn main_tasks(&self) -> impl Iterator<Item = &Task> {
        self.tasks.iter().filter(|task| task.lifecycle.is_none())
    }

    pub(crate) fn tasks_checked_by<'a>(&'a self, check: &'a Check) -> impl Iterator<Item = &'a Task> {
        self.tasks.iter().filter(|task| {
            if check.task.is_empty() {
                task.lifecycle.is_none()
            } else {
                task.name == check.task
            }
        })
    }

    /// Whether a running instance can move from this to `other` without a restart.
    pub fn runs_like(&self, other: &Self) -> bool {
        // No `..`: a new field must be compared here, or in `serves_like`, or be known to need neither.
        #[rustfmt::skip]
        let Self {
            network, ports, volumes, tasks,
            name: _, count: _, parallelism: _, timeout: _, constraints: _, affinities: _, spread: _, tolerations: _,
            distinct_nodes: _, avoid: _, exclusive: _, update: _, drain: _, restart: _, reschedule: _, disconnect: _,
            services: _, checks: _,
            #[cfg(feature = "specimens")] specimen: _,
            #[cfg(feature = "specimens")] specimen_note: _,
        } = self;
        *network == other.network
            && *ports == other.ports
            && volumes
                .iter()
                .map(GroupVolume::as_mounted)
                .eq(other.volumes.iter().map(GroupVolume::as_mounted))
            && tasks.len() == other.tasks.len()
            && tasks
                .iter()
                .zip(&other.tasks)
                .all(|(task, other)| task.runs_like(other))
    }

    /// Whether that move cannot break a service either, and so takes no rollout.
    pub fn serves_like(&self, other: &Self) -> bool {
        (self.checks == other.checks || Bug::ChecksChangeAtOnce.is_planted())
            && self.services == other.services
            && self.update.health_check == other.update.health_check
            && self.runs_like(other)
    }

    /// The ways in which it reaches beyond its namespace. Each takes a right.
    pub fn powers(&self) -> BTreeSet<PowerUse> {
        // No `..`: a new field must be judged here.
        #[rustfmt::skip]
        let Self {
            network, ports, volumes, tasks, tolerations,
            name: _, count: _, parallelism: _, timeout: _, constraints: _, affinities: _, spread: _,
            distinct_nodes: _, avoid: _, exclusive: _, update: _, drain: _, restart: _, reschedule: _, disconnect: _,
            services: _, checks: _,
            #[cfg(feature = "specimens")] specimen: _,
            #[cfg(feature = "specimens")] specimen_note: _,
        } = self;
        let mut powers = BTreeSet::new();
        for task in tasks {
            task.add_powers(&mut powers);
            if task.driver().isolates_network() && network.mode == NetworkMode::Host {
                powers.insert(Power::HostNetwork.named(""));
            }
        }
        for volume in volumes {
            volume.add_powers(&mut powers);
        }
        powers.extend(ports.iter().filter_map(|port| Power::of_port(port.r#static?)));
        powers.extend(tolerations.iter().map(|toleration| Power::Taint.named(&toleration.key)));
        powers
    }

    pub(crate) fn each_text<'a>(&'a self, visit: TextVisitor<'_, 'a>) {
        let Network { hostname, dns, .. } = &self.network;
        for text in dns.servers.iter().chain(&dns.searches).chain([hostname]) {
            visit(format_args!("network"), text, Usage::Setting);
        }
        for (index, volume) in self.volumes.iter().enumerate() {
            visit(
                format_args!("volumes[{index}].hostPath"),
                &volume.host_path,
                Usage::Setting,
            );
        }
        for (index, service) in self.services.iter().enumerate() {
            for text in service
                .meta
                .values()
                .map(|value| &value.0)
                .chain(&service.tags)
                .chain([&service.name])
            {
                visit(format_args!("services[{index}]"), text, Usage::Service);
            }
        }
        for (index, check) in self.checks.iter().enumerate() {
            if let Some(http) = &check.http {
                for text in http.headers.values().map(|value| &value.0).chain([&http.path]) {
                    visit(format_args!("checks[{index}].http"), text, Usage::Setting);
                }
            } else if let Some(task) = self.tasks_checked_by(check).next() {
                for word in &check.command {
                    visit(format_args!("checks[{index}].command"), word, Usage::Command(task));
                }
            }
        }
        for (index, task) in self.tasks.iter().enumerate() {
            task.each_text(&mut |field, text, usage| visit(format_args!("tasks[{index}].{field}"), text, usage));
        }
    }

    /// Visits the texts in which one might expect variables to be replaced, though none is.
    pub(crate) fn each_literal(&self, visit: &mut dyn FnMut(fmt::Arguments, &str)) {
        for (index, one) in self.constraints.iter().enumerate() {
            for text in one.values.iter().chain([&one.value]) {
                visit(format_args!("constraints[{index}]"), text);
            }
        }
        for (index, one) in self.affinities.iter().enumerate() {
            for text in one.values.iter().chain([&one.value]) {
                visit(format_args!("affinities[{index}]"), text);
            }
        }
        for (index, task) in self.tasks.iter().enumerate() {
            task.each_literal(&mut |field, text| visit(format_args!("tasks[{index}].{field}"), text));
        }
    }
}
