//! Which version and inputs a group is moving to.

pub(crate) mod advance;
pub(crate) mod comparison;
pub(crate) mod dependencies;
pub(crate) mod group_view;
pub(crate) mod images;
pub(crate) mod inputs;
pub(crate) mod plan;
pub(crate) mod probation;
pub(crate) mod progress;
pub(crate) mod trials;
