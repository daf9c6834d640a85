//! From the body of a write to the object that it asks for: patches, server-side apply, and who owns which field.
//! These work on JSON, guided by the kind's schema, so they serve every kind alike. No I/O.

mod managers;
mod merge;
mod normalize;
mod omissions;
mod operations;
mod options;
mod set;
mod shape;
mod submission;

pub use options::{PatchFormat, UnknownFields, WriteOptions};
pub use submission::Submission;
