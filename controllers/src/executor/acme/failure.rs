//! Puts what went wrong into words, and says whether it may pass.

use http::StatusCode;
use instant_acme::{Error, Problem};
use orch_client::ClientError;
use orch_outside::with_causes;

use super::transport::Head;
use crate::errand::acme::{Failure, Fault};

impl From<ClientError> for Failure {
    fn from(error: ClientError) -> Self {
        Self::new(Fault::Passing, format!("the controller cannot ask orch's API: {error}"))
    }
}

/// `head` is that of the authority's last answer.
pub(super) fn explain(error: &Error, head: Head) -> Failure {
    let is_overloaded = |status: StatusCode| status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS;
    let (fault, message) = match (error, head.status) {
        (Error::Api(problem), status) => {
            let fault = match problem.r#type.as_deref().and_then(|urn| urn.rsplit(':').next()) {
                Some("accountDoesNotExist") => Fault::NoAccount,
                Some("badNonce" | "orderNotReady" | "rateLimited") => Fault::Passing,
                _ if status.is_some_and(is_overloaded) => Fault::Passing,
                _ => Fault::Lasting,
            };
            (fault, format!("the authority says: {}", words_of(problem)))
        }
        (_, None) => (
            Fault::Passing,
            format!("cannot reach the authority: {}", with_causes(error)),
        ),
        (_, Some(status)) if !status.is_success() => (Fault::Passing, format!("the authority answers {status}")),
        _ => (Fault::Passing, format!("the authority's answer is not ACME: {error}")),
    };
    Failure {
        retry_after: head.retry_after,
        ..Failure::new(fault, message)
    }
}

pub(super) fn words_of(problem: &Problem) -> String {
    let own = problem.detail.as_ref().or(problem.r#type.as_ref());
    let parts = problem.subproblems.iter().filter_map(|part| part.detail.as_ref());
    Vec::from_iter(own.into_iter().chain(parts).map(String::as_str)).join("; ")
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn only_a_refusal_of_the_request_itself_lasts() {
        for (problem, status, fault) in [
            ("rateLimited", 429, Fault::Passing),
            ("serverInternal", 503, Fault::Passing),
            ("badNonce", 400, Fault::Passing),
            ("orderNotReady", 403, Fault::Passing),
            ("rejectedIdentifier", 400, Fault::Lasting),
            ("malformed", 404, Fault::Lasting),
            ("accountDoesNotExist", 400, Fault::NoAccount),
        ] {
            let body = serde_json::json!({"type": format!("urn:ietf:params:acme:error:{problem}"), "detail": "a\nb"});
            let head = Head {
                status: StatusCode::from_u16(status).ok(),
                retry_after: Some(Duration::from_secs(7)),
            };
            let failure = explain(&Error::Api(serde_json::from_value(body).unwrap()), head);
            assert_eq!((failure.fault, failure.retry_after), (fault, head.retry_after));
            assert_eq!(failure.message, "the authority says: a b");
        }
    }
}
