//! Gives the issuer in use an account. Its key is stored before the authority sees it, so there is only ever one.

use orch_api::wire::Write;
use orch_api::{Certificate, CertificateIssuer, Namespace, ObjectKey, ObjectMeta, Secret, Time};

use super::memory::{Heard, Memory};
use super::schedule::{HOUR, at_least, back_off, wake_to_retry};
use crate::controller::{Context, Decision};
use crate::errand::acme::{ACCOUNT_KEY, Account, Answer, Authority, Failure, Request};

/// Or else what a certificate waits for.
pub(super) fn of(issuer: Option<&CertificateIssuer>) -> Result<Account, String> {
    let issuer = issuer.ok_or("there is no CertificateIssuer; an administrator can apply one")?;
    let CertificateIssuer { metadata, status, .. } = issuer;
    if status.observed_generation != metadata.generation || status.account.is_empty() {
        return Err(format!("the CertificateIssuer {} has no account yet", metadata.name));
    }
    Ok(Account {
        authority: Authority::of(issuer),
        url: status.account.clone(),
    })
}

pub(super) fn decide(context: &Context, memory: &mut Memory, heard: Option<Heard>, decision: &mut Decision) {
    let (cache, clock) = (context.cache, context.clock);
    let Some(stored) = CertificateIssuer::in_use(cache.all()) else {
        return;
    };
    let mut issuer = stored.clone();
    let status = &mut issuer.status;
    if status.observed_generation != stored.metadata.generation {
        status.observed_generation = stored.metadata.generation;
        status.account.clear();
        status.message.clear();
        (status.failures, status.retry_at) = (0, None);
    }
    let authority = Authority::of(stored);
    let registration = Request::Register(authority.clone(), stored.spec.email.clone());
    let has_key = cache.get::<Secret>(&authority.secret()).is_some();
    if !has_key {
        status.account.clear();
    }
    let namespace = ObjectKey::global(Certificate::NAMESPACE);
    let mut writes = Vec::new();
    match (cache.get::<Namespace>(&namespace), heard) {
        (None, _) => writes.push(Write::create(&Namespace {
            metadata: ObjectMeta::named(namespace),
            ..Namespace::default()
        })),
        (Some(namespace), _) if namespace.metadata.deletion_timestamp.is_some() => {
            status.account.clear();
            status.message = format!("the namespace {} is being deleted", Certificate::NAMESPACE);
        }
        (_, Some((_, Ok(Answer::Key(key))))) if !has_key => writes.push(Write::create(&Secret {
            metadata: ObjectMeta::named(authority.secret()),
            data: [(ACCOUNT_KEY.into(), key)].into(),
            ..Secret::default()
        })),
        (_, Some((asked, Ok(Answer::Account(url))))) if asked == registration && has_key => {
            status.account = url;
            status.message.clear();
            (status.failures, status.retry_at) = (0, None);
        }
        (_, Some((asked, Err(failure)))) if asked == registration || asked == Request::NewKey => {
            lose(&mut issuer, &failure, clock.wall);
        }
        _ if !status.account.is_empty() => {}
        _ => match status.retry_at.filter(|at| *at > clock.wall) {
            Some(at) => wake_to_retry(at, clock.wall, decision),
            None if has_key => memory.ask(registration, clock.monotonic, decision),
            None => memory.ask(Request::NewKey, clock.monotonic, decision),
        },
    }
    writes.extend((issuer != *stored).then(|| Write::update_status(&issuer)));
    if !writes.is_empty() {
        decision.transactions.push(writes);
    }
}

/// Every certificate waits for the account, so this waits an hour at most, unless the authority says otherwise.
pub(super) fn lose(CertificateIssuer { status, .. }: &mut CertificateIssuer, failure: &Failure, now: Time) {
    status.account.clear();
    status.message.clone_from(&failure.message);
    status.failures = status.failures.saturating_add(1);
    status.retry_at = Some(now + at_least(back_off(status.failures).min(HOUR), failure.retry_after));
}
