//! What one layer leaves in a request for the next.

use http::Extensions;
use orch_api::{Reason, Status};

/// Marks a call that the console makes for a page or a form, whose permits it shares. Large forms that held all of a
/// user's permits would otherwise wait for each other.
#[derive(Clone, Copy)]
pub(crate) struct SharesPermits;

/// Fails only if a route lacks the layer that provides `T`.
pub(crate) fn required<T: Send + Sync + 'static>(extensions: &Extensions) -> Result<&T, Status> {
    let missing = || {
        Status::new(
            Reason::InternalError,
            format!("the request has no {}", std::any::type_name::<T>()),
        )
    };
    extensions.get().ok_or_else(missing)
}
