//! What one file may hold, besides the limits of [`orch_yaml::limits`].

pub const FILE_BYTES: usize = 16 << 20;
/// A `List` counts as its items.
pub const OBJECTS: usize = orch_yaml::limits::DOCUMENTS;
