//! `orchctl`, and the parts of it that `orch dev` uses.

mod api;
mod apply;
mod command;
mod delete;
mod describe;
mod error;
mod get;
mod init;
mod kinds;
mod logs;
mod manifests;
mod selection;
mod session;
mod text;
mod wait;
mod watch;

pub use command::main;
pub use error::CliError;
pub use get::print_table;
pub use manifests::Manifests;
pub use session::default_kubeconfig_path;

/// Where a command writes its result.
type Out<'a> = &'a mut (dyn std::io::Write + Send);
