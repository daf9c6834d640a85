//! The pages. Each is a plain function of the context.

mod allocations;
mod attention;
pub(crate) mod control_plane;
pub(crate) mod job;
pub(crate) mod jobs;
pub(crate) mod node;
pub(crate) mod nodes;
pub(crate) mod overview;
pub(crate) mod routes;
pub(crate) mod sign_in;
pub(crate) mod submit;
pub(crate) mod volumes;
