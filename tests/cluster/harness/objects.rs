//! Small objects and answers that many tests need.

use orch_api::{Event, Namespace, ObjectKey, ObjectMeta, Reason};
use orch_client::ClientError;

pub(crate) fn key(name: &str) -> ObjectKey {
    ObjectKey::new(Namespace::DEFAULT, name)
}

pub(crate) fn named(name: &str) -> ObjectMeta {
    ObjectMeta::named(key(name))
}

/// An object that no controller acts on, so that only the test changes it.
pub(crate) fn note(name: &str, message: &str) -> Event {
    Event {
        metadata: named(name),
        reason: "Note".into(),
        message: message.into(),
        ..Event::default()
    }
}

/// Why the server refused a request that must not succeed.
#[track_caller]
pub(crate) fn refusal<T>(outcome: Result<T, ClientError>) -> Reason {
    let Err(error) = outcome else {
        panic!("the request was allowed")
    };
    error
        .reason()
        .unwrap_or_else(|| panic!("the server did not answer: {error}"))
}
