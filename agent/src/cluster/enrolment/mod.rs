//! Getting a credential, and replacing it when it ages or stops working.
//!
//! `enroller` says when to ask, `cluster_choice` whom, and `request` how. `identity` tells this data folder from a copy.

mod cluster_choice;
mod credential;
mod enroller;
mod identity;
mod request;

pub(crate) use self::credential::enrolled_name;
pub(crate) use self::enroller::Enroller;
