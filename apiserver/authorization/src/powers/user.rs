//! What a user who lacks some power may write.

use orch_api::{
    AgentInfo, Allocation, AllocationSpec, Desired, FieldSelector, Group, Identity, Job, JobSpec, JobVersion, Kind,
    Node, ObjectKey, Power, PowerUse, Reason, Status, V0_2, Verb, Volume,
};
use orch_state::{Filter, State, inherits_disk};

use super::refusal::describe;
use crate::powers::needs::{Needs, is_confined, needs_of, needs_of_group, users_in};
use crate::powers::refusal::role_manifest;

/// A user who lacks some power, and the object that it asks about.
pub(crate) struct RestrictedUser<'a> {
    state: &'a State,
    user: &'a Identity,
    kind: Kind,
    key: &'a ObjectKey,
}

impl<'a> RestrictedUser<'a> {
    /// None for who has every power. A controller only carries out what a user was allowed to ask for.
    pub(crate) fn of(state: &'a State, caller: &'a Identity, kind: Kind, key: &'a ObjectKey) -> Option<Self> {
        if !matches!(
            caller,
            Identity::User { .. } | Identity::Person(_) | Identity::Workload(_)
        ) {
            return None;
        }
        let has_all = state.grants.allow(caller, Some(&key.namespace), Verb::Use, "*");
        (!has_all).then_some(Self {
            state,
            user: caller,
            kind,
            key,
        })
    }

    pub(crate) fn write_job(&self, old: Option<&Job>, new: &mut Job) -> Result<(), Status> {
        let needs = match old {
            Some(old) if old.status != new.status || is_growing(&old.spec, &new.spec) => self.needs_of_job(new),
            Some(old) if is_kept_or_stopped(&old.spec, &new.spec) => Needs::new(),
            _ => needs_of(&new.spec),
        };
        let lacks_user = |needs: &Needs| self.require(users_in(needs), "").is_err();
        if lacks_user(&needs) || (old.is_some_and(is_confined) && lacks_user(&self.needs_of_job(new))) {
            let labels = &mut new.metadata.labels;
            *labels = labels.iter().chain([(Power::ALLOWED_USERS_LABEL, "true")]).collect();
        }
        self.require_for(new, needs, "uses")
    }

    /// Whoever binds work to a node also passes over the node's taints, and says what ports and plugins it has.
    pub(crate) fn write_allocation(
        &self,
        old: Option<&Allocation>,
        Allocation { spec, .. }: &Allocation,
    ) -> Result<(), Status> {
        let only_stops = |old: &Allocation| {
            let stop_reason = spec.stop_reason.clone();
            *spec == old.spec
                || *spec
                    == AllocationSpec {
                        desired: Desired::Stop,
                        stop_reason,
                        ..old.spec.clone()
                    }
        };
        if old.is_some_and(only_stops) {
            return Ok(());
        }
        // A version that is not there yet could turn out to be anything.
        if self
            .state
            .get(Kind::JobVersion, &self.nearby(&spec.job_version))
            .is_none()
        {
            return Err(Status::not_found(Kind::JobVersion, &spec.job_version));
        }
        let mut needs = self.needs_of_allocation(spec);
        let taints = self.node(&spec.node_name).spec.taints;
        needs.extend(taints.into_iter().map(|taint| Power::Taint.named(taint.key)));
        needs.extend(spec.csi_plugins.iter().map(|plugin| Power::CsiPlugin.named(&plugin.id)));
        needs.extend(spec.ports.iter().filter_map(|assigned| Power::of_port(assigned.port)));
        self.require(needs, "uses")
    }

    /// The parameters of an adopted disk are its context, which may say where it is.
    pub(crate) fn write_volume(&self, old: Option<&Volume>, new: &Volume) -> Result<(), Status> {
        let Volume { spec, status, .. } = new;
        let is_same_disk = old.is_some_and(|Volume { spec: was, .. }| {
            (&was.plugin, &was.external_id, &was.parameters) == (&spec.plugin, &spec.external_id, &spec.parameters)
        });
        let is_reported = old.map_or_else(
            || inherits_disk(self.state, new),
            |old| old.status.external_id != status.external_id,
        );
        let disk = |id: &str| Power::Disk.named(format_args!("{}/{id}", spec.plugin));
        let mut needs = Needs::new();
        if !is_same_disk && !spec.external_id.is_empty() {
            needs.insert(disk(&spec.external_id));
        }
        if is_reported && !status.external_id.is_empty() {
            needs.insert(disk(&status.external_id));
        }
        self.require(needs, "adopts")
    }

    /// A variable or a rendered file can decide what a task runs.
    pub(crate) fn write_input(&self) -> Result<(), Status> {
        let versions = self.all_nearby(Kind::JobVersion);
        let name = self.key.name.as_bytes();
        let versions = self
            .state
            .select(&versions)
            .filter(|it| memchr::memmem::find(&it.json, name).is_some());
        for version in versions.filter_map(|entry| entry.decoded::<JobVersion>()) {
            let JobSpec { groups, priority, .. } = &version.spec.template;
            let readers = groups.iter().filter(|group| reads(group, self.kind, &self.key.name));
            let mut needs: Needs = readers.flat_map(|group| needs_of_group(group, *priority)).collect();
            needs.retain(|need| !self.has_power(need));
            if needs.is_empty() {
                continue;
            }
            let job = self.state.object::<Job>(&version.job_key()).unwrap_or_default();
            if is_wanted(&version, &job) || is_running(self.state, &version) {
                self.require_for(
                    &job,
                    needs,
                    &format!("is read by the job {}, which uses", version.spec.job),
                )?;
            }
        }
        Ok(())
    }

    /// Also those of the earlier versions that it would go back to.
    pub(crate) fn needs_of_job(&self, job: &Job) -> Needs {
        let versions = self.all_nearby(Kind::JobVersion).with("spec.job", &job.metadata.name);
        let versions = self
            .state
            .select(&versions)
            .filter_map(|entry| entry.decoded::<JobVersion>());
        let wanted = versions.filter(|version| is_wanted(version, job));
        wanted
            .flat_map(|version| needs_of(&version.spec.template))
            .chain(needs_of(&job.spec))
            .collect()
    }

    /// Those of the version that it runs, whatever its job has become since.
    pub(crate) fn needs_of_allocation(&self, spec: &AllocationSpec) -> Needs {
        let version = self
            .state
            .object::<JobVersion>(&self.nearby(&spec.job_version))
            .unwrap_or_default();
        let template = &version.spec.template;
        let mut needs = template
            .group(&spec.group)
            .map(|it| needs_of_group(it, template.priority))
            .unwrap_or_default();
        needs.retain(|PowerUse { power, name: user }| {
            *power != Power::HostUser || !self.is_allowed_on(&self.node(&spec.node_name), user)
        });
        needs
    }

    pub(crate) fn nearby(&self, name: &str) -> ObjectKey {
        ObjectKey::new(&self.key.namespace, name)
    }

    fn all_nearby(&self, kind: Kind) -> Filter {
        Filter::all(kind).with(FieldSelector::NAMESPACE, &self.key.namespace)
    }

    fn node(&self, name: &str) -> Node {
        self.state.object(&ObjectKey::global(name)).unwrap_or_default()
    }

    fn is_allowed_on(&self, node: &Node, user: &str) -> bool {
        has_feature(
            node,
            &format!("{}{}/{user}", AgentInfo::USER_PREFIX, self.key.namespace),
        )
    }

    /// Whether some agent's `--allow-user` names the user, and the job can run as that user nowhere else.
    fn is_allowed_by_agents(&self, job: &Job, user: &str) -> bool {
        let mentioning = |text: String| {
            let all = Filter::all(Kind::Node);
            let found = self
                .state
                .select(&all)
                .filter(|it| memchr::memmem::find(&it.json, text.as_bytes()).is_some());
            Vec::from_iter(found)
                .into_iter()
                .filter_map(|entry| entry.decoded::<Node>())
        };
        let is_open = |node: Node| has_feature(&node, AgentInfo::PRIVILEGED) && !self.is_allowed_on(&node, user);
        mentioning(format!("{}{}/", AgentInfo::USER_PREFIX, self.key.namespace)).any(|it| self.is_allowed_on(&it, user))
            && (is_confined(job) || !mentioning(AgentInfo::PRIVILEGED.into()).any(is_open))
    }

    fn has_power(&self, PowerUse { power, name }: &PowerUse) -> bool {
        let mut rules = self.state.grants.rules(self.user, Some(&self.key.namespace));
        rules.any(|rule| rule.covers_named(Verb::Use, power.resource(), name))
    }

    pub(crate) fn require_for(&self, job: &Job, mut needs: Needs, how: &str) -> Result<(), Status> {
        needs.retain(|PowerUse { power, name: user }| {
            *power != Power::HostUser || !self.is_allowed_by_agents(job, user)
        });
        self.require(needs, how)
    }

    pub(crate) fn require(&self, mut needs: Needs, how: &str) -> Result<(), Status> {
        needs.retain(|need| !self.has_power(need));
        // No Role can name a power yet, so a team keeps those that its jobs have, and gains none.
        let is_early = self.state.predates(&V0_2);
        if is_early && !needs.is_empty() {
            let versions = self.all_nearby(Kind::JobVersion);
            for version in self
                .state
                .select(&versions)
                .filter_map(|entry| entry.decoded::<JobVersion>())
            {
                needs = &needs - &needs_of(&version.spec.template);
            }
        }
        if needs.is_empty() {
            return Ok(());
        }
        let Self { user, key, .. } = self;
        let used = Vec::from_iter(needs.iter().map(describe)).join(", ");
        let when = if is_early {
            format!(", once the cluster's version is {V0_2},")
        } else {
            String::new()
        };
        let predicate = format!(
            "{how} {used}. That takes a right which {user} lacks in the namespace {}. \
             An administrator can give it{when} by applying the Role below.\n{}",
            key.namespace,
            role_manifest(&user.to_string(), &key.namespace, &needs),
        );
        Err(Status::about(Reason::Forbidden, self.kind, &key.name, &predicate))
    }
}

fn has_feature(node: &Node, feature: &str) -> bool {
    node.status
        .agent
        .iter()
        .flat_map(|agent| &agent.features)
        .any(|offered| offered == feature)
}

pub(crate) fn is_kept_or_stopped(old: &JobSpec, new: &JobSpec) -> bool {
    new == old
        || *new
            == JobSpec {
                stopped: true,
                ..old.clone()
            }
}

/// If the new version fails, the further instances run an earlier one.
fn is_growing(old: &JobSpec, new: &JobSpec) -> bool {
    let grows = |group: &Group| old.group(&group.name).is_some_and(|old| old.count < group.count);
    !new.stopped && (old.stopped || new.groups.iter().any(grows))
}

pub(crate) fn is_wanted(JobVersion { spec, .. }: &JobVersion, job: &Job) -> bool {
    spec.job_uid == job.metadata.uid
        && (spec.version == job.metadata.generation || job.status.needs_version(spec.version))
}

pub(crate) fn is_running(state: &State, version: &JobVersion) -> bool {
    let users = Filter::all(Kind::Allocation)
        .with(FieldSelector::NAMESPACE, &version.metadata.namespace)
        .with("spec.jobVersion", &version.metadata.name);
    let mut users = state.select(&users).filter_map(|entry| entry.decoded::<Allocation>());
    users.any(|allocation| !allocation.status.phase.is_finished())
}

/// A template's quoted name counts only for the kind whose functions the template calls.
pub(crate) fn reads(group: &Group, kind: Kind, name: &str) -> bool {
    let function = if kind == Kind::Secret { "secret" } else { "configMap" };
    let mut group = group.clone();
    for task in &mut group.tasks {
        task.templates.retain(|template| template.data.contains(function));
    }
    group.refers_to(kind, name)
}
