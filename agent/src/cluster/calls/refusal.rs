//! What a caller is told when its request fails.

use orch_agent_core::OrderError;
use orch_api::{Reason, Status};

use crate::causes::chain;
use crate::requests::RequestError;

pub(super) fn refusal(error: RequestError) -> Status {
    let reason = match error {
        RequestError::UnknownAllocation => Reason::NotFound,
        RequestError::Order(OrderError::UnknownTask(_)) => Reason::BadRequest,
        RequestError::Busy | RequestError::Driver(_) | RequestError::Order(OrderError::Driver(_)) => {
            Reason::InternalError
        }
        RequestError::Order(_) => Reason::Conflict,
    };
    Status::new(reason, chain(&error))
}
