//! The everyday commands of orchctl.
