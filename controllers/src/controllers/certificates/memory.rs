//! What the controller knows besides the store. Losing it costs only a repeated question.

use std::time::Duration;

use orch_api::{ResourceVersion, Uid};

use crate::controller::Decision;
use crate::errand::acme::{Answer, Failure, Leaf, Request};
use crate::errand::{Errand, ErrandOutcome};

/// An errand that has ended.
pub(super) type Heard = (Request, Result<Answer, Failure>);

/// Of one subject.
#[derive(Default, PartialEq)]
pub(super) struct Memory {
    /// Nothing is decided while it is under way.
    awaited: Option<Request>,
    /// No errand is begun before this.
    pub(super) rests_until: Duration,
    /// What the host's Secret had at this version.
    pub(super) held: Option<(ResourceVersion, Option<Leaf>)>,
    /// The Certificate, and its count of orders, with which this term has announced an order that it has yet to send.
    pub(super) announced: Option<(Uid, u32)>,
    /// The host's route and the proxies were last seen in order at this time.
    pub(super) cleared_at: Option<Duration>,
    /// How often in a row they were not.
    pub(super) refusals: u32,
}

/// Of all hosts.
#[derive(Default)]
pub(super) struct Shared {
    /// While there is no proxy, one host looks for all: this is when the next may.
    pub(super) no_proxy_until: Option<Duration>,
    /// An order was counted in this round. A second write to the issuer would only conflict.
    pub(super) has_charged: bool,
}

impl Memory {
    pub(super) fn is_awaiting(&self) -> bool {
        self.awaited.is_some()
    }

    pub(super) fn hear(&mut self, outcome: Option<ErrandOutcome>) -> Option<Heard> {
        match outcome? {
            ErrandOutcome::Acme(outcome) => Some((self.awaited.take()?, outcome)),
            ErrandOutcome::Traffic(_) => None,
        }
    }

    /// Begins the errand, or has the subject looked at again once it has rested.
    pub(super) fn ask(&mut self, request: Request, now: Duration, decision: &mut Decision) {
        if now < self.rests_until {
            return decision.requeue_within(self.rests_until - now);
        }
        self.awaited = Some(request.clone());
        decision.errand = Some(Errand::Acme(Box::new(request)));
    }
}
