//! Which agent is which Node, and which nodes an API server hears. No I/O.

mod deleted_nodes;
mod enrolment;
mod heartbeats;

pub use deleted_nodes::keep_allocations_of_deleted_node;
pub use enrolment::{AgentProbe, EnrolmentRequest, EnrolmentStep, enrolment_step};
pub use heartbeats::HeartbeatTracker;
