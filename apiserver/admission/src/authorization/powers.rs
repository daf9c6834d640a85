//! Work that can reach beyond its namespace takes a right, of whoever changes it, steers it, feeds it or enters it.

use std::collections::{BTreeMap, BTreeSet};

use orch_api::{
    AgentInfo, Allocation, AllocationSpec, Desired, FieldSelector, Group, Identity, Job, JobSpec, JobVersion, Kind,
    NetworkMode, Node, Object, ObjectKey, Power, Reason, Status, Task, V0_2, Verb, Volume,
};
use serde_json::json;

use super::Access;
use crate::effects::inherits_disk;
use crate::{Filter, State};

/// Only root may listen below this, so clients trust what they find there.
const FIRST_COMMON_PORT: u16 = 1024;

/// Each with its name, which is empty if the power has none.
type Needs = BTreeSet<(Power, String)>;

fn needs_of_group(group: &Group, priority: u8) -> Needs {
    let mut needs = Needs::new();
    let mut need = |power, is_needed: bool, name: &str| needs.extend(is_needed.then(|| (power, name.to_owned())));
    need(Power::Priority, priority > JobSpec::default().priority, &priority.to_string());
    for task in &group.tasks {
        need(Power::Privileged, Task { csi_plugin: None, ..task.clone() }.needs_privilege(), "");
        need(Power::HostUser, task.host_user().is_some(), &task.user);
        need(Power::HostNetwork, task.is_container() && group.network.mode == NetworkMode::Host, "");
        task.csi_plugin.iter().for_each(|plugin| need(Power::CsiPlugin, true, &plugin.id));
    }
    for volume in &group.volumes {
        need(Power::HostVolume, !volume.host_volume.is_empty(), &volume.host_volume);
        need(Power::HostPath, !volume.host_path.is_empty(), &volume.host_path);
    }
    for port in group.ports.iter().filter_map(|port| port.r#static) {
        need(Power::HostPort, port < FIRST_COMMON_PORT, &port.to_string());
    }
    group.tolerations.iter().for_each(|toleration| need(Power::Taint, true, &toleration.key));
    needs
}

fn needs_of(spec: &JobSpec) -> Needs {
    spec.groups.iter().flat_map(|group| needs_of_group(group, spec.priority)).collect()
}

/// Whether a write may go ahead. `new` is valid, and differs from `old`.
pub(crate) fn check_powers(
    state: &State,
    caller: &Identity,
    old: Option<&Object>,
    new: &mut Object,
) -> Result<(), Status> {
    if let (Some(Object::Job(old)), Object::Job(new)) = (old, &mut *new) {
        release_for_other_users(old, new);
    }
    let (kind, key) = (new.kind(), new.metadata().key());
    let Some(asker) = Asker::limited(state, caller, kind, &key) else { return Ok(()) };
    match (old, new) {
        (old, Object::Job(new)) => asker.write_job(old.and_then(|old| old.try_into().ok()), new),
        (old, Object::Allocation(new)) => asker.write_allocation(old.and_then(|old| old.try_into().ok()), new),
        (old, Object::Volume(new)) => asker.write_volume(old.and_then(|old| old.try_into().ok()), new),
        (Some(Object::Secret(old)), Object::Secret(new)) if old.data == new.data => Ok(()),
        (Some(Object::ConfigMap(old)), Object::ConfigMap(new))
            if (&old.data, &old.binary_data) == (&new.data, &new.binary_data) =>
        {
            Ok(())
        }
        (_, Object::Secret(_) | Object::ConfigMap(_)) => asker.feed(),
        _ => Ok(()),
    }
}

/// To move or give up an instance's data is to steer its job.
pub(crate) fn check_data_order(state: &State, caller: &Identity, volume: &Volume) -> Result<(), Status> {
    let key = volume.metadata.key();
    let (Some(asker), Some(folder)) = (Asker::limited(state, caller, Kind::Volume, &key), &volume.spec.folder) else {
        return Ok(());
    };
    let Some(job) = state.object::<Job>(&asker.nearby(&folder.job)) else { return Ok(()) };
    asker.require_for(&job, asker.needs_of_job(&job), &format!("has the data of the job {}, which uses", folder.job))
}

/// For the subresources that act in the server's name, or on a node. The caller's roles allow `access` itself.
pub(super) fn check_access(state: &State, caller: &Identity, access: Access) -> Result<(), Status> {
    let Access { verb, kind, subresource, key } = access;
    let asker = || Asker::limited(state, caller, kind, key);
    match (kind, subresource) {
        (Kind::Job, "controls" | "scale") if verb != Verb::Get => {
            let (Some(asker), Some(job)) = (asker(), state.object::<Job>(key)) else { return Ok(()) };
            asker.require_for(&job, asker.needs_of_job(&job), "uses")
        }
        (Kind::Allocation, "exec" | "signal" | "restart" | "evict") => {
            let (Some(asker), Some(allocation)) = (asker(), state.object::<Allocation>(key)) else { return Ok(()) };
            asker.require(asker.needs_of_allocation(&allocation.spec), "uses")
        }
        _ => Ok(()),
    }
}

/// A user who lacks some power, and the object that it asks about.
struct Asker<'a> {
    state: &'a State,
    user: &'a str,
    kind: Kind,
    key: &'a ObjectKey,
}

impl<'a> Asker<'a> {
    /// None for who has every power. A controller only carries out what a user was allowed to ask for.
    fn limited(state: &'a State, caller: &'a Identity, kind: Kind, key: &'a ObjectKey) -> Option<Self> {
        let Identity::User { name, .. } = caller else { return None };
        let has_all = state.grants.allow(name, Some(&key.namespace), Verb::Use, "*");
        (!has_all).then_some(Self { state, user: name, kind, key })
    }

    fn write_job(&self, old: Option<&Job>, new: &mut Job) -> Result<(), Status> {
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
    fn write_allocation(&self, old: Option<&Allocation>, Allocation { spec, .. }: &Allocation) -> Result<(), Status> {
        let only_stops = |old: &Allocation| {
            let stop_reason = spec.stop_reason.clone();
            *spec == old.spec || *spec == AllocationSpec { desired: Desired::Stop, stop_reason, ..old.spec.clone() }
        };
        if old.is_some_and(only_stops) {
            return Ok(());
        }
        // A version that is not there yet could turn out to be anything.
        if self.state.get(Kind::JobVersion, &self.nearby(&spec.job_version)).is_none() {
            return Err(Status::not_found(Kind::JobVersion, &spec.job_version));
        }
        let mut needs = self.needs_of_allocation(spec);
        let taints = self.node(&spec.node_name).spec.taints;
        needs.extend(taints.into_iter().map(|taint| (Power::Taint, taint.key)));
        needs.extend(spec.csi_plugins.iter().map(|plugin| (Power::CsiPlugin, plugin.id.clone())));
        let low = spec.ports.iter().filter(|assigned| assigned.port < FIRST_COMMON_PORT);
        needs.extend(low.map(|assigned| (Power::HostPort, assigned.port.to_string())));
        self.require(needs, "uses")
    }

    /// The parameters of an adopted disk are its context, which may say where it is.
    fn write_volume(&self, old: Option<&Volume>, new: &Volume) -> Result<(), Status> {
        let Volume { spec, status, .. } = new;
        let is_same_disk = old.is_some_and(|Volume { spec: was, .. }| {
            (&was.plugin, &was.external_id, &was.parameters) == (&spec.plugin, &spec.external_id, &spec.parameters)
        });
        let is_reported =
            old.map_or_else(|| inherits_disk(self.state, new), |old| old.status.external_id != status.external_id);
        let ids = [(!is_same_disk, &spec.external_id), (is_reported, &status.external_id)].into_iter();
        let adopted = ids.filter(|(is_new, id)| *is_new && !id.is_empty());
        self.require(adopted.map(|(_, id)| (Power::Disk, format!("{}/{id}", spec.plugin))).collect(), "adopts")
    }

    /// A variable or a rendered file can decide what a task runs.
    fn feed(&self) -> Result<(), Status> {
        let (versions, name) = (self.all_nearby(Kind::JobVersion), self.key.name.as_bytes());
        let versions = self.state.select(&versions).filter(|it| memchr::memmem::find(&it.json, name).is_some());
        for version in versions.filter_map(|entry| entry.decoded::<JobVersion>()) {
            let JobSpec { groups, priority, .. } = &version.spec.template;
            let readers = groups.iter().filter(|group| reads(group, self.kind, &self.key.name));
            let mut needs: Needs = readers.flat_map(|group| needs_of_group(group, *priority)).collect();
            needs.retain(|need| !self.holds(need));
            if needs.is_empty() {
                continue;
            }
            let job = self.state.object::<Job>(&version.job_key()).unwrap_or_default();
            if is_wanted(&version, &job) || self.is_running(&version) {
                self.require_for(&job, needs, &format!("is read by the job {}, which uses", version.spec.job))?;
            }
        }
        Ok(())
    }

    /// Also those of the earlier versions that it would go back to.
    fn needs_of_job(&self, job: &Job) -> Needs {
        let versions = self.all_nearby(Kind::JobVersion).with("spec.job", &job.metadata.name);
        let versions = self.state.select(&versions).filter_map(|entry| entry.decoded::<JobVersion>());
        let wanted = versions.filter(|version| is_wanted(version, job));
        wanted.flat_map(|version| needs_of(&version.spec.template)).chain(needs_of(&job.spec)).collect()
    }

    /// Those of the version that it runs, whatever its job has become since.
    fn needs_of_allocation(&self, spec: &AllocationSpec) -> Needs {
        let version = self.state.object::<JobVersion>(&self.nearby(&spec.job_version)).unwrap_or_default();
        let template = &version.spec.template;
        let mut needs = template.group(&spec.group).map(|it| needs_of_group(it, template.priority)).unwrap_or_default();
        needs.retain(|(power, user)| {
            *power != Power::HostUser || !self.is_allowed_on(&self.node(&spec.node_name), user)
        });
        needs
    }

    fn is_running(&self, version: &JobVersion) -> bool {
        let users = self.all_nearby(Kind::Allocation).with("spec.jobVersion", &version.metadata.name);
        let mut users = self.state.select(&users).filter_map(|entry| entry.decoded::<Allocation>());
        users.any(|allocation| !allocation.status.phase.is_finished())
    }

    fn nearby(&self, name: &str) -> ObjectKey {
        ObjectKey::new(&self.key.namespace, name)
    }

    fn all_nearby(&self, kind: Kind) -> Filter {
        Filter::all(kind).with(FieldSelector::NAMESPACE, &self.key.namespace)
    }

    fn node(&self, name: &str) -> Node {
        self.state.object(&ObjectKey::global(name)).unwrap_or_default()
    }

    fn is_allowed_on(&self, node: &Node, user: &str) -> bool {
        has_feature(node, &format!("{}{}/{user}", AgentInfo::USER_PREFIX, self.key.namespace))
    }

    /// Whether some agent's `--allow-user` names the user, and the job can run as that user nowhere else.
    fn is_allowed_by_agents(&self, job: &Job, user: &str) -> bool {
        let mentioning = |text: String| {
            let all = Filter::all(Kind::Node);
            let found = self.state.select(&all).filter(|it| memchr::memmem::find(&it.json, text.as_bytes()).is_some());
            Vec::from_iter(found).into_iter().filter_map(|entry| entry.decoded::<Node>())
        };
        let is_open = |node: Node| has_feature(&node, AgentInfo::PRIVILEGED) && !self.is_allowed_on(&node, user);
        mentioning(format!("{}{}/", AgentInfo::USER_PREFIX, self.key.namespace)).any(|it| self.is_allowed_on(&it, user))
            && (is_confined(job) || !mentioning(AgentInfo::PRIVILEGED.into()).any(is_open))
    }

    fn holds(&self, (power, name): &(Power, String)) -> bool {
        let mut rules = self.state.grants.rules(self.user, Some(&self.key.namespace));
        rules.any(|rule| rule.covers_named(Verb::Use, power.resource(), name))
    }

    fn require_for(&self, job: &Job, mut needs: Needs, how: &str) -> Result<(), Status> {
        needs.retain(|(power, user)| *power != Power::HostUser || !self.is_allowed_by_agents(job, user));
        self.require(needs, how)
    }

    fn require(&self, mut needs: Needs, how: &str) -> Result<(), Status> {
        needs.retain(|need| !self.holds(need));
        // No Role can name a power yet, so a team keeps those that its jobs have, and gains none.
        let is_early = self.state.predates(&V0_2);
        if is_early && !needs.is_empty() {
            let versions = self.all_nearby(Kind::JobVersion);
            for version in self.state.select(&versions).filter_map(|entry| entry.decoded::<JobVersion>()) {
                needs = &needs - &needs_of(&version.spec.template);
            }
        }
        if needs.is_empty() {
            return Ok(());
        }
        let (Self { user, key, .. }, used) = (self, Vec::from_iter(needs.iter().map(describe)).join(", "));
        let when = if is_early { format!(", once the cluster's version is {V0_2},") } else { String::new() };
        let predicate = format!(
            "{how} {used}. That takes a right which {user} lacks in the namespace {}. \
             An administrator can give it{when} by applying the Role below.\n{}",
            key.namespace,
            self.manifest(&needs),
        );
        Err(Status::about(Reason::Forbidden, self.kind, &key.name, &predicate))
    }

    /// The Role is named after its rules, so that applying one never takes away what another gave.
    fn manifest(&self, needs: &Needs) -> String {
        let mut names = BTreeMap::<_, Vec<_>>::new();
        needs.iter().for_each(|(power, name)| names.entry(*power).or_default().push(name));
        let rule = |(power, names): (&Power, &Vec<_>)| {
            let names = if power.has_names() { format!(", resourceNames: {}", json!(names)) } else { String::new() };
            format!("  - {{verbs: [use], resources: [{}]{names}}}\n", power.resource())
        };
        let rules: String = names.iter().map(rule).collect();
        let digest = ring::digest::digest(&ring::digest::SHA256, rules.as_bytes());
        let digest: String = digest.as_ref().iter().take(4).map(|byte| format!("{byte:02x}")).collect();
        let role = format!("use-{}-{digest}", names.keys().next().map_or("", |power| power.resource()));
        let (user, namespace) = (self.user, &self.key.namespace);
        format!(
            "---\napiVersion: orch.dev/v1\nkind: Role\nmetadata: {{name: {role}}}\nrules:\n{rules}\
             ---\napiVersion: orch.dev/v1\nkind: RoleBinding\nmetadata: {{name: {role}-{user}, namespace: {namespace:?}}}\n\
             role: {role}\nusers: [{user:?}]\n..."
        )
    }
}

fn describe((power, name): &(Power, String)) -> String {
    match power {
        Power::Privileged => "a privileged container".into(),
        Power::HostUser => format!("the node's user {name:?}"),
        Power::CsiPlugin => format!("the CSI plugin id {name:?}"),
        Power::HostVolume => format!("the host volume {name:?}"),
        Power::HostPath => format!("the host path {name:?}"),
        Power::HostNetwork => "the node's network in a container".into(),
        Power::HostPort => format!("the static port {name}"),
        Power::Taint => format!("a toleration of the taint {name:?}"),
        Power::Priority => format!("the priority {name}"),
        Power::Disk => format!("the disk {name:?}"),
    }
}

fn has_feature(node: &Node, feature: &str) -> bool {
    node.status.agent.iter().flat_map(|agent| &agent.features).any(|offered| offered == feature)
}

fn is_confined(job: &Job) -> bool {
    job.metadata.labels.get(Power::ALLOWED_USERS_LABEL).is_some()
}

fn users_in(needs: &Needs) -> Needs {
    needs.iter().filter(|(power, _)| *power == Power::HostUser).cloned().collect()
}

/// The label was for the users that the job had. It comes back if this caller needs it too.
fn release_for_other_users(old: &Job, new: &mut Job) {
    if is_confined(new) && !users_in(&needs_of(&new.spec)).is_subset(&users_in(&needs_of(&old.spec))) {
        let labels = &mut new.metadata.labels;
        *labels = labels.iter().filter(|(key, _)| *key != Power::ALLOWED_USERS_LABEL).collect();
    }
}

fn is_kept_or_stopped(old: &JobSpec, new: &JobSpec) -> bool {
    new == old || *new == JobSpec { stopped: true, ..old.clone() }
}

/// If the new version fails, the further instances run an earlier one.
fn is_growing(old: &JobSpec, new: &JobSpec) -> bool {
    let grows = |group: &Group| old.group(&group.name).is_some_and(|old| old.count < group.count);
    !new.stopped && (old.stopped || new.groups.iter().any(grows))
}

fn is_wanted(JobVersion { spec, .. }: &JobVersion, job: &Job) -> bool {
    spec.job_uid == job.metadata.uid
        && (spec.version == job.metadata.generation || job.status.needs_version(spec.version))
}

/// A template's quoted name counts only for the kind whose functions the template calls.
fn reads(group: &Group, kind: Kind, name: &str) -> bool {
    let (function, mut group) = (if kind == Kind::Secret { "secret" } else { "configMap" }, group.clone());
    group.tasks.iter_mut().for_each(|task| task.templates.retain(|template| template.data.contains(function)));
    group.refers_to(kind, name)
}
