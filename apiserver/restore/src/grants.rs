//! What a restore makes of bindings and tokens.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use orch_api::{Identity, Kind, Resource, ResourceVersion, Status, Text, Token, Uid};
use orch_authorization::encode_without;
use orch_state::{Entry, Filter, State, given_by, store_key};

/// A restore joins the snapshot's bindings and namespaces to the live tokens, where a name may mean another.
pub(crate) struct RestoredGrants {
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
        if kind == Kind::Namespace {
            let metadata = reading.object.metadata();
            self.seen().namespaces.insert(metadata.name.clone(), metadata.uid);
        } else if given_by(&reading.object).users.iter().any(may_be_token) {
            self.seen()
                .bindings
                .push(Entry::new(reading, &value, ResourceVersion::default()));
            return None;
        }
        Some(value)
    }

    pub(crate) fn drop_token(&self, value: &[u8]) {
        let token = Token::from_json(value).ok();
        self.seen()
            .dropped_tokens
            .extend(token.map(|token| (token.metadata.name, token.metadata.uid)));
    }

    /// The records of those bindings, and of the live tokens.
    pub(crate) fn settle(&self, tokens: &[Arc<Entry>], is_same_cluster: bool) -> Vec<Result<(String, Bytes), Status>> {
        let seen = self.seen();
        let live = BTreeMap::from_iter(tokens.iter().map(|it| (&*it.key.name, it.uid)));
        let is_revoked = |user: &str| {
            seen.dropped_tokens
                .get(user)
                .is_some_and(|uid| live.get(user) != Some(uid))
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
            .chain(tokens.iter().map(|token| record(token, &is_another)))
            .collect()
    }
}
