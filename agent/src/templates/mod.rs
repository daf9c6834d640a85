//! What a task reads from the cluster: `envFrom`, templates, its identity and its registry's credentials.
//!
//! - `sources` watches secrets, config maps and services, once for the whole agent.
//! - `functions` evaluates templates against them, and through `vault` against what the task holds from there.
//! - `rendering` writes the results through `files`, and remembers them in `saved`. `inputs` drives it.
//! - `erasure` takes secrets away again when the allocation has ended.

mod environment;
mod erasure;
mod files;
mod functions;
mod identity;
mod inputs;
mod registry;
mod rendering;
mod saved;
mod secrets_folder;
mod sources;
mod subject;
mod vault;

pub(crate) use self::erasure::erase_secrets;
pub(crate) use self::inputs::TaskInputs;
pub(crate) use self::registry::registry_credentials;
pub(crate) use self::secrets_folder::unmount_all_secrets;
pub(crate) use self::sources::Sources;
pub(crate) use self::subject::{Subject, Variables};
