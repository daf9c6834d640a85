//! The root key file as it is stored, and the changes that are made to it.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use orch_api::{KeyNumbers, V0_2};
use orch_encryption::Key;
use rcgen::KeyPair;
use ring::rand::{SecureRandom, SystemRandom};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::authority::{self, Authority};
use super::held::Numbered;

/// A file gets it only when it retires a token key or a CA. Until then the first release can use its oldest keys.
pub(super) const FORMAT: u32 = 2;
const FIRST_FORMAT: u32 = 1;
/// Browsers take it, unlike Ed25519, and it signs and verifies many times faster than P-384.
pub(super) const KEY_ALGORITHM: &rcgen::SignatureAlgorithm = &rcgen::PKCS_ECDSA_P256_SHA256;

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Stored {
    format: u32,
    /// With the next two, the oldest that are not retired.
    pub(super) authority_certificate: String,
    pub(super) authority_key: String,
    pub(super) token_key: String,
    /// Newest first.
    pub(super) wrapping_keys: Vec<String>,
    /// Oldest first, as are all that follow.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-since" = V0_2))]
    pub(super) newer_authorities: Vec<StoredAuthority>,
    /// Their certificates. The first is the cluster's identity.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-since" = V0_2))]
    pub(super) retired_authorities: Vec<String>,
    /// Each CA but the first, as signed by the one before it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-since" = V0_2))]
    pub(super) cross_certificates: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-since" = V0_2))]
    pub(super) newer_token_keys: Vec<String>,
    /// How many.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(extend("x-since" = V0_2))]
    pub(super) retired_token_keys: Option<u16>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub(super) struct StoredAuthority {
    pub(super) certificate: String,
    pub(super) key: String,
}

pub(crate) fn system_random(bytes: &mut [u8]) -> bool {
    SystemRandom::new().fill(bytes).is_ok()
}

impl Stored {
    pub(super) fn new(token_key: &Key, wrapping_key: &Key) -> Result<Self, rcgen::Error> {
        let key = KeyPair::generate_for(KEY_ALGORITHM)?;
        Ok(Self {
            format: FIRST_FORMAT,
            authority_certificate: authority::parameters(0).self_signed(&key)?.pem(),
            authority_key: key.serialize_pem(),
            token_key: STANDARD.encode(token_key.expose()),
            wrapping_keys: vec![STANDARD.encode(wrapping_key.expose())],
            newer_authorities: Vec::new(),
            retired_authorities: Vec::new(),
            cross_certificates: Vec::new(),
            newer_token_keys: Vec::new(),
            retired_token_keys: None,
        })
    }

    pub(crate) fn add_wrapping_key(&mut self, key: &Key) {
        self.wrapping_keys.insert(0, STANDARD.encode(key.expose()));
    }

    pub(crate) fn add_token_key(&mut self, key: &Key) {
        self.newer_token_keys.push(STANDARD.encode(key.expose()));
    }

    /// `newest` is the file's.
    pub(crate) fn add_authority(&mut self, newest: &Numbered<Authority>) -> Result<(), rcgen::Error> {
        let key = KeyPair::generate_for(KEY_ALGORITHM)?;
        let parameters = authority::parameters(newest.number + 1);
        let cross_certificate = parameters.signed_by(&key, &newest.key.issuer)?;
        self.newer_authorities.push(StoredAuthority {
            certificate: parameters.self_signed(&key)?.pem(),
            key: key.serialize_pem(),
        });
        self.cross_certificates.push(cross_certificate.pem());
        Ok(())
    }

    /// Returns how many went.
    pub(crate) fn keep_newest_wrapping_key(&mut self) -> usize {
        self.wrapping_keys.drain(1..).count()
    }

    /// Removes all token keys and CAs but the newest. Returns how many of each went.
    pub(crate) fn retire_older_keys(&mut self) -> KeyNumbers {
        let counts = KeyNumbers {
            token_key: self.newer_token_keys.len() as u32,
            authority: self.newer_authorities.len() as u32,
        };
        for key in std::mem::take(&mut self.newer_token_keys) {
            self.token_key = key;
            self.retired_token_keys = Some(self.retired_token_keys.unwrap_or_default().saturating_add(1));
            self.format = FORMAT;
        }
        for StoredAuthority { certificate, key } in std::mem::take(&mut self.newer_authorities) {
            self.authority_key = key;
            let retired = std::mem::replace(&mut self.authority_certificate, certificate);
            self.retired_authorities.push(retired);
            self.format = FORMAT;
        }
        counts
    }

    fn draft(&self, path: &Path) -> io::Result<tempfile::NamedTempFile> {
        let mut draft = tempfile::NamedTempFile::new_in(folder_of(path))?;
        serde_json::to_writer_pretty(&mut draft, self)?;
        draft.write_all(b"\n")?;
        draft.as_file().sync_all()?;
        Ok(draft)
    }

    pub(super) fn create_exclusively(&self, path: &Path) -> io::Result<()> {
        self.draft(path)?.persist_noclobber(path)?;
        File::open(folder_of(path))?.sync_all()
    }

    /// Atomically, and with the file's owner and mode unchanged.
    pub(super) fn replace(&self, path: &Path) -> io::Result<()> {
        let draft = self.draft(path)?;
        let old = std::fs::metadata(path)?;
        fchown(draft.as_file(), Some(old.uid()), Some(old.gid()))?;
        draft.as_file().set_permissions(old.permissions())?;
        draft.persist(path)?;
        File::open(folder_of(path))?.sync_all()
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent()
        .filter(|folder| !folder.as_os_str().is_empty())
        .unwrap_or(Path::new("."))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_format_is_compatible_with_every_release() {
        orch_schemas::Format::default()
            .with::<Stored>("file")
            .assert_compatible("root-key");
    }
}
