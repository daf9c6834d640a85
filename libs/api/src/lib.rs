//! The vocabulary of orch: its kinds, their defaults and validation, and what travels on the wire. No I/O.
//!
//! Its layers, from the bottom:
//!
//! 1. Plain values: `ids`, `time`, `quantity`, `syntax`, `releases` and the like.
//! 2. `kind`: the list of kinds, with their names and facts.
//! 3. What all objects have: `meta`, `condition`, `status`, `validation`, `definition`.
//! 4. `kinds`: the type of each. `controller` and `identity` lie between Role and Token.
//! 5. `registry`: an object of any kind, its decoding, and what each release added to it.
//! 6. `wire`: messages.

mod bug;
mod cidr;
mod condition;
mod controller;
mod decimal;
mod definition;
mod fields;
mod identity;
mod ids;
mod join_token;
mod kind;
mod kinds;
mod meta;
mod ownership;

mod quantity;
mod registry;
mod releases;

mod selector;
mod status;
mod syntax;
mod table;
mod thin_list;
mod time;
mod timeline;
mod validation;
pub mod wire;
mod workload;

pub use bug::Bug;
pub use cidr::Cidr;
pub use condition::{Condition, ConditionStatus, ConditionType, Conditions};
pub use controller::{ControllerInfo, ControllerName};
pub use fields::Scalar;
pub use identity::{Identity, Person};
pub use ids::{JobName, NodeName, ObjectKey, ResourceVersion, Text, Uid};
pub use join_token::{JoinToken, JoinTokenReply, MalformedJoinToken};
pub use kind::{ApplyOrder, Kind, KindInfo, OnRestore, UserRole};
pub use kinds::*;
pub use meta::{LAST_APPLIED, Labels, ObjectMeta};
pub use ownership::{FieldOperation, FieldTree, ManagedFields, OwnerReference, Propagation};
pub use quantity::{Bytes, Cpu, Resources};
pub use registry::{Codec, DecodeError, Object, Reading, Resource, Unknown};
pub use releases::{Addition, Release, V0_1, V0_2};
pub use selector::{FieldSelector, LabelSelector, SelectorError};
pub use status::{Cause, Reason, Status, StatusDetails};
pub use table::{Column, age};
pub use thin_list::ThinList;
pub use time::{Span, Time};
pub use timeline::Timeline;
pub use workload::Workload;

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
