//! The certificates in use. One stays until a usable one replaces it, or no route names its Secret.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use orch_api::wire::ingress::{KeyPair, Record, Subject, Validity};
use orch_api::{Certificate, ObjectKey, Time};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::server::ParsedCertificate;
use rustls::sign::CertifiedKey;
use x509_parser::time::ASN1Time;

use super::Records;

#[derive(Default)]
pub(crate) struct Keyring {
    secrets: BTreeMap<ObjectKey, Held>,
}

#[derive(Default)]
struct Held {
    hosts: BTreeSet<String>,
    /// What the Secret last held.
    offered: Option<KeyPair>,
    problem: Option<Unusable>,
    usable: Option<Usable>,
}

struct Usable {
    pair: KeyPair,
    certificate: Arc<CertifiedKey>,
    not_before: Time,
    not_after: Time,
}

#[derive(Debug, thiserror::Error)]
enum Unusable {
    #[error("tls.crt holds no certificate as PEM")]
    NoCertificate,
    #[error("tls.key holds no private key as PEM, or one with a passphrase")]
    NoKey,
    #[error("tls.key is not the key of the first certificate in tls.crt")]
    Mismatch,
    #[error("its key pair cannot be used: {0}")]
    Unsupported(rustls::Error),
    #[error("its certificate expired at {0}")]
    Expired(Time),
}

impl Keyring {
    pub(crate) fn update(&mut self, records: &Records, now: Time) {
        let mut before = std::mem::take(&mut self.secrets);
        for (secret, hosts) in wanted(records) {
            let mut held = before.remove(&secret).unwrap_or_default();
            held.hosts = hosts;
            if let Some(Record::KeyPair(pair)) = records.get(&Subject::Secret(secret.clone()))
                && held.offered.as_ref() != Some(pair)
            {
                held.offered = Some(pair.clone());
                held.problem = held.replace(pair, now).err();
                if let Some(problem) = &held.problem {
                    tracing::warn!(%secret, %problem, "cannot use a certificate");
                }
            }
            self.secrets.insert(secret, held);
        }
    }

    /// Jobs that share a host may name different Secrets, and one's mistake must not fail the other's clients.
    pub(super) fn best_for(&self, host: &str, secrets: &BTreeSet<ObjectKey>) -> Option<Arc<CertifiedKey>> {
        let held = (secrets.iter()).filter_map(|secret| Some((secret, self.secrets.get(secret)?.usable.as_ref()?)));
        let rank = |(secret, it): &(&ObjectKey, &Usable)| {
            (
                it.covers(host),
                secret.namespace == Certificate::NAMESPACE,
                it.not_after,
            )
        };
        let (_, best) = held.max_by(|one, other| rank(one).cmp(&rank(other)))?;
        Some(best.certificate.clone())
    }

    pub(crate) fn pairs(&self) -> impl Iterator<Item = (&ObjectKey, &KeyPair)> {
        (self.secrets.iter()).filter_map(|(secret, held)| Some((secret, &held.usable.as_ref()?.pair)))
    }

    /// Of the Secrets that exist, or did.
    pub(crate) fn validities(&self) -> impl Iterator<Item = (ObjectKey, Validity)> {
        let seen = self.secrets.iter().filter(|(_, held)| held.offered.is_some());
        seen.map(|(secret, held)| {
            let usable = held.usable.as_ref();
            let uncovered = held
                .hosts
                .iter()
                .filter(|host| usable.is_some_and(|it| !it.covers(host)));
            let validity = Validity {
                not_before: usable.map(|it| it.not_before),
                not_after: usable.map(|it| it.not_after),
                uncovered: uncovered.cloned().collect(),
                problem: held.problem.as_ref().map(ToString::to_string).unwrap_or_default(),
            };
            (secret.clone(), validity)
        })
    }
}

/// The Secrets that routes name, with their hosts.
fn wanted(records: &Records) -> BTreeMap<ObjectKey, BTreeSet<String>> {
    let mut wanted = BTreeMap::<_, BTreeSet<_>>::new();
    for found in records {
        let (Subject::Job(key), Record::Job(job)) = found else {
            continue;
        };
        for route in job.routes.iter().map(|declared| &declared.route) {
            if let Some(secret) = route.secret(&key.namespace) {
                wanted.entry(secret).or_default().insert(route.host.clone());
            }
        }
    }
    wanted
}

impl Held {
    fn replace(&mut self, pair: &KeyPair, now: Time) -> Result<(), Unusable> {
        let new = Usable::read(pair)?;
        if new.not_after <= now && self.usable.as_ref().is_some_and(|old| old.not_after > now) {
            return Err(Unusable::Expired(new.not_after));
        }
        self.usable = Some(new);
        Ok(())
    }
}

impl Usable {
    fn read(pair: &KeyPair) -> Result<Self, Unusable> {
        let chain = orch_text::decode(&pair.chain.0).map_err(|_| Unusable::NoCertificate)?;
        let chain: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(chain.as_bytes()).collect();
        let chain = chain.map_err(|_| Unusable::NoCertificate)?;
        let leaf = chain
            .first()
            .and_then(|it| x509_parser::parse_x509_certificate(it).ok());
        let life = leaf.ok_or(Unusable::NoCertificate)?.1.validity().clone();
        let key = orch_text::decode(&pair.key.0).map_err(|_| Unusable::NoKey)?;
        let key = PrivateKeyDer::from_pem_slice(key.as_bytes()).map_err(|_| Unusable::NoKey)?;
        let certificate = match CertifiedKey::from_der(chain, key, &orch_credentials::cryptography()) {
            Ok(certificate) => Arc::new(certificate),
            Err(rustls::Error::InconsistentKeys(_)) => return Err(Unusable::Mismatch),
            Err(error) => return Err(Unusable::Unsupported(error)),
        };
        let time = |time: ASN1Time| Time::default() + Duration::from_secs(time.timestamp().max(0).unsigned_abs());
        Ok(Self {
            pair: pair.clone(),
            certificate,
            not_before: time(life.not_before),
            not_after: time(life.not_after),
        })
    }

    fn covers(&self, host: &str) -> bool {
        let name = ServerName::try_from(host.replace('*', "any-name"));
        let leaf = self.certificate.end_entity_cert().and_then(ParsedCertificate::try_from);
        (name.ok().zip(leaf.ok())).is_some_and(|(name, leaf)| rustls::client::verify_server_name(&leaf, &name).is_ok())
    }
}
