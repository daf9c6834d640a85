//! The instances behind one host and path, or one port, and the choice among them.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use orch_api::wire::ingress::Tally;
use tokio::time::Instant;

use crate::reporting::meter::{Meter, TrialMeter};
use crate::upstream::{Endpoint, Load};

/// Several jobs of a namespace may share one.
pub(crate) struct Backend {
    /// For the requests that reach no instance.
    pub(crate) meter: Arc<Meter>,
    /// A job offers it only with TLS, which no other job can undo.
    pub(crate) needs_tls: bool,
    /// They take what the canaries' shares leave.
    members: Vec<Arc<Member>>,
    canaries: Vec<Canaries>,
}

struct Canaries {
    trial: Arc<TrialMeter>,
    /// A percentage.
    share: u8,
    members: Vec<Arc<Member>>,
}

pub(super) struct Member {
    pub(super) endpoint: Arc<Endpoint>,
    pub(super) meter: Arc<Meter>,
    /// Its group's, if that has canaries.
    pub(super) trial: Option<Arc<TrialMeter>>,
    pub(super) is_canary: bool,
}

/// One request's use of an instance.
pub(crate) struct Lease {
    member: Arc<Member>,
    pub(crate) load: Load,
    is_counted: AtomicBool,
    is_blamed: AtomicBool,
}

impl Backend {
    pub(super) fn new(meter: Arc<Meter>) -> Self {
        Self {
            meter,
            needs_tls: false,
            members: Vec::new(),
            canaries: Vec::new(),
        }
    }

    /// `share` is that of its group's canaries.
    pub(super) fn add(&mut self, member: Member, share: Option<u8>) {
        let set_apart = member.trial.clone().zip(share).filter(|_| member.is_canary);
        let member = Arc::new(member);
        let Some((trial, share)) = set_apart else {
            return self.members.push(member);
        };
        match self.canaries.iter_mut().find(|it| Arc::ptr_eq(&it.trial, &trial)) {
            Some(canaries) => canaries.members.push(member),
            None => self.canaries.push(Canaries {
                trial,
                share,
                members: vec![member],
            }),
        }
    }

    /// None if every instance has been `tried`.
    pub(crate) fn choose(&self, tried: &[Arc<Endpoint>], now: Instant) -> Option<Lease> {
        let is_new = |member: &Member| !tried.iter().any(|it| Arc::ptr_eq(it, &member.endpoint));
        let is_sound = |member: &Member| is_new(member) && !member.endpoint.is_ejected(now);
        let drawn = self.draw();
        let mut failing = self.pools().flatten().filter(|it| it.endpoint.is_failing(now));
        // Errors in most instances are not their own fault, and the rest could not bear the load.
        let is_widespread = || failing.by_ref().count() * 2 > self.pools().flatten().count();
        let member = choose_among(drawn, is_new, now, is_widespread)
            .or_else(|| self.pools().find_map(|pool| least_loaded(pool, is_sound)))
            // Even one that is doubted is better than an error.
            .or_else(|| self.pools().find_map(|pool| least_loaded(pool, is_new)))?;
        if let Some(trial) = &member.trial {
            trial.note_sent(member.is_canary);
        }
        Some(Lease {
            load: member.endpoint.load(),
            member: member.clone(),
            is_counted: false.into(),
            is_blamed: false.into(),
        })
    }

    fn pools(&self) -> impl Iterator<Item = &[Arc<Member>]> {
        std::iter::once(&*self.members).chain(self.canaries.iter().map(|it| &*it.members))
    }

    fn draw(&self) -> &[Arc<Member>] {
        let mut lot = fastrand::u8(..100);
        for canaries in &self.canaries {
            match lot.checked_sub(canaries.share) {
                Some(rest) => lot = rest,
                None => return &canaries.members,
            }
        }
        &self.members
    }
}

/// The less loaded of two at random, which keeps several proxies from all rushing to one instance.
fn choose_among(
    pool: &[Arc<Member>],
    is_new: impl Fn(&Member) -> bool,
    now: Instant,
    are_errors_widespread: impl FnOnce() -> bool,
) -> Option<&Arc<Member>> {
    let first = fastrand::usize(..pool.len().max(1));
    let second = (first + fastrand::usize(1..pool.len().max(2))).checked_rem(pool.len())?;
    let pair = [&pool[first], &pool[second]];
    let tolerates_errors = pair.iter().any(|it| it.endpoint.is_failing(now)) && are_errors_widespread();
    let is_usable = |member: &Member| {
        let endpoint = &member.endpoint;
        is_new(member) && !endpoint.is_unreachable(now) && (tolerates_errors || !endpoint.is_failing(now))
    };
    least_loaded(pair, is_usable).or_else(|| least_loaded(pool, is_usable))
}

fn least_loaded<'a>(
    members: impl IntoIterator<Item = &'a Arc<Member>>,
    is_usable: impl Fn(&Member) -> bool,
) -> Option<&'a Arc<Member>> {
    let usable = members.into_iter().filter(|member| is_usable(member));
    usable.min_by_key(|member| member.endpoint.open())
}

impl Lease {
    pub(crate) fn endpoint(&self) -> &Arc<Endpoint> {
        &self.member.endpoint
    }

    pub(crate) fn meter(&self) -> &Arc<Meter> {
        &self.member.meter
    }

    /// The instance has answered, or has had the request and has not.
    pub(crate) fn judge(&self, is_error: bool) {
        self.count(is_error);
        // A canary's errors are evidence, of which steering round it would leave too little.
        self.endpoint().note_answer(is_error && !self.member.is_canary);
    }

    pub(crate) fn note_unreachable(&self, cause: &dyn std::error::Error) {
        self.count(true);
        self.endpoint().note_unreachable(cause);
    }

    /// For a trial. The request counts once, and as an error if it ever looks like one.
    pub(crate) fn count(&self, is_error: bool) {
        if let Some(trial) = &self.member.trial {
            let news = Tally {
                requests: (!self.is_counted.swap(true, Relaxed)).into(),
                errors: (is_error && !self.is_blamed.swap(true, Relaxed)).into(),
            };
            trial.add(self.member.is_canary, news);
        }
    }
}
