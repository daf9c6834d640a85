//! A binding ends with its token, and a token's role with its namespace: neither passes to a later one of that name.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use orch_api::wire::{Action, Preconditions, Write};
use orch_api::{Cause, Identity, Kind, Namespace, Object, ResourceVersion, Status, Text, Token, Uid};

use super::grants::given_by;
use crate::effects::Fate;
use crate::state::store_key;
use crate::{Admitted, Entry, Filter, State, unknown};

/// A fence that changes with each binding and token, so that a deletion overlooks none that names it.
const GRANTS: &str = "_grants";
/// These two keep a transaction within what the store takes.
const MOST_AT_ONCE: usize = 48;
const MOST_BYTES_AT_ONCE: usize = 256 << 10;

impl Admitted {
    pub(crate) fn note_grant(&mut self, new: &Object) {
        if matches!(new.kind(), Kind::RoleBinding | Kind::ClusterRoleBinding | Kind::Token) {
            self.move_fence(GRANTS, &new.metadata().name);
        }
    }

    /// Takes a token that goes out of its bindings, and a namespace out of its tokens. If they do not all fit into
    /// this transaction, it stays as a deleted object, which keeps its name from a successor. A new namespace is
    /// taken out too, since 0.1.0 or a restore may have removed an earlier one.
    pub(crate) fn end_grants(
        &mut self,
        state: &State,
        is_new: bool,
        new: &Object,
        fate: Fate,
        is_alone: bool,
    ) -> Result<Fate, Status> {
        let (kind, name, tokens) = (new.kind(), new.metadata().name.as_str(), Filter::all(Kind::Token));
        let is_for =
            |entry: &&Arc<Entry>| entry.decoded::<Token>().is_some_and(|it| it.namespaces.contains(&name.into()));
        let mut naming: Vec<_> = match (kind, fate) {
            (Kind::Token, Fate::Goes) => {
                state.grants.bindings_of(name).filter_map(|(kind, key)| state.get(*kind, key)).collect()
            }
            (Kind::Namespace, _) if fate == Fate::Goes || (is_new && name != Namespace::DEFAULT) => {
                state.select(&tokens).filter(is_for).collect()
            }
            _ => return Ok(fate),
        };
        self.depend_on_fence(state, GRANTS);
        let mut bytes = 0;
        while is_alone
            && self.operations.len() < MOST_AT_ONCE
            && bytes < MOST_BYTES_AT_ONCE
            && let Some(entry) = naming.pop()
        {
            let key = store_key(entry.kind, &entry.key);
            self.conditions.insert(key.clone(), Some(entry.version));
            self.operations.push((key, Some(without(entry, |other| other == name)?)));
            bytes += entry.json.len();
        }
        let Some(left) = naming.first() else { return Ok(fate) };
        if is_new {
            let message = format!("is named by tokens of an earlier namespace, such as {}; revoke them", left.key);
            return Err(Status::invalid(kind, name, vec![Cause { field: "metadata.name".into(), message }]));
        }
        let (key, uid) = (new.metadata().key(), Some(new.metadata().uid));
        let preconditions = Preconditions { uid, resource_version: None };
        self.unfinished.push(Write { action: Action::Delete, resource: kind, key, body: None, preconditions });
        Ok(Fate::Stays)
    }
}

/// What to store for a binding without some of its users, or for a token without some of its namespaces.
fn without(entry: &Entry, is_gone: impl Fn(&str) -> bool) -> Result<Bytes, Status> {
    let mut object = entry.object()?;
    let names = match &mut object {
        Object::RoleBinding(binding) => &mut binding.users,
        Object::ClusterRoleBinding(binding) => &mut binding.users,
        Object::Token(token) => &mut token.namespaces,
        _ => return Ok(entry.json.clone()),
    };
    let count = names.len();
    names.retain(|name| !is_gone(name));
    if names.len() == count {
        return Ok(entry.json.clone());
    }
    unknown::check(entry)?;
    if let Object::Token(token) = &mut object
        && token.namespaces.is_empty()
    {
        token.role.clear();
    }
    let metadata = object.metadata_mut();
    (metadata.resource_version, metadata.generation) = (ResourceVersion::default(), metadata.generation + 1);
    unknown::encode_over(&object, Some(entry))
}

/// A restore joins the snapshot's bindings and namespaces to the live tokens, where a name may mean another.
pub(crate) struct Snapshotted {
    live_namespaces: BTreeMap<Text, Uid>,
    seen: Mutex<Seen>,
}

#[derive(Default)]
struct Seen {
    /// They wait for the tokens, whose keys come later.
    bindings: Vec<Entry>,
    dropped_tokens: BTreeMap<Text, Uid>,
    namespaces: BTreeMap<Text, Uid>,
}

impl Snapshotted {
    pub(crate) fn over(live: &State) -> Self {
        let all = Filter::all(Kind::Namespace);
        let live_namespaces = live.select(&all).map(|entry| (entry.key.name.clone(), entry.uid)).collect();
        Self { live_namespaces, seen: Mutex::default() }
    }

    fn seen(&self) -> MutexGuard<'_, Seen> {
        self.seen.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// For a binding or a namespace. Gives it back, unless [`Self::settle`] will.
    pub(crate) fn note(&self, kind: Kind, value: Bytes) -> Option<Bytes> {
        let Ok(reading) = kind.read(&value) else { return Some(value) };
        let may_be_token = |user: &String| !user.contains(':') && *user != Identity::ControllerCache.to_string();
        if kind == Kind::Namespace {
            let metadata = reading.object.metadata();
            self.seen().namespaces.insert(metadata.name.clone(), metadata.uid);
        } else if given_by(&reading.object).0.iter().any(may_be_token) {
            self.seen().bindings.push(Entry::new(reading, &value, ResourceVersion::default()));
            return None;
        }
        Some(value)
    }

    pub(crate) fn drop_token(&self, value: &[u8]) {
        let token = serde_json::from_slice::<Token>(value).ok();
        self.seen().dropped_tokens.extend(token.map(|token| (token.metadata.name, token.metadata.uid)));
    }

    /// The records of those bindings, and of the live tokens.
    pub(crate) fn settle(&self, tokens: &[Arc<Entry>], is_same_cluster: bool) -> Vec<Result<(String, Bytes), Status>> {
        let (seen, live) = (self.seen(), BTreeMap::from_iter(tokens.iter().map(|it| (&*it.key.name, it.uid))));
        let is_revoked = |user: &str| seen.dropped_tokens.get(user).is_some_and(|uid| live.get(user) != Some(uid));
        let is_another = |name: &str| {
            let both = seen.namespaces.get(name).zip(self.live_namespaces.get(name));
            is_same_cluster && both.is_some_and(|(restored, live)| restored != live)
        };
        let record = |entry: &Entry, is_gone: &dyn Fn(&str) -> bool| {
            Ok((store_key(entry.kind, &entry.key), without(entry, is_gone)?))
        };
        let bindings = seen.bindings.iter().map(|binding| record(binding, &is_revoked));
        bindings.chain(tokens.iter().map(|token| record(token, &is_another))).collect()
    }
}
