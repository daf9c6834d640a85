//! The certificates that the server shows: its own, which it renews, and perhaps one that the operator brought.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use orch_api::Time;
use parking_lot::Mutex;
use rcgen::{CertificateParams, DnType, ExtendedKeyUsagePurpose, KeyPair};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, PrivatePkcs8KeyDer};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;

use super::authority::{Authorities, Authority};
use super::key_file::KEY_ALGORITHM;
use super::root_key::RootKeyError;

const DAY: Duration = Duration::from_secs(86_400);
const LIFETIME: Duration = DAY.saturating_mul(90);
const RENEWAL_AGE: Duration = DAY.saturating_mul(30);
/// For clients whose clocks are behind.
const BACKDATING: Duration = DAY.saturating_mul(30);
const RELOAD_INTERVAL: Duration = Duration::from_secs(2);

#[derive(Debug, thiserror::Error)]
#[error("cannot use {} for TLS: {cause}", path.display())]
pub struct CertificateFileError {
    path: PathBuf,
    cause: String,
}

#[derive(Clone)]
pub(crate) struct CertificateFiles {
    pub(crate) chain: PathBuf,
    pub(crate) key: PathBuf,
}

impl CertificateFiles {
    pub(crate) fn read(&self) -> Result<Arc<CertifiedKey>, CertificateFileError> {
        let bad = |path: &Path, cause: &dyn fmt::Display| CertificateFileError {
            path: path.into(),
            cause: cause.to_string(),
        };
        let chain = CertificateDer::pem_file_iter(&self.chain).and_then(Iterator::collect::<Result<Vec<_>, _>>);
        let chain = chain.map_err(|error| bad(&self.chain, &error))?;
        if chain.is_empty() {
            return Err(bad(&self.chain, &"it holds no certificate in PEM"));
        }
        let key = PrivateKeyDer::from_pem_file(&self.key).map_err(|error| bad(&self.key, &error))?;
        let pair = CertifiedKey::from_der(chain, key, &orch_credentials::cryptography());
        pair.map(Arc::new).map_err(|error| bad(&self.key, &error))
    }
}

/// Its key lives only in memory.
struct OwnCertificate {
    issued_at: Time,
    /// The number of the CA that signed it.
    authority: u32,
    pair: Arc<CertifiedKey>,
}

pub(crate) struct Serving {
    authorities: Arc<Authorities>,
    names: Vec<String>,
    own: Mutex<OwnCertificate>,
    custom: Mutex<Option<Arc<CertifiedKey>>>,
}

impl Serving {
    pub(crate) fn new(
        authorities: Arc<Authorities>,
        names: Vec<String>,
        custom: Option<Arc<CertifiedKey>>,
    ) -> Result<Arc<Self>, RootKeyError> {
        let authority = authorities.active();
        let own = OwnCertificate {
            issued_at: Time::now(),
            authority: authority.number,
            pair: issue(&authority.key, &names, Time::now())?,
        };
        Ok(Arc::new(Self {
            authorities,
            names,
            own: own.into(),
            custom: custom.into(),
        }))
    }

    pub(crate) fn config(self: Arc<Self>) -> Result<Arc<rustls::ServerConfig>, RootKeyError> {
        let mut cryptography = Arc::unwrap_or_clone(orch_credentials::cryptography());
        // rustls would prefer it, but it makes a handshake several times dearer, and all agents may dial at once.
        cryptography
            .kx_groups
            .retain(|group| group.name() != rustls::NamedGroup::secp384r1);
        let builder = rustls::ServerConfig::builder_with_provider(cryptography.into());
        let mut config = builder
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_cert_resolver(self);
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        Ok(Arc::new(config))
    }

    /// Renewed at the handshake that finds it old, so neither a long sleep nor a step of the clock leaves it stale.
    fn own(&self, now: Time) -> Arc<CertifiedKey> {
        let mut own = self.own.lock();
        let authority = self.authorities.active();
        let is_old = now.since(own.issued_at) >= RENEWAL_AGE || own.issued_at.since(now) >= DAY;
        if is_old || own.authority != authority.number {
            match issue(&authority.key, &self.names, now) {
                Ok(pair) => {
                    *own = OwnCertificate {
                        issued_at: now,
                        authority: authority.number,
                        pair,
                    }
                }
                Err(error) => tracing::error!(%error, "cannot renew the serving certificate"),
            }
        }
        own.pair.clone()
    }

    /// Takes up the operator's files whenever they hold a usable pair. Runs for ever.
    pub(crate) async fn reload(&self, files: CertificateFiles) {
        let mut is_failing = false;
        loop {
            tokio::time::sleep(RELOAD_INTERVAL).await;
            let files = files.clone();
            let Ok(read) = tokio::task::spawn_blocking(move || files.read()).await else {
                continue;
            };
            match &read {
                Ok(pair) => *self.custom.lock() = Some(pair.clone()),
                Err(error) if !is_failing => tracing::warn!(%error, "keeping the last certificate"),
                Err(_) => {}
            }
            is_failing = read.is_err();
        }
    }
}

fn issue(authority: &Authority, names: &[String], now: Time) -> Result<Arc<CertifiedKey>, RootKeyError> {
    let mut parameters = CertificateParams::new(names)?;
    parameters
        .distinguished_name
        .push(DnType::CommonName, "orch API server");
    parameters.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    parameters.use_authority_key_identifier_extension = true;
    let now = rcgen::date_time_ymd(1970, 1, 1) + now.whole_seconds().since(Time::default());
    parameters.not_before = now - BACKDATING;
    parameters.not_after = now + LIFETIME;
    let key = KeyPair::generate_for(KEY_ALGORITHM)?;
    let mut chain = vec![parameters.signed_by(&key, &authority.issuer)?.der().clone()];
    chain.extend_from_slice(&authority.cross_certificates);
    let key = PrivatePkcs8KeyDer::from(key.serialize_der()).into();
    Ok(Arc::new(CertifiedKey::from_der(
        chain,
        key,
        &orch_credentials::cryptography(),
    )?))
}

impl ResolvesServerCert for Serving {
    /// Agents, servers and the kubeconfigs that a server writes trust only the cluster's CA, so the names by which
    /// they know the server always get its own certificate.
    fn resolve(&self, hello: ClientHello) -> Option<Arc<CertifiedKey>> {
        let is_own = hello
            .server_name()
            .is_none_or(|asked| self.names.iter().any(|it| it.eq_ignore_ascii_case(asked)));
        let custom = if is_own { None } else { self.custom.lock().clone() };
        Some(custom.unwrap_or_else(|| self.own(Time::now())))
    }
}

impl fmt::Debug for Serving {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "certificates for {:?}", self.names)
    }
}

#[cfg(test)]
mod tests {
    use rustls::client::WebPkiServerVerifier;
    use rustls::client::danger::ServerCertVerifier;
    use rustls::pki_types::UnixTime;
    use tokio::io::duplex;

    use super::*;
    use crate::trust::RootKey;

    fn serving(root_key: &RootKey, active: u32) -> Arc<Serving> {
        let mut status = orch_api::CredentialsStatus::default();
        status.authority.active = active;
        let authorities = Authorities::new(root_key.authorities.clone(), tokio::sync::watch::channel(status).1);
        Serving::new(Arc::new(authorities), vec!["orch.test".into()], None).unwrap()
    }

    #[test]
    fn a_client_may_pin_the_ca_in_use_or_one_of_the_six_before_it() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("root.key");
        let mut root_key = RootKey::generate(&path).unwrap();
        for _ in 0..8 {
            let newest = root_key.authorities.newest().clone();
            root_key.edit(|stored| Ok(stored.add_authority(&newest)?)).unwrap();
            root_key = RootKey::open(&path).unwrap();
        }
        let chain = serving(&root_key, 7).own(Time::now()).cert.clone();
        for pinned in root_key.authorities.iter() {
            let mut roots = rustls::RootCertStore::empty();
            roots.add(pinned.key.der.clone().into()).unwrap();
            let verifier = WebPkiServerVerifier::builder_with_provider(roots.into(), orch_credentials::cryptography());
            let name = "orch.test".try_into().unwrap();
            let verifier = verifier.build().unwrap();
            let verdict = verifier.verify_server_cert(&chain[0], &chain[1..], &name, &[], UnixTime::now());
            assert_eq!(verdict.is_ok(), (1..=7).contains(&pinned.number), "{}", pinned.number);
        }
    }

    #[tokio::test]
    async fn a_handshake_takes_one_round_and_the_cheapest_key_exchange() {
        let folder = tempfile::tempdir().unwrap();
        let root_key = RootKey::generate(&folder.path().join("root.key")).unwrap();
        let mut roots = rustls::RootCertStore::empty();
        roots.add(root_key.first_authority_der.clone().into()).unwrap();
        let client = rustls::ClientConfig::builder_with_provider(orch_credentials::cryptography());
        let client = client
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_root_certificates(roots);
        let client = tokio_rustls::TlsConnector::from(Arc::new(client.with_no_client_auth()));
        let serving = serving(&root_key, 0);
        let server = tokio_rustls::TlsAcceptor::from(serving.config().unwrap());
        let (near, far) = duplex(1 << 16);
        let (stream, _far) = tokio::try_join!(
            client.connect("orch.test".try_into().unwrap(), near),
            server.accept(far)
        )
        .unwrap();
        let session = stream.get_ref().1;
        assert_eq!(session.handshake_kind(), Some(rustls::HandshakeKind::Full));
        assert_eq!(
            session.negotiated_key_exchange_group().unwrap().name(),
            rustls::NamedGroup::X25519
        );
    }

    #[test]
    fn the_certificate_expires_but_is_renewed_in_good_time() {
        let folder = tempfile::tempdir().unwrap();
        let root_key = RootKey::generate(&folder.path().join("root.key")).unwrap();
        let mut roots = rustls::RootCertStore::empty();
        roots.add(root_key.first_authority_der.clone().into()).unwrap();
        let verifier = WebPkiServerVerifier::builder_with_provider(roots.into(), orch_credentials::cryptography());
        let verifier = verifier.build().unwrap();
        let is_valid = |pair: &CertifiedKey, at: Time| {
            let at = UnixTime::since_unix_epoch(at.since(Time::default()));
            verifier
                .verify_server_cert(&pair.cert[0], &[], &"orch.test".try_into().unwrap(), &[], at)
                .is_ok()
        };
        let serving = serving(&root_key, 0);
        let start = Time::now();
        let first = serving.own(Time::now());
        assert!(Arc::ptr_eq(&first, &serving.own(start + DAY)));
        assert!(!is_valid(&first, start + DAY * 91));
        for day in [0, 29, 31, 89, 91, 1000, 0] {
            assert!(
                is_valid(&serving.own(start + DAY * day), start + DAY * day),
                "on day {day}"
            );
        }
    }
}
