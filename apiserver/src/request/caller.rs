//! Who sent a request, and the rights that it rests on. A stream lasts only for as long as all of them remain.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use axum::extract::FromRequestParts;
use http::request::Parts;
use orch_api::{FieldSelector, Identity, Kind, ObjectKey, Reason, Status, Text, Time, Verb};
use orch_authorization::{Access, authorize, check_credential};
use orch_state::{Filter, KINDS_THAT_GRANT, State};
use parking_lot::Mutex;

use super::extensions::required;
use crate::cache::{Bookmarks, Start, Watcher};
use crate::limits::Reservation;
use crate::reader::Reader;
use crate::response::ApiError;
use crate::trust::{Claims, Vintage};

/// An expiry is a time of day, and the clock may be set while a timer runs.
const CLOCK_CHECK: Duration = Duration::from_secs(60);

/// The authenticated sender of one request.
#[derive(Clone)]
pub(crate) struct Caller(Arc<Shared>);

struct Shared {
    reader: Arc<Reader>,
    identity: Identity,
    name: String,
    expires_at: Option<Time>,
    vintage: Vintage,
    granted: Mutex<Vec<Grant>>,
    stream: OnceLock<Reservation>,
}

#[derive(PartialEq)]
struct Grant {
    verb: Verb,
    kind: Kind,
    subresource: Text,
    key: ObjectKey,
}

impl<S: Sync> FromRequestParts<S> for Caller {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, ApiError> {
        Ok(required::<Self>(&parts.extensions)?.clone())
    }
}

impl Caller {
    pub(crate) fn new(reader: Arc<Reader>, claims: Claims) -> Self {
        let vintage = claims.vintage();
        let Claims {
            identity, expires_at, ..
        } = claims;
        let name = identity.to_string();
        Self(Arc::new(Shared {
            reader,
            identity,
            name,
            expires_at,
            vintage,
            granted: Mutex::default(),
            stream: OnceLock::new(),
        }))
    }

    pub(crate) fn identity(&self) -> &Identity {
        &self.0.identity
    }

    /// As in messages, limits and the audit log.
    pub(crate) fn name(&self) -> &str {
        &self.0.name
    }

    pub(crate) fn vintage(&self) -> Vintage {
        self.0.vintage
    }

    /// Refuses a caller whose credential has been revoked since it was authenticated.
    pub(crate) fn check_credential(&self, state: &State) -> Result<(), Status> {
        self.0.vintage.check(state, self.identity())?;
        check_credential(state, self.identity())
    }

    /// The stream counts as open for as long as any clone of this caller lives.
    pub(crate) fn count_stream(&self, stream: Reservation) {
        drop(self.0.stream.set(stream));
    }

    /// Refuses only on the word of a current cache: the node or the grant may be moments old.
    pub(crate) async fn authorize(&self, access: Access<'_>) -> Result<(), Status> {
        if self.authorize_in(&self.0.reader.state(), access).is_ok() {
            return Ok(());
        }
        self.authorize_afresh(access).await
    }

    /// Catches up first, so that a right which was taken away through another server no longer counts.
    pub(crate) async fn authorize_afresh(&self, access: Access<'_>) -> Result<(), Status> {
        self.0.reader.catch_up().await?;
        self.authorize_in(&self.0.reader.state(), access)
    }

    /// Also remembers that the request rests on this right.
    pub(crate) fn authorize_in(&self, state: &State, access: Access) -> Result<(), Status> {
        self.0.vintage.check(state, self.identity())?;
        authorize(state, self.identity(), access)?;
        let Access {
            verb,
            kind,
            subresource,
            key,
        } = access;
        let grant = Grant {
            verb,
            kind,
            subresource: subresource.into(),
            key: key.clone(),
        };
        let mut granted = self.0.granted.lock();
        if !granted.contains(&grant) {
            granted.push(grant);
        }
        Ok(())
    }

    /// Resolves, with the reason, once the credential is revoked or expires, or a right that was granted is lost.
    /// Whatever outlives the request must end then.
    pub(crate) async fn revoked(self) -> Status {
        let mut credentials = self.0.reader.cache.credentials();
        let mut watcher = None;
        loop {
            // Before the check, so that no change falls between the two.
            if watcher.is_none() {
                watcher = self.watch_rights();
            }
            if let Err(status) = self.check_rights() {
                return status;
            }
            let wait = self
                .0
                .expires_at
                .map_or(CLOCK_CHECK, |expiry| expiry.since(Time::now()).min(CLOCK_CHECK));
            let has_ended = async {
                match &watcher {
                    Some(open) => open.next().await.is_none(),
                    None => std::future::pending().await,
                }
            };
            let has_ended = tokio::select! {
                has_ended = has_ended => has_ended,
                _ = credentials.changed() => false,
                () = tokio::time::sleep(wait) => false,
            };
            if has_ended {
                watcher = None;
            }
        }
    }

    fn check_rights(&self) -> Result<(), Status> {
        if let Some(expiry) = self.0.expires_at.filter(|expiry| *expiry <= Time::now()) {
            return Err(Status::new(
                Reason::Unauthorized,
                format!("the token expired at {expiry}"),
            ));
        }
        let state = self.0.reader.state();
        self.check_credential(&state)?;
        for Grant {
            verb,
            kind,
            subresource,
            key,
        } in self.0.granted.lock().iter()
        {
            authorize(
                &state,
                self.identity(),
                Access {
                    verb: *verb,
                    kind: *kind,
                    subresource,
                    key,
                },
            )?;
        }
        Ok(())
    }

    /// Watches the objects whose changes can take something away.
    fn watch_rights(&self) -> Option<Watcher> {
        let reads_input = || {
            self.0
                .granted
                .lock()
                .iter()
                .any(|grant| matches!(grant.kind, Kind::Secret | Kind::ConfigMap))
        };
        let filters = match self.identity() {
            Identity::User { name, .. } => {
                let narrow = |all: Filter| {
                    if all.kind == Kind::Token {
                        all.with(FieldSelector::NAME, name)
                    } else {
                        all
                    }
                };
                KINDS_THAT_GRANT.map(Filter::all).map(narrow).into()
            }
            Identity::Person(person) => {
                let provider = Filter::all(Kind::IdentityProvider).with(FieldSelector::NAME, &person.provider);
                let grants = [Kind::Role, Kind::RoleBinding, Kind::ClusterRoleBinding].map(Filter::all);
                grants.into_iter().chain([provider]).collect()
            }
            node @ Identity::Node { .. } if reads_input() => [Kind::Node, Kind::Allocation]
                .map(|kind| Filter::all(kind).visible_to(node))
                .into(),
            Identity::Workload(workload) => {
                // A fence reaches the allocation within moments, as does the deletion of its node.
                let allocation = Filter::all(Kind::Allocation)
                    .with(FieldSelector::NAMESPACE, &workload.allocation.namespace)
                    .with(FieldSelector::NAME, &workload.allocation.name);
                let others = [Kind::Role, Kind::RoleBinding, Kind::ClusterRoleBinding, Kind::Keyring];
                others.map(Filter::all).into_iter().chain([allocation]).collect()
            }
            // The other streams of orch's own parts are checked with each thing that they carry.
            _ => return None,
        };
        self.0.reader.cache.watch(filters, Start::Now, Bookmarks::Never).ok()
    }
}
