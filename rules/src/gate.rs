//! Keeps every member at or above the cluster's version, whatever the order in which they join and it advances.

use orch_api::{Cluster, Feature, Keyring, Kind, Member, Object, Reason, Release, Status};

use crate::state::{fence_key, store_key};
use crate::{Admitted, State};

/// A fence that changes whenever a member joins. No lease can have this name.
pub(crate) const ROSTER: &str = "_members";

impl Admitted {
    /// Adds the conditions under which `new` is safe to store, or refuses it.
    pub(crate) fn gate(&mut self, state: &State, old: Option<&Object>, new: &Object) -> Result<(), Status> {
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
                let older = older_members(state, &new.status.version.clone().unwrap_or_default());
                if !older.is_empty() {
                    return Err(Status::new(Reason::Conflict, format!("these members are older: {older}")));
                }
            }
            (None, Object::Keyring(_)) if !cluster_has(state, Feature::Keyring) => return Err(no_key(state)),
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

fn cluster_has(state: &State, feature: Feature) -> bool {
    state.object::<Cluster>(&Cluster::key()).is_some_and(|cluster| cluster.has(feature))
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

fn older_members(state: &State, version: &Release) -> String {
    let older = state.objects::<Member>().into_iter().filter(|member| member.spec.version < *version);
    older.map(|member| format!("{} ({})", member.metadata.name, member.spec.version)).collect::<Vec<_>>().join(", ")
}

/// Why the first key will not come in a moment, if it will not.
pub fn keyring_obstacle(state: &State) -> Option<String> {
    let (needed, cluster) = (Feature::Keyring.since(), state.object::<Cluster>(&Cluster::key())?);
    let older = older_members(state, &needed);
    match &cluster.status.version {
        _ if !older.is_empty() => Some(format!("they need version {needed}, and these members are older: {older}")),
        Some(version) if *version < needed && cluster.spec.hold => Some(format!(
            "they need version {needed}, and the cluster is held at {version}; see orchctl cluster status"
        )),
        Some(version) if *version < needed => Some(format!("the cluster's version is yet to advance from {version}")),
        _ => None,
    }
}

pub(crate) fn no_key(state: &State) -> Status {
    let cause =
        keyring_obstacle(state).unwrap_or_else(|| "the keyring controller has made no key; is it running?".into());
    Status::new(Reason::NoKey, format!("secrets cannot be stored yet: {cause}"))
}
