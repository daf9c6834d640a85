//! The root key, and the certificates, tokens and files that come from it.

mod files;
mod root_key;
mod tokens;

pub(crate) use files::write_credentials;
pub(crate) use root_key::{RootKey, RootKeyError};
pub(crate) use tokens::{Claims, Purpose, Tokens};
