//! Keeps every member at or above the cluster's version, and all that is stored at or below it, whatever the order in
//! which members join and the version advances.

use std::collections::{BTreeMap, BTreeSet};

use orch_api::{Cause, Cluster, Keyring, Kind, Member, Object, Reason, Release, Status};

use crate::state::{fence_key, store_key};
use crate::{Admitted, Context, State};

/// A fence that changes whenever a member joins. No lease can have this name.
pub(crate) const ROSTER: &str = "_members";
const NO_CONTROLLER: &str = "is the keyring controller running?";
/// orchctl shortens a long message, and `orchctl cluster status` has them all.
const MOST_PROCESSES_NAMED: usize = 5;

impl Admitted {
    /// Adds the conditions under which `new` is safe to store, or refuses it.
    pub(crate) fn gate(
        &mut self,
        state: &State,
        context: &mut Context,
        old: Option<&Object>,
        new: &Object,
    ) -> Result<(), Status> {
        check_additions(state, old, new)?;
        match (old, new) {
            (None, Object::Member(member)) => {
                let cluster = self.depend_on::<Cluster>(state, Cluster::NAME);
                check_version(&member.spec.version, &cluster.unwrap_or_default())?;
                let keyring = self.depend_on::<Keyring>(state, Keyring::NAME).unwrap_or_default();
                check_wrapping_key(member, &keyring)?;
                self.move_fence(ROSTER, &member.metadata.name);
            }
            (Some(Object::Cluster(old)), Object::Cluster(new)) if old.status.version != new.status.version => {
                self.depend_on_fence(state, ROSTER);
                let version = new.status.version.clone().unwrap_or_default();
                if let Some(older) = older_members(state, &version) {
                    return Err(Status::new(Reason::Conflict, format!("these members are older: {older}")));
                }
                self.advance_roles(state, context, &version)?;
            }
            (Some(Object::Keyring(old)), Object::Keyring(new))
                if old.status.wrapping_key != new.status.wrapping_key =>
            {
                self.depend_on_fence(state, ROSTER);
                let lacking = state.objects::<Member>().iter().find_map(|one| check_wrapping_key(one, new).err());
                lacking.map_or(Ok(()), |status| Err(Status::new(Reason::Conflict, status.message)))?;
            }
            _ => {}
        }
        Ok(())
    }

    fn depend_on<R: orch_api::Resource>(&mut self, state: &State, name: &str) -> Option<R> {
        let key = orch_api::ObjectKey::global(name);
        self.conditions.insert(store_key(R::KIND, &key), state.get(R::KIND, &key).map(|entry| entry.version));
        state.object(&key)
    }

    pub(crate) fn depend_on_fence(&mut self, state: &State, name: &str) {
        self.conditions.insert(fence_key(name), state.fence_version(name));
    }

    pub(crate) fn move_fence(&mut self, name: &str, note: &str) {
        let key = fence_key(name);
        if self.operations.iter().all(|(other, _)| *other != key) {
            self.operations.push((key, Some(note.to_owned().into())));
        }
    }
}

/// It needs no condition: the version only rises, but for a restore, which fails every write that is under way.
fn check_additions(state: &State, old: Option<&Object>, new: &Object) -> Result<(), Status> {
    let mut additions = new.additions_after(state.cluster_version());
    if let Some(old) = old.filter(|_| !additions.is_empty()) {
        // Refusing what is stored already would only keep the object from being stopped or mended.
        let stored = old.additions_after(state.cluster_version());
        additions.retain(|addition| !stored.contains(addition));
    }
    let Some(newest) = additions.into_iter().rev().max_by(|one, other| one.since.cmp(&other.since)) else {
        return Ok(());
    };
    let subject = newest.value.as_ref().map(|value| format!("{value} ")).unwrap_or_default();
    let Some(obstacle) = obstacle(state, &newest.since) else {
        let message = format!("{newest} needs version {}, and the cluster has none yet; {NO_CONTROLLER}", newest.since);
        return Err(Status::new(Reason::ServiceUnavailable, message));
    };
    // Of the reasons that the first release's orchctl knows, this is the one that it neither retries nor doubts.
    let cause = Cause { field: newest.field, message: format!("{subject}needs {obstacle}") };
    Err(Status::invalid(new.kind(), &new.metadata().name, vec![cause]))
}

/// A controller that was away while the version advanced runs on for a moment before it learns that it must end.
pub(crate) fn check_writer(state: &State, writer: &Release, old: &Object) -> Result<(), Status> {
    let erased = (writer < state.cluster_version()).then(|| old.additions_after(writer).pop()).flatten();
    erased.map_or(Ok(()), |erased| {
        let predicate = format!("has {erased}, which a write by orch {writer} would erase");
        Err(Status::about(Reason::Outdated, old.kind(), &old.metadata().name, &predicate))
    })
}

/// Refuses a member that could not read what the cluster may have stored.
pub fn check_version(member: &Release, cluster: &Cluster) -> Result<(), Status> {
    match &cluster.status.version {
        Some(version) if member < version => Err(Status::new(
            Reason::Outdated,
            format!(
                "this is orch {member}, but the cluster's version is {version} and never goes back; run {version} or later"
            ),
        )),
        _ => Ok(()),
    }
}

pub(crate) fn check_wrapping_key(member: &Member, keyring: &Keyring) -> Result<(), Status> {
    let needed = &keyring.status.wrapping_key;
    if member.spec.component != Member::API_SERVER || needed.is_empty() || member.spec.wrapping_keys.contains(needed) {
        return Ok(());
    }
    let predicate = format!("lacks the wrapping key {needed}; copy the current root key file from another server");
    Err(Status::about(Reason::Outdated, Kind::Member, &member.metadata.name, &predicate))
}

/// One for each process, those that run first.
fn older_members(state: &State, version: &Release) -> Option<String> {
    let older: Vec<_> = state.objects::<Member>().into_iter().filter(|member| member.spec.version < *version).collect();
    let mut processes = BTreeMap::<_, Vec<_>>::new();
    for member @ Member { metadata, .. } in &older {
        let process = metadata.name.split_once('.').map_or(&*metadata.name, |(_, process)| process);
        processes.entry(process).or_default().push(member);
    }
    let describe = |members: &Vec<&Member>| {
        let Member { metadata, spec, .. } = members.first()?;
        let others =
            if members.len() > 1 { format!(" with {} more in its process", members.len() - 1) } else { String::new() };
        let stopped = if spec.stopped { ", which has just stopped" } else { "" };
        Some((spec.stopped, format!("{} ({}){others}{stopped}", metadata.name, spec.version)))
    };
    let described: BTreeSet<_> = processes.values().filter_map(describe).collect();
    let mut names: Vec<_> = described.into_iter().map(|(_, name)| name).collect();
    if let Some(more @ 1..) = names.len().checked_sub(MOST_PROCESSES_NAMED) {
        names.splice(MOST_PROCESSES_NAMED.., [format!("and {more} more")]);
    }
    (!names.is_empty()).then(|| names.join("; "))
}

/// What keeps the cluster from `needed`, to follow the word "needs". None if it is there, or is new and about to be.
fn obstacle(state: &State, needed: &Release) -> Option<String> {
    let Cluster { spec, status, .. } = state.object(&Cluster::key())?;
    let (older, version) = (older_members(state, needed), status.version.filter(|version| version < needed));
    let standing = match (&version, &older) {
        (None, None) => return None,
        (None, Some(_)) => "the cluster has none yet".into(),
        (Some(version), _) if spec.hold => format!("the cluster is held at {version} until `orchctl cluster release`"),
        (Some(version), Some(_)) => format!("the cluster is at {version}"),
        (Some(version), None) => {
            format!("the cluster is about to advance from {version}; see `orchctl cluster status`")
        }
    };
    let older = older.map(|older| format!("; these members are older: {older}")).unwrap_or_default();
    Some(format!("version {needed}, and {standing}{older}"))
}

pub(crate) fn no_key(state: &State) -> Status {
    let cause = obstacle(state, Kind::Keyring.info().since).map_or_else(
        || format!("there is no key; {NO_CONTROLLER}"),
        |obstacle| format!("the keyring needs {obstacle}"),
    );
    Status::new(Reason::NoKey, format!("secrets cannot be stored yet: {cause}"))
}

/// Whether a write was refused only for the first version or the first key, which a new cluster gets within moments.
pub fn is_passing(state: &State, refusal: &Status) -> bool {
    match refusal.reason {
        Reason::NoKey => obstacle(state, Kind::Keyring.info().since).is_none(),
        reason => reason == Reason::ServiceUnavailable,
    }
}
