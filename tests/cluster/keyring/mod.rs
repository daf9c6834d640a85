//! The cluster's version, and secrets at rest.
