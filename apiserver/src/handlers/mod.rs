//! What each route does. One set of handlers serves every kind.
//!
//! A handler authorizes its caller, or has the writer do it.

pub(crate) mod calls;
pub(crate) mod console;
pub(crate) mod controls;
pub(crate) mod credentials;
pub(crate) mod discovery;
pub(crate) mod enrolment;
pub(crate) mod health;
pub(crate) mod ingress;
pub(crate) mod issuer;
pub(crate) mod join_token;
pub(crate) mod network;
pub(crate) mod nodes;
pub(crate) mod plan;
pub(crate) mod read;
pub(crate) mod reviews;
pub(crate) mod scale;
pub(crate) mod services;
pub(crate) mod sign_on;
pub(crate) mod snapshot;
mod table;
mod view;
pub(crate) mod watch;
pub(crate) mod write;
mod write_options;
