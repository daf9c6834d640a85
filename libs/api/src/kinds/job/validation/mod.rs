//! What a job must be like to be stored. It lies above the types, since most rules relate several of them.

mod checks;
mod credentials;
mod group;
mod inputs;
mod job;
mod network;
mod placement;
mod routes;
mod task;
mod update;
mod volumes;
