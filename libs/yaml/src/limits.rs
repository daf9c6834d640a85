//! What one text may hold. Each is far above real use, and bounds the time and memory that a text can cost.

/// Levels of lists and maps, with aliases expanded.
pub const NESTING: usize = 64;
/// The same for a chart.
pub const HELM_NESTING: usize = 128;
/// Keys, values, lists and maps, with aliases expanded.
pub const VALUES: usize = 2_000_000;
/// The text of keys and values, with aliases expanded.
pub const EXPANDED_BYTES: usize = 32 << 20;
pub const DOCUMENTS: usize = 20_000;
