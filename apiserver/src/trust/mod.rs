//! The root key, and the certificates, tokens and files that come from it.

mod authentication;
mod files;
mod join;
mod root_key;
mod serving;
mod tickets;
mod tokens;
mod workloads;

pub(crate) use authentication::Authenticator;
pub(crate) use files::CredentialFiles;
pub(crate) use join::JoinTokens;
pub(crate) use root_key::{RootKey, RootKeyError, system_random};
pub(crate) use serving::{CertificateFileError, CertificateFiles, Serving};
pub(crate) use tickets::Ticket;
pub(crate) use tokens::{Claims, Purpose, Tokens};
