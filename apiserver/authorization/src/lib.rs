//! Who may do what: roles and bindings, the fixed rights of nodes, powers, and what each reader is shown. No I/O.

mod access;
mod audience;
mod authorize;
mod controllers;
mod escalation;
mod nodes;
mod powers;
mod revocation;
mod roles;
mod workloads;

pub use access::Access;
pub use audience::Audience;
pub use authorize::{authorize, check_credential, check_write, is_own_record, rules_of};
pub use powers::checks::{check_powers, check_volume_change};
pub use revocation::encode_without;
pub use roles::built_in::{built_in_bindings, built_in_rules};
pub use roles::upkeep::{built_in_role, outdated_roles, updated_role};
pub use workloads::lifetime::end_of_identity;
