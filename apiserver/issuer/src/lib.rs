//! Workload identities: what a task's token says, the keys that sign it, and what verifiers are told. No I/O.

mod bearer;
mod claims;
mod documents;
mod key;
mod rotation;

pub use bearer::Bearer;
pub use claims::{Claims, Issuance};
pub use documents::{key_set, openid_configuration};
pub use key::{NewKey, Signer};
pub use rotation::{Outcome, change_keys};
