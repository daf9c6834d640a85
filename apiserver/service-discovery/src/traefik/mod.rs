//! From `traefik.*` tags to Traefik's configuration.

pub(crate) mod configuration;
pub(crate) mod defaults;
pub(crate) mod isolation;
pub(crate) mod routes;
pub(crate) mod rules;
pub(crate) mod tags;
