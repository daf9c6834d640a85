//! What a request was let in with. A stream lasts only for as long as all of it still holds.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use orch_admission::{Access, Filter, KINDS_THAT_GRANT, State, authorize, check_standing};
use orch_api::{FieldSelector, Identity, Kind, ObjectKey, Reason, Status, Time, Verb};
use parking_lot::Mutex;

use crate::cache::{Bookmarks, Start};
use crate::capacity::Portion;
use crate::server::Server;

/// An expiry is a time of day, and the clock may be set while a timer runs.
const CLOCK_CHECK: Duration = Duration::from_secs(60);

pub(crate) struct Pass {
    server: Arc<Server>,
    pub(crate) caller: Identity,
    expires_at: Option<Time>,
    granted: Mutex<Vec<(Verb, Kind, String, ObjectKey)>>,
    stream: OnceLock<Portion>,
}

impl Pass {
    pub(super) fn new(server: Arc<Server>, caller: Identity, expires_at: Option<Time>) -> Self {
        Self { server, caller, expires_at, granted: Mutex::default(), stream: OnceLock::new() }
    }

    /// The stream counts as open for as long as anything holds the pass.
    pub(super) fn keep(&self, stream: Portion) {
        drop(self.stream.set(stream));
    }

    /// Authorizes, and remembers that the request rests on this.
    pub(super) fn grant(&self, state: &State, access: Access) -> Result<(), Status> {
        authorize(state, &self.caller, access)?;
        let access = (access.verb, access.kind, access.subresource.into(), access.key.clone());
        let mut granted = self.granted.lock();
        if !granted.contains(&access) {
            granted.push(access);
        }
        Ok(())
    }

    fn check(&self) -> Result<(), Status> {
        if let Some(expiry) = self.expires_at.filter(|expiry| *expiry <= Time::now()) {
            return Err(Status::new(Reason::Unauthorized, format!("the token expired at {expiry}")));
        }
        let state = self.server.cache.read();
        check_standing(&state, &self.caller)?;
        self.granted.lock().iter().try_for_each(|(verb, kind, subresource, key)| {
            authorize(&state, &self.caller, Access { verb: *verb, kind: *kind, subresource, key })
        })
    }

    /// The objects whose changes can take something away.
    fn rests_on(&self) -> Vec<Filter> {
        let reads_input = || self.granted.lock().iter().any(|it| matches!(it.1, Kind::Secret | Kind::ConfigMap));
        match &self.caller {
            Identity::User { name, .. } => {
                let narrow =
                    |all: Filter| if all.kind == Kind::Token { all.with(FieldSelector::NAME, name) } else { all };
                KINDS_THAT_GRANT.map(Filter::all).map(narrow).into()
            }
            Identity::Node { .. } if reads_input() => {
                [Kind::Node, Kind::Allocation].map(|kind| Filter::all(kind).visible_to(&self.caller)).into()
            }
            // The other streams of orch's own parts are checked with each thing that they carry.
            _ => Vec::new(),
        }
    }

    /// Resolves, with the reason, once the credential is revoked or expires, or a right that was granted is lost.
    pub(super) async fn revoked(self: Arc<Self>) -> Status {
        let mut watcher = None;
        loop {
            // Before the check, so that no change falls between the two.
            if watcher.is_none() {
                let filters = Some(self.rests_on()).filter(|filters| !filters.is_empty());
                watcher = filters.and_then(|it| self.server.cache.watch(it, Start::Now, Bookmarks::Never).ok());
            }
            if let Err(status) = self.check() {
                return status;
            }
            let wait = self.expires_at.map_or(CLOCK_CHECK, |expiry| expiry.since(Time::now()).min(CLOCK_CHECK));
            match &watcher {
                Some(open) => {
                    if matches!(tokio::time::timeout(wait, open.next()).await, Ok(None)) {
                        watcher = None;
                    }
                }
                None => tokio::time::sleep(wait).await,
            }
        }
    }
}
