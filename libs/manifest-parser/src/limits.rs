//! What one file may hold. Each is far above real use, and bounds the time and memory that a file can cost.

pub const FILE_BYTES: usize = 16 << 20;
/// Levels of lists and maps, with aliases expanded.
pub const NESTING: usize = 64;
/// Keys, values, lists and maps, with aliases expanded.
pub const VALUES: usize = 2_000_000;
/// The text of keys and values, with aliases expanded.
pub const EXPANDED_BYTES: usize = 32 << 20;
/// Documents, and also objects: a `List` counts as its items.
pub const DOCUMENTS: usize = 20_000;
