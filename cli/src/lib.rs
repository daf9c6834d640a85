//! `orchctl`, and the parts of it that `orch dev` uses.

mod about;
mod api;
mod apply;
mod chart;
mod cluster;
mod command;
mod completion;
mod context;
mod create;
mod debug;
mod delete;
mod describe;
mod doctor;
mod edit;
mod error;
mod events;
mod exec;
mod explain;
mod fence;
mod get;
mod init;
mod issuer;
mod jobs;
mod keyring;
mod kinds;
mod login;
mod logs;
mod manifests;
mod network;
mod nodes;
mod port_forward;
mod raw;
mod routes;
mod selection;
mod session;
mod signing_keys;
mod snapshot;
mod task_control;
mod text;
mod token;
mod top;
mod ui;
mod vault;
mod volume;
mod wait;
mod watch;
mod work;

pub use command::main;
pub use error::CliError;
pub use get::print_table;
pub use manifests::Manifests;
pub use session::default_kubeconfig_path;
pub use ui::sign_in_link;

/// Where a command writes its result.
type Out<'a> = &'a mut (dyn std::io::Write + Send);
