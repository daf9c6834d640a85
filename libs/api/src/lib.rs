//! The vocabulary of orch: its kinds, their defaults and validation, and what travels on the wire. No I/O.

mod condition;
mod decode;
mod fields;
mod identity;
mod ids;
mod kinds;
mod meta;
mod ownership;
mod path;
mod quantity;
mod registry;
mod releases;
mod resource;
mod selector;
mod status;
mod table;
mod thin_list;
mod time;
mod timeline;
mod validation;
pub mod wire;

pub use condition::{Condition, ConditionStatus, ConditionType, Conditions};
pub use decode::DecodeError;
pub use fields::Scalar;
pub use identity::{ControllerName, Identity, JoinToken, JoinTokenReply, MalformedJoinToken};
pub use ids::{JobName, NodeName, ObjectKey, ResourceVersion, Text, Uid};
pub use kinds::*;
pub use meta::{Labels, ObjectMeta};
pub use ownership::{FieldOperation, FieldTree, ManagedFields, OwnerReference, Propagation};
pub use quantity::{Bytes, Cpu, Resources};
pub use registry::{Kind, Object};
pub use releases::{Addition, Reading, Release, Unknown, V0_1, V0_2};
pub use resource::{KindInfo, Resource};
pub use selector::{FieldSelector, LabelSelector, SelectorError};
pub use status::{Cause, Reason, Status, StatusDetails};
pub use table::{Column, age};
pub use thin_list::ThinList;
pub use time::{Span, Time};
pub use timeline::Timeline;

/// Does nothing, but in a test build: there it panics the first three times that `name` is `panic-in-PART`.
#[cfg(not(feature = "specimens"))]
pub fn trip(_part: &str, _name: &str) {}
pub use validation::Problems;

/// The version of this build.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The largest object, as JSON. It keeps a job and its version within one etcd request.
pub const MAX_OBJECT_BYTES: usize = 700 * 1024;

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
