//! Every wait has a visible reason and an end: once the faults are over, each job runs or has a true reason not to.
//!
//! These return what is still amiss, in words.

mod jobs;
mod network;
mod nodes;
mod room;

pub(super) use self::jobs::JobJudge;
pub(super) use self::network::check_network;
pub(super) use self::nodes::check_cluster;
pub(super) use self::room::plainly_fits;
