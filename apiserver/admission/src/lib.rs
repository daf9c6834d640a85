//! Admission: which store transaction some writes become, or why they are refused.
//! There is no I/O here, so the simulator runs the same rules as a real server.

mod admit;
mod built_in;
mod context;
mod disposition;
mod finalizers;
mod kinds;
mod object;
mod revocation;
mod version_gate;
mod write;

#[cfg(test)]
mod tests;

pub use admit::{admit, admit_with};
pub use built_in::missing_built_ins;
pub use context::Context;
pub use orch_authorization::Access; // TEMPORARY
pub use orch_authorization::Audience; // TEMPORARY
pub use orch_authorization::authorize; // TEMPORARY
pub use orch_authorization::check_credential as check_standing; // TEMPORARY
pub use orch_authorization::outdated_roles; // TEMPORARY
pub use orch_authorization::rules_of; // TEMPORARY
pub use orch_encryption::Encryptor as Vault; // TEMPORARY
pub use orch_encryption::Key; // TEMPORARY
pub use orch_encryption::Random; // TEMPORARY
pub use orch_encryption::RecordReader; // TEMPORARY
pub use orch_field_management::PatchFormat; // TEMPORARY
pub use orch_field_management::UnknownFields; // TEMPORARY
pub use orch_field_management::WriteOptions; // TEMPORARY
pub use orch_node_membership::AgentProbe as RollCall; // TEMPORARY
pub use orch_node_membership::EnrolmentRequest as Applicant; // TEMPORARY
pub use orch_node_membership::EnrolmentStep; // TEMPORARY
pub use orch_node_membership::HeartbeatTracker as Hearing; // TEMPORARY
pub use orch_node_membership::enrolment_step; // TEMPORARY
pub use orch_node_membership::keep_allocations_of_deleted_node as survivors; // TEMPORARY
pub use orch_restore::Restoration; // TEMPORARY
pub use orch_service_discovery::Services; // TEMPORARY
pub use orch_service_discovery::SharedNames as Holdings; // TEMPORARY
pub use orch_state::Admitted; // TEMPORARY
pub use orch_state::Entry; // TEMPORARY
pub use orch_state::Filter; // TEMPORARY
pub use orch_state::KINDS_THAT_GRANT; // TEMPORARY
pub use orch_state::Outcome; // TEMPORARY
pub use orch_state::State; // TEMPORARY
pub use orch_state::StoredChange; // TEMPORARY
pub use orch_state::Transition; // TEMPORARY
pub use orch_state::UnreadableRecord; // TEMPORARY
pub use version_gate::is_transient as is_passing; // TEMPORARY
pub use version_gate::{check_version, is_transient};
