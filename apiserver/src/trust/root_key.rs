//! The file that is a cluster's identity. It never enters the store.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair, KeyUsagePurpose,
};
use ring::rand::{SecureRandom, SystemRandom};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer};
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};

use super::Tokens;

const FORMAT: u32 = 1;

#[derive(Debug, thiserror::Error)]
pub enum RootKeyError {
    #[error("cannot use the root key file {}: {cause}", path.display())]
    File { path: PathBuf, cause: io::Error },
    #[error("{} is not a whole root key file", path.display())]
    Malformed { path: PathBuf },
    #[error("the root key file {} has format {found}, and this release reads up to {FORMAT}; upgrade orch", path.display())]
    NewerFormat { path: PathBuf, found: u32 },
    #[error("cannot make a certificate: {0}")]
    Certificate(#[from] rcgen::Error),
    #[error("cannot set up TLS: {0}")]
    Tls(#[from] rustls::Error),
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Stored {
    format: u32,
    authority_certificate: String,
    authority_key: String,
    token_key: String,
}

#[derive(Deserialize)]
struct FormatOnly {
    format: u32,
}

pub(crate) struct RootKey {
    pub(crate) authority_pem: String,
    pub(crate) authority_der: Vec<u8>,
    pub(crate) tokens: Tokens,
    authority_key: KeyPair,
}

fn authority_parameters() -> CertificateParams {
    let mut parameters = CertificateParams::default();
    parameters.distinguished_name.push(DnType::CommonName, "orch cluster authority");
    parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    parameters.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
    parameters
}

impl RootKey {
    /// None if there is no such file.
    pub(crate) fn read(path: &Path) -> Result<Option<Self>, RootKeyError> {
        let text = match std::fs::read_to_string(path) {
            Ok(text) => SecretString::from(text),
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            Err(cause) => return Err(RootKeyError::File { path: path.into(), cause }),
        };
        let text = text.expose_secret().trim_start_matches('\u{feff}');
        if let Ok(FormatOnly { format: found }) = serde_json::from_str(text)
            && found > FORMAT
        {
            return Err(RootKeyError::NewerFormat { path: path.into(), found });
        }
        Self::parse(text).map(Some).ok_or_else(|| RootKeyError::Malformed { path: path.into() })
    }

    fn parse(text: &str) -> Option<Self> {
        let stored: Stored = serde_json::from_str(text).ok()?;
        Some(Self {
            authority_der: CertificateDer::from_pem_slice(stored.authority_certificate.as_bytes()).ok()?.to_vec(),
            authority_key: KeyPair::from_pem(&stored.authority_key).ok()?,
            tokens: Tokens::new(&STANDARD.decode(stored.token_key).ok()?.try_into().ok()?),
            authority_pem: stored.authority_certificate,
        })
    }

    /// Never overwrites: of servers that race to make one file, all end up with the winner's key.
    pub(crate) fn generate(path: &Path) -> Result<Self, RootKeyError> {
        let key = KeyPair::generate()?;
        let mut token_key = [0; 32];
        SystemRandom::new().fill(&mut token_key).map_err(|_| rcgen::Error::RingUnspecified)?;
        let stored = Stored {
            format: FORMAT,
            authority_certificate: authority_parameters().self_signed(&key)?.pem(),
            authority_key: key.serialize_pem(),
            token_key: STANDARD.encode(token_key),
        };
        match create_exclusively(path, &stored) {
            Err(cause) if cause.kind() != io::ErrorKind::AlreadyExists => {
                Err(RootKeyError::File { path: path.into(), cause })
            }
            _ => Self::read(path)?.ok_or_else(|| RootKeyError::Malformed { path: path.into() }),
        }
    }

    /// What the store pins.
    pub(crate) fn fingerprint(&self) -> String {
        super::tokens::digest(&self.authority_der)
    }

    /// With a fresh key that lives only in memory. It does not expire, since nothing outlives the process that has it.
    pub(crate) fn serving_config(&self, names: Vec<String>) -> Result<Arc<rustls::ServerConfig>, RootKeyError> {
        let mut parameters = CertificateParams::new(names)?;
        parameters.distinguished_name.push(DnType::CommonName, "orch API server");
        parameters.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        parameters.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate()?;
        let certificate = parameters.signed_by(&key, &Issuer::new(authority_parameters(), &self.authority_key))?;
        let mut config = rustls::ServerConfig::builder_with_provider(orch_client::cryptography())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(vec![certificate.der().clone()], PrivatePkcs8KeyDer::from(key.serialize_der()).into())?;
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        Ok(Arc::new(config))
    }
}

fn create_exclusively(path: &Path, stored: &Stored) -> io::Result<()> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    serde_json::to_writer_pretty(&mut draft, stored)?;
    draft.write_all(b"\n")?;
    draft.as_file().sync_all()?;
    draft.persist_noclobber(path)?;
    File::open(folder)?.sync_all()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_never_overwritten_and_a_bad_one_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("root.key");
        let first = RootKey::generate(&path).unwrap();
        assert_eq!(RootKey::generate(&path).unwrap().fingerprint(), first.fingerprint());

        std::fs::write(&path, r#"{"format": 2}"#).unwrap();
        assert!(matches!(RootKey::read(&path), Err(RootKeyError::NewerFormat { found: 2, .. })));
        std::fs::write(&path, r#"{"format": 1, "#).unwrap();
        assert!(matches!(RootKey::read(&path), Err(RootKeyError::Malformed { .. })));
    }
}
