//! The cluster's identity providers, and whose each of their tokens is.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;

use orch_api::{IdentityProvider, Kind, Person, Reason, Status, Text, Time};
use orch_jwt::{Jwt, JwtError};
use orch_state::{Entry, Filter};
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::claims::person_of;
use super::provider::{Known, Provider};
use crate::limits::{Limit, Quota, Reservation};
use crate::reader::Reader;

pub(super) fn unauthorized(cause: impl ToString) -> Status {
    Status::new(Reason::Unauthorized, cause.to_string())
}

pub(crate) struct Providers {
    reader: Arc<Reader>,
    followed: Mutex<BTreeMap<Text, Arc<Provider>>>,
    /// Told whenever something is learned of a provider.
    pub(super) learned: Arc<Notify>,
    /// Unknown callers that wait for a provider or the store, by address. No other caller counts here.
    waiting: Quota,
}

impl Providers {
    pub(crate) fn new(reader: Arc<Reader>) -> Self {
        Self {
            reader,
            followed: Mutex::default(),
            learned: Arc::default(),
            waiting: Quota::new(Limit { each: 64, all: 512 }),
        }
    }

    /// Those that the cache has now, in the order of their names.
    pub(super) fn current(&self) -> Vec<Arc<Provider>> {
        // It stays locked, so that nobody puts an older generation in the place of a newer one.
        let state = self.reader.state();
        let mut followed = self.followed.lock();
        let all = Filter::all(Kind::IdentityProvider);
        let follow = |entry: &Arc<Entry>| {
            let is_same = |provider: &&Arc<Provider>| {
                let metadata = &provider.object.metadata;
                metadata.uid == entry.uid
                    && entry.field(IdentityProvider::GENERATION_FIELD).parse() == Ok(metadata.generation)
            };
            let provider = match followed.get(&entry.key.name).filter(is_same) {
                Some(provider) => provider.clone(),
                None => Provider::follow(entry.decoded()?, self.learned.clone()).into(),
            };
            Some((entry.key.name.clone(), provider))
        };
        // A later release's field may be a condition on tokens.
        let usable = state
            .select(&all)
            .filter(|entry| !entry.deleting && entry.unknown().is_none());
        *followed = usable.filter_map(follow).collect();
        followed.values().cloned().collect()
    }

    pub(super) fn let_wait(&self, from: IpAddr) -> Result<Reservation, Status> {
        let busy = || {
            Status::new(
                Reason::TooManyRequests,
                "too many callers are waiting for identity providers",
            )
        };
        self.waiting.take(&from.to_string(), 1).ok_or_else(busy)
    }

    /// Waits only if the token's provider or its key is unknown.
    pub(crate) async fn authenticate(&self, jwt: &Jwt<'_>, from: IpAddr) -> Result<Person, Status> {
        let provider = match self.issuer_of(jwt) {
            Ok(provider) => provider,
            // It may have been made through another server just now.
            Err(_) => {
                let _counted = self.let_wait(from)?;
                self.reader.catch_up().await?;
                self.issuer_of(jwt)?
            }
        };
        self.verify(&provider, jwt, from).await
    }

    fn issuer_of(&self, jwt: &Jwt) -> Result<Arc<Provider>, Status> {
        let issuer = jwt.text("iss").unwrap_or_default();
        let mut candidates = self.current();
        candidates.retain(|provider| provider.object.spec.issuer == issuer);
        if candidates.is_empty() {
            let issuer = format!("{issuer:.200}");
            return Err(unauthorized(format!(
                "no identity provider has the token's issuer {issuer:?}"
            )));
        }
        let audiences = jwt.texts("aud");
        candidates.retain(|provider| audiences.contains(&provider.object.spec.client_id.as_str()));
        let wrong_audience = || unauthorized("the token's audience is not the clientId of an identity provider");
        candidates.into_iter().next().ok_or_else(wrong_audience)
    }

    pub(super) async fn verify(&self, provider: &Provider, jwt: &Jwt<'_>, from: IpAddr) -> Result<Person, Status> {
        let check = |known: &Known| jwt.verify(&known.keys.keys);
        let mut outcome = check(&provider.known());
        // Some providers name no key, or give a new one the old name.
        if matches!(outcome, Err(JwtError::UnknownKey | JwtError::Signature)) {
            let _counted = self.let_wait(from)?;
            let known = provider.ask_until(|known| check(known).is_ok()).await;
            outcome = check(&known.map_err(|cause| {
                let name = provider.name();
                unauthorized(format!(
                    "no known key has signed the token, and {name} cannot be asked for new ones: {cause}"
                ))
            })?);
        }
        outcome.map_err(unauthorized)?;
        person_of(jwt, &provider.object, Time::now()).map_err(unauthorized)
    }
}
