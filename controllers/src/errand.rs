//! What a controller needs done outside the store. The executor does it, and the outcome is an input like any other.

pub mod acme;

use orch_api::ObjectKey;
use orch_api::wire::ingress::Overview;

/// It may be run more than once, and its outcome is lost with the term.
#[derive(Clone, Debug, PartialEq)]
pub enum Errand {
    /// Asks the proxies of the ingress about this job's routes.
    Traffic(ObjectKey),
    Acme(Box<acme::Request>),
}

#[derive(Clone, Debug, PartialEq)]
pub enum ErrandOutcome {
    /// None if the API has not said.
    Traffic(Option<Overview>),
    Acme(Result<acme::Answer, acme::Failure>),
}
