//! What a restore makes of bindings, tokens and identity providers.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use orch_api::{Identity, IdentityProvider, Kind, Resource, ResourceVersion, Status, Text, Token, Uid};
use orch_authorization::encode_without;
use orch_state::{Entry, Filter, Given, State, given_by, store_key};

/// A restore joins the snapshot's bindings and namespaces to the live tokens and providers, where a name may mean
/// another.
pub(crate) struct RestoredGrants {
    live_namespaces: BTreeMap<Text, Uid>,
    seen: Mutex<Seen>,
}

#[derive(Default)]
struct Seen {
    /// They wait for the tokens, whose keys come later.
    bindings: Vec<Entry>,
    dropped_tokens: BTreeMap<Text, Uid>,
    dropped_providers: BTreeMap<Text, IdentityProvider>,
    namespaces: BTreeMap<Text, Uid>,
}

impl RestoredGrants {
    pub(crate) fn over(live: &State) -> Self {
        let all = Filter::all(Kind::Namespace);
        let live_namespaces = live
            .select(&all)
            .map(|entry| (entry.key.name.clone(), entry.uid))
            .collect();
        Self {
            live_namespaces,
            seen: Mutex::default(),
        }
    }

    fn seen(&self) -> MutexGuard<'_, Seen> {
        self.seen.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// For a binding or a namespace. Gives it back, unless [`Self::settle`] will.
    pub(crate) fn note(&self, kind: Kind, value: Bytes) -> Option<Bytes> {
        let Ok(reading) = kind.read(&value) else {
            return Some(value);
        };
        let may_be_token = |user: &String| !user.contains(':') && *user != Identity::ControllerCache.to_string();
        let may_be_gone = |Given { users, groups, .. }| {
            !groups.is_empty()
                || users
                    .iter()
                    .any(|it| may_be_token(it) || IdentityProvider::name_in(it).is_some())
        };
        if kind == Kind::Namespace {
            let metadata = reading.object.metadata();
            self.seen().namespaces.insert(metadata.name.clone(), metadata.uid);
        } else if may_be_gone(given_by(&reading.object)) {
            self.seen()
                .bindings
                .push(Entry::new(reading, &value, ResourceVersion::default()));
            return None;
        }
        Some(value)
    }

    /// For a token or a provider.
    pub(crate) fn drop_credential(&self, kind: Kind, value: &[u8]) {
        if kind == Kind::IdentityProvider {
            let provider = IdentityProvider::from_json(value).ok();
            let providers = &mut self.seen().dropped_providers;
            return providers.extend(provider.map(|it| (it.metadata.name.clone(), it)));
        }
        let token = Token::from_json(value).ok();
        self.seen()
            .dropped_tokens
            .extend(token.map(|token| (token.metadata.name, token.metadata.uid)));
    }

    /// The records of those bindings, and of the live tokens and providers.
    pub(crate) fn settle(&self, live: &[Arc<Entry>], is_same_cluster: bool) -> Vec<Result<(String, Bytes), Status>> {
        let seen = self.seen();
        let by_name = BTreeMap::from_iter(live.iter().map(|it| ((it.kind, &*it.key.name), it)));
        // One that was applied again, as to a cluster that is rebuilt, still vouches for the same people.
        let is_replaced = |dropped: &IdentityProvider| {
            let live = by_name.get(&(Kind::IdentityProvider, &*dropped.metadata.name));
            live.and_then(|it| it.decoded::<IdentityProvider>())
                .is_none_or(|live| live.metadata.uid != dropped.metadata.uid && live.spec != dropped.spec)
        };
        let gone_providers = Vec::from_iter(seen.dropped_providers.values().filter(|it| is_replaced(it)));
        let is_revoked = |user: &str| match IdentityProvider::name_in(user) {
            Some(provider) => gone_providers.iter().any(|gone| gone.metadata.name == provider),
            None => seen
                .dropped_tokens
                .get(user)
                .is_some_and(|uid| by_name.get(&(Kind::Token, user)).map(|it| it.uid) != Some(*uid)),
        };
        let is_another = |name: &str| {
            let both = seen.namespaces.get(name).zip(self.live_namespaces.get(name));
            is_same_cluster && both.is_some_and(|(restored, live)| restored != live)
        };
        let record = |entry: &Entry, is_gone: &dyn Fn(&str) -> bool| {
            Ok((store_key(entry.kind, &entry.key), encode_without(entry, is_gone)?))
        };
        let bindings = seen.bindings.iter().map(|binding| record(binding, &is_revoked));
        bindings
            .chain(live.iter().map(|entry| record(entry, &is_another)))
            .collect()
    }
}
