//! From trees to text. `emitter` lays out lists and maps, and each style's module spells the text within them.

mod block;
mod compact;
mod emitter;
mod helm;
mod helm_order;
mod standard;
mod value;

pub use emitter::{Style, to_json, to_yaml, write};
pub use value::Value;
