//! The root key, and the certificates, tokens and files that come from it.

mod authentication;
mod authority;
mod files;
mod held;
mod join;
mod key_file;
mod progress;
mod root_key;
mod serving;
mod tickets;
mod tokens;
mod upkeep;
mod vintage;
mod workloads;

pub(crate) use authentication::Authenticator;
pub(crate) use authority::Authorities;
pub(crate) use files::CredentialFiles;
pub(crate) use join::JoinTokens;
pub(crate) use key_file::system_random;
pub(crate) use progress::report;
pub(crate) use root_key::{RootKey, RootKeyError, new_key};
pub(crate) use serving::{CertificateFileError, CertificateFiles, Serving};
pub(crate) use tickets::Ticket;
pub(crate) use tokens::{Claims, Purpose, Tokens, token_of};
pub(crate) use upkeep::Trust;
pub(crate) use vintage::Vintage;
