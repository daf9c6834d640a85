//! The file that is a cluster's identity. It never enters the store.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use orch_encryption::Key;
use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair, KeyUsagePurpose};
use ring::rand::{SecureRandom, SystemRandom};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

use super::tokens::Tokens;

const FORMAT: u32 = 1;
/// Browsers take it, unlike Ed25519, and it signs and verifies many times faster than P-384.
pub(super) const KEY_ALGORITHM: &rcgen::SignatureAlgorithm = &rcgen::PKCS_ECDSA_P256_SHA256;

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
    #[error("the system has no random numbers")]
    NoRandomness,
    #[error("cannot make a certificate: {0}")]
    Certificate(#[from] rcgen::Error),
    #[error("cannot set up TLS: {0}")]
    Tls(#[from] rustls::Error),
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Stored {
    format: u32,
    authority_certificate: String,
    authority_key: String,
    token_key: String,
    /// Newest first.
    wrapping_keys: Vec<String>,
}

#[derive(Deserialize)]
struct FormatOnly {
    format: u32,
}

pub(crate) struct RootKey {
    pub(crate) path: PathBuf,
    pub(crate) wrapping_keys: Vec<Key>,
    pub(crate) authority_pem: String,
    pub(crate) authority_der: Vec<u8>,
    pub(crate) tokens: Tokens,
    authority_key: KeyPair,
}

pub(crate) fn system_random(bytes: &mut [u8]) -> bool {
    SystemRandom::new().fill(bytes).is_ok()
}

/// Both the bytes and the text are wiped when they are dropped.
fn read_secret_text(path: &Path) -> io::Result<Zeroizing<String>> {
    let bytes = Zeroizing::new(std::fs::read(path)?);
    match orch_text::decode(&bytes) {
        Ok(text) => Ok(Zeroizing::new(text.into_owned())),
        Err(not_text) => Err(io::Error::new(io::ErrorKind::InvalidData, format!("it {not_text}"))),
    }
}

fn authority_parameters() -> CertificateParams {
    let mut parameters = CertificateParams::default();
    parameters
        .distinguished_name
        .push(DnType::CommonName, "orch cluster authority");
    parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    parameters.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
    parameters
}

impl RootKey {
    /// None if there is no such file.
    pub(crate) fn read(path: &Path) -> Result<Option<Self>, RootKeyError> {
        let text = match read_secret_text(path) {
            Ok(text) => text,
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            Err(cause) => {
                return Err(RootKeyError::File {
                    path: path.into(),
                    cause,
                });
            }
        };
        if let Ok(FormatOnly { format: found }) = serde_json::from_str(&text)
            && found > FORMAT
        {
            return Err(RootKeyError::NewerFormat {
                path: path.into(),
                found,
            });
        }
        Self::parse(path, &text)
            .map(Some)
            .ok_or_else(|| RootKeyError::Malformed { path: path.into() })
    }

    fn parse(path: &Path, text: &str) -> Option<Self> {
        let stored: Stored = serde_json::from_str(text).ok()?;
        let wrapping_keys: Option<Vec<_>> = stored
            .wrapping_keys
            .iter()
            .map(|key| Key::from_bytes(&STANDARD.decode(key).ok()?))
            .collect();
        Some(Self {
            path: path.into(),
            wrapping_keys: wrapping_keys.filter(|keys| !keys.is_empty())?,
            authority_der: CertificateDer::from_pem_slice(stored.authority_certificate.as_bytes())
                .ok()?
                .to_vec(),
            authority_key: KeyPair::from_pem(&stored.authority_key).ok()?,
            tokens: Tokens::new(&STANDARD.decode(stored.token_key).ok()?.try_into().ok()?),
            authority_pem: stored.authority_certificate,
        })
    }

    /// Never overwrites: of servers that race to make one file, all end up with the winner's key.
    pub(crate) fn generate(path: &Path) -> Result<Self, RootKeyError> {
        let key = KeyPair::generate_for(KEY_ALGORITHM)?;
        let new_key = || {
            Key::generate(system_random)
                .map(|key| STANDARD.encode(key.expose()))
                .ok_or(RootKeyError::NoRandomness)
        };
        let stored = Stored {
            format: FORMAT,
            authority_certificate: authority_parameters().self_signed(&key)?.pem(),
            authority_key: key.serialize_pem(),
            token_key: new_key()?,
            wrapping_keys: vec![new_key()?],
        };
        match create_exclusively(path, &stored) {
            Err(cause) if cause.kind() != io::ErrorKind::AlreadyExists => Err(RootKeyError::File {
                path: path.into(),
                cause,
            }),
            _ => Self::read(path)?.ok_or_else(|| RootKeyError::Malformed { path: path.into() }),
        }
    }

    /// Replaces the file atomically, with all else unchanged, its owner included.
    pub(crate) fn edit_wrapping_keys<T>(
        path: &Path,
        edit: impl FnOnce(&mut Vec<Key>) -> Result<T, RootKeyError>,
    ) -> Result<T, RootKeyError> {
        let unusable = |cause| RootKeyError::File {
            path: path.into(),
            cause,
        };
        let real_path = path.canonicalize().map_err(unusable)?;
        let text = read_secret_text(path).map_err(unusable)?;
        let stored = serde_json::from_str::<Stored>(&text).ok();
        let (mut root_key, mut stored) = Self::read(path)?
            .zip(stored)
            .ok_or_else(|| RootKeyError::Malformed { path: path.into() })?;
        let outcome = edit(&mut root_key.wrapping_keys)?;
        stored.wrapping_keys = root_key
            .wrapping_keys
            .iter()
            .map(|key| STANDARD.encode(key.expose()))
            .collect();
        replace(&real_path, &stored).map_err(unusable)?;
        Ok(outcome)
    }

    /// What the store pins.
    pub(crate) fn fingerprint(&self) -> String {
        super::tokens::digest(&self.authority_der)
    }

    /// Signs serving certificates.
    pub(crate) fn issuer(&self) -> Result<Issuer<'static, KeyPair>, RootKeyError> {
        Ok(Issuer::new(
            authority_parameters(),
            KeyPair::try_from(self.authority_key.serialized_der())?,
        ))
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent()
        .filter(|folder| !folder.as_os_str().is_empty())
        .unwrap_or(Path::new("."))
}

fn draft(path: &Path, stored: &Stored) -> io::Result<tempfile::NamedTempFile> {
    let mut draft = tempfile::NamedTempFile::new_in(folder_of(path))?;
    serde_json::to_writer_pretty(&mut draft, stored)?;
    draft.write_all(b"\n")?;
    draft.as_file().sync_all()?;
    Ok(draft)
}

fn create_exclusively(path: &Path, stored: &Stored) -> io::Result<()> {
    draft(path, stored)?.persist_noclobber(path)?;
    File::open(folder_of(path))?.sync_all()
}

fn replace(path: &Path, stored: &Stored) -> io::Result<()> {
    let draft = draft(path, stored)?;
    let old = std::fs::metadata(path)?;
    fchown(draft.as_file(), Some(old.uid()), Some(old.gid()))?;
    draft.as_file().set_permissions(old.permissions())?;
    draft.persist(path)?;
    File::open(folder_of(path))?.sync_all()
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
        assert!(matches!(
            RootKey::read(&path),
            Err(RootKeyError::NewerFormat { found: 2, .. })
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
            RootKey::edit_wrapping_keys(&path, |_| Ok(())).unwrap();
        }
    }

    #[test]
    fn the_format_is_compatible_with_every_release() {
        orch_schemas::Format::default()
            .with::<Stored>("file")
            .assert_compatible("root-key");
    }
}
