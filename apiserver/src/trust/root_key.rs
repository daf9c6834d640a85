//! The file that is a cluster's identity. It never enters the store.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use orch_api::HeldKeys;
use orch_client::ClientError;
use orch_credentials::hash_of;
use orch_encryption::Key;
use rcgen::{Issuer, KeyPair};
use ring::hmac;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde::Deserialize;
use zeroize::Zeroizing;

use super::authority::{self, Authority, MOST_CROSS_CERTIFICATES};
use super::held::{Held, Numbered};
use super::key_file::{FORMAT, Stored, system_random};

#[derive(Debug, thiserror::Error)]
pub enum RootKeyError {
    #[error("cannot use the root key file {}: {cause}", path.display())]
    File { path: PathBuf, cause: io::Error },
    #[error("{} exists, and may be a cluster's only key; choose another name", .0.display())]
    Exists(PathBuf),
    #[error("{} is not a whole root key file", path.display())]
    Malformed { path: PathBuf },
    #[error("the root key file {} has format {found}, and this release reads up to {FORMAT}; upgrade orch", path.display())]
    NewerFormat { path: PathBuf, found: u32 },
    #[error(
        "the cluster still uses the wrapping key {0}; see `orchctl keyring list` for the servers that lack a newer"
    )]
    StillInUse(String),
    #[error("the cluster has not moved to the file's newest keys: {0}")]
    NotMoved(String),
    #[error("the cluster uses the {0}, which this file lacks; take the current file from a server")]
    Stale(String),
    #[error("the file was changed meanwhile; try again")]
    Changed,
    #[error(transparent)]
    Api(#[from] ClientError),
    #[error("the system has no random numbers")]
    NoRandomness,
    #[error("cannot make a certificate: {0}")]
    Certificate(#[from] rcgen::Error),
    #[error("cannot set up TLS: {0}")]
    Tls(#[from] rustls::Error),
}

#[derive(Deserialize)]
struct FormatOnly {
    format: u32,
}

pub(crate) struct RootKey {
    pub(crate) path: PathBuf,
    pub(crate) wrapping_keys: Vec<Key>,
    pub(crate) authorities: Held<Authority>,
    pub(crate) token_keys: Held<hmac::Key>,
    /// The certificate of the cluster's first CA, which no rotation changes.
    pub(crate) first_authority_der: Vec<u8>,
    stored: Stored,
}

pub(crate) fn new_key() -> Result<Key, RootKeyError> {
    Key::generate(system_random).ok_or(RootKeyError::NoRandomness)
}

/// Both the bytes and the text are wiped when they are dropped.
fn read_secret_text(path: &Path) -> io::Result<Zeroizing<String>> {
    let bytes = Zeroizing::new(std::fs::read(path)?);
    match orch_text::decode(&bytes) {
        Ok(text) => Ok(Zeroizing::new(text.into_owned())),
        Err(not_text) => Err(io::Error::new(io::ErrorKind::InvalidData, format!("it {not_text}"))),
    }
}

fn parse_key(text: &str) -> Option<Key> {
    Key::from_bytes(&STANDARD.decode(text).ok()?)
}

fn parse_certificates<'a>(all: impl IntoIterator<Item = &'a String>) -> Option<Vec<CertificateDer<'static>>> {
    all.into_iter()
        .map(|pem| CertificateDer::from_pem_slice(pem.as_bytes()).ok())
        .collect()
}

fn parse_token_keys(stored: &Stored) -> Option<Held<hmac::Key>> {
    let first = u32::from(stored.retired_token_keys.unwrap_or_default());
    let mut keys = Vec::new();
    for (number, text) in (first..).zip([&stored.token_key].into_iter().chain(&stored.newer_token_keys)) {
        let key = parse_key(text)?;
        keys.push(Arc::new(Numbered {
            number,
            id: key.id(),
            key: hmac::Key::new(hmac::HMAC_SHA256, key.expose()),
        }));
    }
    Held::new(keys)
}

fn parse_authorities(stored: &Stored) -> Option<Held<Authority>> {
    let cross_certificates = parse_certificates(&stored.cross_certificates)?;
    let retired = parse_certificates(&stored.retired_authorities)?;
    let mut earlier: Vec<_> = retired.iter().map(|der| hash_of(der)).collect();
    let newer = stored.newer_authorities.iter().map(|it| (&it.certificate, &it.key));
    let oldest = (&stored.authority_certificate, &stored.authority_key);
    let mut authorities = Vec::new();
    for (pem, key) in [oldest].into_iter().chain(newer) {
        let number = u32::try_from(earlier.len()).ok()?;
        let der = parse_certificates([pem])?.pop()?.to_vec();
        let hash = hash_of(&der);
        let chain = cross_certificates.get(..earlier.len())?.iter().rev();
        let key = Authority {
            pem: pem.clone(),
            der,
            issuer: Issuer::new(authority::parameters(number), KeyPair::from_pem(key).ok()?),
            cross_certificates: chain.take(MOST_CROSS_CERTIFICATES).cloned().collect(),
            earlier: earlier.clone(),
        };
        let id = hash.trim_start_matches("sha256:").chars().take(16).collect();
        authorities.push(Arc::new(Numbered { number, id, key }));
        earlier.push(hash);
    }
    Held::new(authorities).filter(|_| cross_certificates.len() + 1 == earlier.len())
}

impl RootKey {
    /// None if there is no such file.
    pub(crate) fn read(path: &Path) -> Result<Option<Self>, RootKeyError> {
        match Self::open(path) {
            Err(RootKeyError::File { cause, .. }) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
            outcome => outcome.map(Some),
        }
    }

    pub(crate) fn open(path: &Path) -> Result<Self, RootKeyError> {
        let text = read_secret_text(path).map_err(|cause| RootKeyError::File {
            path: path.into(),
            cause,
        })?;
        if let Ok(FormatOnly { format: found }) = serde_json::from_str(&text)
            && found > FORMAT
        {
            return Err(RootKeyError::NewerFormat {
                path: path.into(),
                found,
            });
        }
        Self::parse(path, &text).ok_or_else(|| RootKeyError::Malformed { path: path.into() })
    }

    fn parse(path: &Path, text: &str) -> Option<Self> {
        let stored: Stored = serde_json::from_str(text).ok()?;
        let wrapping_keys: Option<Vec<_>> = stored.wrapping_keys.iter().map(|key| parse_key(key)).collect();
        let first = stored.retired_authorities.first();
        let first = first.unwrap_or(&stored.authority_certificate);
        Some(Self {
            path: path.into(),
            wrapping_keys: wrapping_keys.filter(|keys| !keys.is_empty())?,
            authorities: parse_authorities(&stored)?,
            token_keys: parse_token_keys(&stored)?,
            first_authority_der: parse_certificates([first])?.pop()?.to_vec(),
            stored,
        })
    }

    /// Never overwrites: of servers that race to make one file, all end up with the winner's key.
    pub(crate) fn generate(path: &Path) -> Result<Self, RootKeyError> {
        match Stored::new(&new_key()?, &new_key()?)?.create_exclusively(path) {
            Err(cause) if cause.kind() != io::ErrorKind::AlreadyExists => Err(RootKeyError::File {
                path: path.into(),
                cause,
            }),
            _ => Self::open(path),
        }
    }

    /// Replaces the file atomically, with all else unchanged, its owner included.
    pub(crate) fn edit<T>(
        mut self,
        edit: impl FnOnce(&mut Stored) -> Result<T, RootKeyError>,
    ) -> Result<T, RootKeyError> {
        let outcome = edit(&mut self.stored)?;
        let replaced = self.path.canonicalize().and_then(|real| self.stored.replace(&real));
        replaced.map_err(|cause| RootKeyError::File { path: self.path, cause })?;
        Ok(outcome)
    }

    /// What the store pins.
    pub(crate) fn fingerprint(&self) -> String {
        hash_of(&self.first_authority_der)
    }

    pub(crate) fn held_keys(&self) -> HeldKeys {
        HeldKeys {
            token_keys: self.token_keys.ids(),
            authorities: self.authorities.ids(),
        }
    }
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

        std::fs::write(&path, r#"{"format": 3}"#).unwrap();
        assert!(matches!(
            RootKey::read(&path),
            Err(RootKeyError::NewerFormat { found: 3, .. })
        ));
        std::fs::write(&path, r#"{"format": 1, "#).unwrap();
        assert!(matches!(RootKey::read(&path), Err(RootKeyError::Malformed { .. })));
    }

    #[test]
    fn a_key_that_an_editor_has_saved_is_still_read() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("root.key");
        let fingerprint = RootKey::generate(&path).unwrap().fingerprint();
        let marked = format!("\u{feff}{}", std::fs::read_to_string(&path).unwrap());
        for bytes in [
            marked.as_bytes().to_vec(),
            marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        ] {
            std::fs::write(&path, bytes).unwrap();
            assert_eq!(RootKey::read(&path).unwrap().unwrap().fingerprint(), fingerprint);
            RootKey::open(&path).unwrap().edit(|_| Ok(())).unwrap();
        }
    }

    #[test]
    fn the_identity_outlasts_rotations_and_a_retired_key_leaves_the_file() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("root.key");
        let first = RootKey::generate(&path).unwrap();
        let open = || RootKey::open(&path).unwrap();
        let json = || serde_json::from_slice::<serde_json::Value>(&std::fs::read(&path).unwrap()).unwrap();
        let original = json();
        for round in 1..=2 {
            let newest = open().authorities.newest().clone();
            let rotate = |stored: &mut Stored| {
                stored.add_token_key(&new_key()?);
                Ok(stored.add_authority(&newest)?)
            };
            open().edit(rotate).unwrap();
            // All that the first release reads is as it was.
            for (field, value) in original.as_object().unwrap() {
                assert_eq!(json()[field], *value, "{field}");
            }
            assert_eq!(open().authorities.newest().number, round);
        }
        let before = open().held_keys();
        open().edit(|stored| Ok(stored.retire_older_keys())).unwrap();
        let after = open().held_keys();
        assert_eq!(after.token_keys, before.token_keys[2..]);
        assert_eq!(after.authorities, before.authorities[2..]);
        assert_eq!(open().fingerprint(), first.fingerprint());
        for field in ["tokenKey", "authorityKey"] {
            assert!(!json().to_string().contains(&original[field].to_string()), "{field}");
        }
    }
}
