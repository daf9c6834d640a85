//! Models of the proxies, which the real routing feeds, and of all else that controllers send errands to.

mod authority;
mod errands;
mod proxies;
mod proxy;

pub(crate) use self::authority::{Authority, Order, Stage};
pub(crate) use self::errands::run_errands;
pub(crate) use self::proxies::Ingress;
pub(crate) use self::proxy::Proxy;
