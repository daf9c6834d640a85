//! What the API server decides: who may do what, and which store transaction a write becomes.
//! There is no I/O here, so the simulator runs the same rules as a real server.

mod admission;
mod audience;
mod authorization;
mod built_in;
mod effects;
mod enrolment;
mod entry;
mod fields;
mod gate;
mod hearing;
mod holds;
mod names;
mod repeats;
mod restore;
mod role_upkeep;
mod services;
mod state;
mod submission;
mod survivors;
mod unknown;
mod user_roles;
mod vault;

pub use admission::{Admitted, Context, Outcome, admit, admit_with};
pub use audience::Audience;
pub use authorization::{Access, KINDS_THAT_GRANT, authorize, check_standing, rules_of};
pub use built_in::missing_built_ins;
pub use enrolment::{Applicant, EnrolmentStep, RollCall, enrolment_step};
pub use entry::{Entry, Filter};
pub use gate::{check_version, is_passing};
pub use hearing::Hearing;
pub use names::Holdings;
pub use restore::Restoration;
pub use role_upkeep::outdated_roles;
pub use services::Services;
pub use state::{State, StoredChange, Transition, UnreadableRecord};
pub use submission::{PatchFormat, UnknownFields, WriteOptions};
pub use survivors::survivors;
pub use vault::{Key, Random, RecordReader, Vault};

#[cfg(test)]
mod tests;
