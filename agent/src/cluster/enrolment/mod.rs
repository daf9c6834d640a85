//! Getting a credential, and replacing it when it ages or stops working.
//!
//! `enroller` says when to ask, `cluster_choice` whom, and `request` how. `identity` says where the agent runs.

mod cluster_choice;
mod credential;
mod enroller;
mod identity;
mod request;

pub(crate) use self::credential::enrolled_name;
pub(crate) use self::enroller::Enroller;
