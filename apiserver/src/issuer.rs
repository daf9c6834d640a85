//! Signs workload identities, and keeps the keys for that in the Keyring.

use std::sync::Arc;
use std::time::Duration;

use orch_api::wire::{IdentityGrant, SigningChange, Write};
use orch_api::{Keyring, Reason, SigningKey, SigningKeys, Span, Status, Time, Uid, V0_2};
use orch_issuer::{Issuance, NewKey, Outcome, Signer, change_keys};
use orch_state::{NO_KEYRING_CONTROLLER, version_obstacle};
use tokio::sync::OwnedMutexGuard;

use crate::keyring::Keys;
use crate::reader::Reader;
use crate::trust::system_random;
use crate::writer::Writer;

/// Each round means that someone else wrote the Keyring in the meantime.
const ROUNDS: usize = 40;
const TIDY_INTERVAL: Duration = Duration::from_secs(10);

pub(crate) struct Issuer {
    pub(crate) reader: Arc<Reader>,
    pub(crate) writer: Arc<Writer>,
    pub(crate) keys: Arc<Keys>,
    pub(crate) region: String,
    /// That of the key which signed last.
    pub(crate) signer: parking_lot::Mutex<Option<Arc<Signer>>>,
    /// A key that is made and not yet stored. Locked during a change, so that a crowd of callers makes one key.
    pub(crate) spare: Arc<tokio::sync::Mutex<Option<NewKey>>>,
}

impl Issuer {
    /// As the cache has them.
    pub(crate) fn signing_keys(&self) -> SigningKeys {
        let keyring = self.reader.state().object::<Keyring>(&Keyring::key());
        keyring.unwrap_or_default().status.signing
    }

    /// The cache must be current, or this could sign with a key that is withdrawn.
    pub(crate) async fn issue(&self, issuance: Issuance) -> Result<IdentityGrant, Status> {
        let lifetime = Span(issuance.lifetime);
        for _ in 0..ROUNDS {
            let now = Time::now();
            // The key's record must say how long its tokens last before one of them is out.
            if let Some(key) = self
                .signing_keys()
                .active(now)
                .filter(|key| key.longest_lifetime >= lifetime)
            {
                let token = self.signer(key)?.sign(&issuance.claims(Uid::random(), now))?;
                return Ok(IdentityGrant { token, lifetime });
            }
            self.prepare_for(lifetime).await?;
        }
        Err(overtaken())
    }

    /// Makes the first key if there is none, and readies the active one for tokens that last this long.
    pub(crate) async fn prepare_for(&self, lifetime: Span) -> Result<(), Status> {
        let prepare = |keys: &mut SigningKeys, now| {
            let active = keys.active(now).map(|key| key.id.clone());
            let Some(key) = keys.keys.iter_mut().find(|key| Some(&key.id) == active.as_ref()) else {
                return Ok(Outcome::NeedsKey {
                    signs_after: Duration::ZERO,
                });
            };
            key.longest_lifetime = key.longest_lifetime.max(lifetime);
            Ok(Outcome::Complete)
        };
        self.edit(prepare).await.map(drop)
    }

    pub(crate) async fn change(&self, change: &SigningChange) -> Result<Keyring, Status> {
        self.edit(|keys, now| change_keys(keys, change, now)).await
    }

    /// Destroys the keys that have retired, and wraps anew those that a restore has kept. Never returns.
    pub(crate) async fn keep_tidy(&self) {
        let retire = |keys: &mut SigningKeys, now| {
            keys.retire(now);
            Ok(Outcome::Complete)
        };
        loop {
            tokio::time::sleep(TIDY_INTERVAL).await;
            let stored = self
                .reader
                .state()
                .object::<Keyring>(&Keyring::key())
                .unwrap_or_default()
                .status;
            let mut tidy = stored.clone();
            tidy.signing.retire(Time::now());
            drop(self.keys.vault().rewrap_signing_keys(&mut tidy));
            if tidy != stored
                && let Err(status) = self.edit(retire).await
            {
                tracing::debug!(%status, "cannot tidy the signing keys; trying again later");
            }
        }
    }

    fn signer(&self, key: &SigningKey) -> Result<Arc<Signer>, Status> {
        let mut last = self.signer.lock();
        match &*last {
            Some(signer) if signer.id() == key.id => Ok(signer.clone()),
            _ => Ok(last.insert(Signer::open(key, &self.keys.vault())?.into()).clone()),
        }
    }

    /// Returns once the cache has the result.
    async fn edit(
        &self,
        change: impl Fn(&mut SigningKeys, Time) -> Result<Outcome, Status>,
    ) -> Result<Keyring, Status> {
        let mut spare = self.spare.clone().lock_owned().await;
        for _ in 0..ROUNDS {
            self.reader.catch_up().await?;
            let stored = self.usable_keyring()?;
            let mut keyring = stored.clone();
            let status = &mut keyring.status;
            let vault = self.keys.vault();
            let now = Time::now();
            // A write whose answer was lost may have stored it.
            spare.take_if(|key| status.signing.get(&key.id()).is_some() || status.signing.is_withdrawn(&key.id()));
            if let Outcome::NeedsKey { signs_after } = change(&mut status.signing, now)? {
                let Some(key) = &*spare else {
                    spare = fill(spare).await?;
                    continue;
                };
                let key = key.wrapped(&vault, &status.wrapping_key, now)?;
                status.signing.keys.push(SigningKey {
                    signs_from: now + signs_after,
                    ..key
                });
            }
            vault.rewrap_signing_keys(status)?;
            if keyring == stored {
                return Ok(keyring);
            }
            match self.writer.as_server().one(Write::update_status(&keyring)).await {
                Err(status) if status.reason == Reason::Conflict => {}
                Err(status) => return Err(status),
                Ok(_) => {
                    *spare = None;
                    return self.reader.catch_up().await.map(|()| keyring);
                }
            }
        }
        Err(overtaken())
    }

    /// Fails if the cluster cannot store a signing key yet.
    pub(crate) fn usable_keyring(&self) -> Result<Keyring, Status> {
        let state = self.reader.state();
        if let Some(obstacle) = version_obstacle(&state, &V0_2) {
            return Err(Status::new(
                Reason::BadRequest,
                format!("a signing key needs {obstacle}"),
            ));
        }
        let keyring = state
            .object::<Keyring>(&Keyring::key())
            .filter(|it| !it.status.wrapping_key.is_empty());
        let message = format!("the cluster has no keyring yet; {NO_KEYRING_CONTROLLER}");
        keyring.ok_or_else(|| Status::new(Reason::NoKey, message))
    }
}

/// The lock goes along, so that callers who hang up cannot set many threads to work.
async fn fill(mut spare: OwnedMutexGuard<Option<NewKey>>) -> Result<OwnedMutexGuard<Option<NewKey>>, Status> {
    let generate = move || {
        let began = std::time::Instant::now();
        let key = NewKey::generate(system_random)?;
        tracing::info!(id = key.id(), took = ?began.elapsed(), "made a key to sign workload identities");
        *spare = Some(key);
        Ok(spare)
    };
    let outcome = tokio::task::spawn_blocking(generate).await;
    outcome.map_err(|error| Status::new(Reason::InternalError, error.to_string()))?
}

fn overtaken() -> Status {
    Status::new(
        Reason::Conflict,
        "other writes to the keyring kept getting there first; try again",
    )
}
