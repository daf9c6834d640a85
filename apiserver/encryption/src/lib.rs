//! Encryption at rest: Secrets are sealed on their way into the store, and opened on their way into the state. No I/O.

mod cipher;
mod encryptor;
mod format;
mod members;
mod reader;
mod rotation;
mod signing;

pub use cipher::{Key, Random};
pub use encryptor::Encryptor;
pub use members::{check_held_keys, check_wrapping_key};
pub use reader::RecordReader;
