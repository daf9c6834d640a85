//! The steps of an order. Each is stored before the next is taken, so that another leader can carry on.
//!
//! 1. Count the order, for the host and for the cluster.
//! 2. Send it. Store its URL, and a new private key. Only a leader that ends within this step costs an order.
//! 3. Store the answer to its challenge, see that every proxy has that, and have the authority check it.
//! 4. Ask for the certificate, and store it with the key.

use std::collections::BTreeMap;
use std::time::Duration;

use orch_api::wire::{Action, Write};
use orch_api::{Binary, Bug, Certificate, CertificateOrder, CertificateStatus, Kind, ObjectMeta, Route, Secret};
use serde_json::json;

use super::host::{Draft, OWN_LABEL, Pass};
use super::memory::Heard;
use super::schedule::{self, HOUR, at_least, back_off, poll_interval};
use super::{account, budget, proxies};
use crate::errand::acme::{Account, Answer, DIRECTORY_KEY, Failure, Fault, NEXT_KEY, Progress, Request, Step};

/// For how long it counts that the route and the proxies were in order.
const CLEARANCE: Duration = Duration::from_secs(30);
const LOOK_FOR_PROXIES_EVERY: Duration = Duration::from_secs(1);
const LONGEST_REFUSAL: Duration = Duration::from_secs(15);
const LONGEST_ORDER: Duration = HOUR.saturating_mul(24);
const NEXT_ROUND: Duration = Duration::from_millis(50);

/// For a host that is due, and has no order.
pub(super) fn begin(pass: &mut Pass, account: Account, Draft { certificate, writes }: &mut Draft) {
    let Some(issuer) = pass.issuer else { return };
    let (uid, status) = (certificate.metadata.uid, &mut certificate.status);
    if pass.memory.announced.take() == Some((uid, status.orders)) {
        // An order that was lost may have named it already, and a second that does is refused.
        let replaced = status.issued.as_ref().filter(|issued| {
            status.orders == 1 && issued.ask_at.is_some() && issued.directory == account.authority.directory
        });
        return pass.ask(Request::Order {
            account,
            host: pass.host.into(),
            profile: issuer.spec.profile.clone(),
            replaces: replaced.map(|issued| issued.id.clone()),
        });
    }
    if pass.waits_to_retry(status) {
        if status.message.is_empty() {
            status.message = "it was ordered a short while ago, and the authority limits how often".into();
        }
        return;
    }
    let now = pass.now();
    let charged = match budget::charge(&issuer.status.recent_orders, status.issued.is_some(), now) {
        Ok(charged) => charged,
        Err(room_at) => {
            status.message = "the cluster has begun as many orders as it may in three hours".into();
            status.retry_at = Some(room_at);
            return;
        }
    };
    if !is_cleared(pass, status) {
        return;
    }
    if std::mem::replace(&mut pass.shared.has_charged, true) {
        return pass.decision.requeue_within(NEXT_ROUND);
    }
    let mut issuer = issuer.clone();
    issuer.status.recent_orders = charged;
    writes.push(Write::update_status(&issuer));
    // Should this leader end now, the next may order at once, but only the first time.
    status.retry_at =
        (status.orders > 0 && !Bug::OrdersAreNotSpaced.is_planted()).then(|| now + back_off(status.orders));
    status.orders = status.orders.saturating_add(1);
    status.ordered_at = Some(now);
    status.message.clear();
    pass.memory.announced = Some((uid, status.orders));
}

/// Whether the route is in effect and there are proxies. If that is not known, it asks.
fn is_cleared(pass: &mut Pass, status: &mut CertificateStatus) -> bool {
    let now = pass.context.clock.monotonic;
    if pass.memory.cleared_at.is_some_and(|at| now < at + CLEARANCE) {
        return true;
    }
    match &mut pass.shared.no_proxy_until {
        Some(until) if now < *until => {
            status.message = proxies::NO_PROXY.into();
            pass.decision.requeue_within(*until - now);
            return false;
        }
        Some(until) if now >= pass.memory.rests_until => *until = now + LOOK_FOR_PROXIES_EVERY,
        _ => {}
    }
    // In turn, as only some of them may have the host.
    if let Some(job) = pass.jobs.get(pass.memory.refusals as usize % pass.jobs.len().max(1)) {
        pass.ask(Request::Routes(job.clone()));
    }
    false
}

/// For a host that has an order.
pub(super) fn carry_on(pass: &mut Pass, account: Account, status: &CertificateStatus) {
    if !pass.waits_to_retry(status) {
        take(pass, &account, status, Step::Look);
    }
}

fn take(pass: &mut Pass, account: &Account, status: &CertificateStatus, step: Step) {
    if let Some(order) = &status.order {
        pass.ask(Request::Step {
            account: account.clone(),
            host: pass.host.into(),
            url: order.url.clone(),
            step,
        });
    }
}

pub(super) fn hear(pass: &mut Pass, current: &Account, (request, outcome): Heard, draft: &mut Draft) {
    let status = &mut draft.certificate.status;
    let is_stale = match &request {
        Request::Order { account, .. } => account.url != current.url,
        Request::Step { url, .. } => status.order.as_ref().is_none_or(|order| order.url != *url),
        Request::Advise(_, id) => status.issued.as_ref().is_none_or(|issued| issued.id != *id),
        _ => false,
    };
    match (request, outcome) {
        _ if is_stale => {}
        (Request::Routes(_), Ok(Answer::Overview(overview))) => {
            hear_of_route(pass, proxies::obstacle_to_order(&overview, pass.host), status);
        }
        (Request::Routes(_), Err(failure)) => hear_of_route(pass, Some(&failure.message), status),
        (Request::Proxies, Ok(Answer::Overview(overview))) => match proxies::obstacle(&overview) {
            Some(obstacle) => {
                status.message = obstacle.into();
                pass.rest(poll_interval(age(pass, status)));
            }
            None => take(pass, current, status, Step::Validate),
        },
        (Request::Advise(..), outcome) => {
            let advice = outcome.map(|answer| match answer {
                Answer::Advice(advice) => advice,
                _ => None,
            });
            if let Some(issued) = &mut status.issued {
                schedule::follow(issued, advice, pass.now());
            }
        }
        (_, Ok(Answer::Ordered { url, key })) => {
            status.order = Some(CertificateOrder {
                url,
                ..CertificateOrder::default()
            });
            status.retry_at = None;
            draft.writes.push(store(pass, vec![(NEXT_KEY, Some(key))]));
        }
        (_, Ok(Answer::Progress(progress))) => advance(pass, current, progress, draft),
        // The next look says what has become of the order.
        (
            Request::Step {
                step: Step::Validate, ..
            },
            Err(failure),
        ) if failure.fault == Fault::Lasting => {
            let fault = Fault::Passing;
            fail(pass, Failure { fault, ..failure }, draft);
        }
        (_, Err(failure)) => fail(pass, failure, draft),
        (_, Ok(_)) => {}
    }
}

fn hear_of_route(pass: &mut Pass, obstacle: Option<&str>, status: &mut CertificateStatus) {
    let now = pass.context.clock.monotonic;
    let has_no_proxy = obstacle == Some(proxies::NO_PROXY);
    pass.shared.no_proxy_until = has_no_proxy.then_some(now + LOOK_FOR_PROXIES_EVERY);
    let Some(obstacle) = obstacle else {
        (pass.memory.cleared_at, pass.memory.refusals) = (Some(now), 0);
        return;
    };
    status.message = obstacle.into();
    if !has_no_proxy {
        pass.memory.refusals = pass.memory.refusals.saturating_add(1);
        pass.rest((Duration::from_millis(250) * pass.memory.refusals).min(LONGEST_REFUSAL));
    }
}

fn age(pass: &Pass, status: &CertificateStatus) -> Duration {
    status.ordered_at.map(|at| pass.now().since(at)).unwrap_or_default()
}

fn advance(pass: &mut Pass, account: &Account, progress: Progress, draft: &mut Draft) {
    let (now, status) = (pass.now(), &mut draft.certificate.status);
    let age = age(pass, status);
    let Some(order) = &mut status.order else { return };
    match progress {
        Progress::Challenged(answer) if answer == order.key_authorization => pass.ask(Request::Proxies),
        Progress::Challenged(answer) => order.key_authorization = answer,
        Progress::Ready => take(pass, account, status, Step::Finalize),
        Progress::Busy(_) if age >= LONGEST_ORDER => {
            let failure = Failure::new(Fault::Lasting, "the authority did not finish the order within a day");
            fail(pass, failure, draft);
        }
        Progress::Busy(retry_after) => {
            status.message.clear();
            status.retry_at = Some(now + at_least(poll_interval(age), retry_after));
        }
        Progress::Issued(pair, leaf) => {
            let issued = schedule::plan(&leaf, now);
            let calm_at = now + back_off(status.orders);
            // A life of seconds must not wait out the pause. One that is over by this clock must.
            if now < issued.renew_at && issued.renew_at < calm_at {
                (status.orders, status.retry_at) = (0, None);
            } else {
                status.retry_at = Some(calm_at);
            }
            (status.issued, status.order) = (Some(issued), None);
            status.message.clear();
            let values = vec![
                (Route::CHAIN_KEY, Some(pair.chain)),
                (Route::PRIVATE_KEY, Some(pair.key)),
                (DIRECTORY_KEY, Some(Binary(leaf.directory.into_bytes()))),
                (NEXT_KEY, None),
            ];
            draft.writes.push(store(pass, values));
        }
    }
}

fn fail(pass: &mut Pass, failure: Failure, Draft { certificate, writes }: &mut Draft) {
    let (now, status) = (pass.now(), &mut certificate.status);
    let age = age(pass, status);
    if failure.fault != Fault::Passing || age >= HOUR {
        status.order = None;
    }
    let pause = match status.order {
        Some(_) => poll_interval(age).max(Duration::from_secs(1)),
        None => back_off(status.orders.max(1)),
    };
    status.retry_at = Some(now + at_least(pause, failure.retry_after));
    if let (Fault::NoAccount, Some(mut issuer)) = (failure.fault, pass.issuer.cloned()) {
        account::lose(&mut issuer, &failure, now);
        writes.push(Write::update_status(&issuer));
    }
    status.message = failure.message;
}

/// Sets or removes these values of the host's Secret, and leaves the others, which the controller is not shown.
fn store(pass: &Pass, values: Vec<(&str, Option<Binary>)>) -> Write {
    let key = Certificate::secret_of(pass.host);
    if pass.secret().is_some() {
        let data = BTreeMap::from_iter(values);
        let patch = json!({"metadata": {"labels": {OWN_LABEL: "true"}}, "data": data});
        return Write::new(Action::Patch, Kind::Secret, key, &patch);
    }
    let present = values
        .into_iter()
        .filter_map(|(name, value)| Some((name.into(), value?)));
    Write::create(&Secret {
        metadata: ObjectMeta {
            labels: [(OWN_LABEL, "true")].into_iter().collect(),
            ..ObjectMeta::named(key)
        },
        data: present.collect(),
        ..Secret::default()
    })
}
