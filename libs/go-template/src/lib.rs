//! Go templates, for tasks and for charts. There is no I/O here, and output, depth and work are bounded.
//!
//! It follows Go's text/template as Helm sets it up: a missing key is nil, a field of nil is an error, and `include`
//! and `tpl` are built in. Only a message that a template raises itself ever quotes a value, so others may be shown
//! even where values are secret.
//!
//! The gtmpl-ng crate would not do: its delimiters are fixed, its functions are plain pointers that can carry no state,
//! and it starts a thread for each text that it parses.

pub mod arguments;
mod budget;
mod cast;
mod convert;
mod error;
mod execute;
mod functions;
mod host;
mod json;
pub mod letters;
mod lexer;
mod missing;
mod parser;
mod print;
mod signature;
mod syntax;
mod templates;
#[cfg(test)]
mod tests;
mod types;
mod value;

pub use budget::Budget;
pub use convert::Convert;
pub use error::{Error, ErrorKind};
pub use host::Host;
pub use print::{float_text, shortest};
pub use signature::{Parameter, Signature, Signatures};
pub use syntax::HostCall;
pub use templates::Templates;
pub use types::Type;
pub use value::{List, Map, Value};
