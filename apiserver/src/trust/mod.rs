//! The root key, and the certificates, tokens and files that come from it.

mod authentication;
mod files;
mod join;
mod root_key;
mod serving;
mod tickets;
mod tokens;

pub(crate) use files::CredentialFiles;
pub(crate) use join::{follow_join_token, write_join_token};
pub(crate) use root_key::{RootKey, RootKeyError};
pub(crate) use serving::{CertificateFileError, CertificateFiles, Serving};
pub(crate) use tickets::Ticket;
pub(crate) use tokens::{Claims, Purpose, Tokens};

/// Browsers take it, unlike Ed25519, and it signs and verifies many times faster than P-384.
const KEY_ALGORITHM: &rcgen::SignatureAlgorithm = &rcgen::PKCS_ECDSA_P256_SHA256;
