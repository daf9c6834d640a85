//! One look at one host: what its Secret holds, whether that will do, and what is left once no route wants it.

use std::time::Duration;

use orch_api::wire::Write;
use orch_api::{Certificate, CertificateIssuer, CertificateStatus, ObjectKey, ObjectMeta, Secret, Time};

use super::memory::{Heard, Memory, Shared};
use super::schedule::{self, back_off, wake_at, wake_to_retry};
use super::{account, order};
use crate::controller::{Context, Decision};
use crate::errand::acme::{Account, Answer, Leaf, Request};

/// On the Secrets that the controller made for a host. It deletes no other.
pub(super) const OWN_LABEL: &str = "orch.dev/certificate";
const READ_AGAIN_AFTER: Duration = Duration::from_secs(1);

pub(super) struct Pass<'a, 'c> {
    pub(super) host: &'a str,
    /// Those that ask for it.
    pub(super) jobs: &'a [ObjectKey],
    pub(super) issuer: Option<&'c CertificateIssuer>,
    pub(super) context: &'a Context<'c>,
    pub(super) memory: &'a mut Memory,
    pub(super) shared: &'a mut Shared,
    pub(super) decision: &'a mut Decision,
}

/// The host's Certificate as it is to be, and what must be stored in the same transaction.
pub(super) struct Draft {
    pub(super) certificate: Certificate,
    pub(super) writes: Vec<Write>,
}

impl<'c> Pass<'_, 'c> {
    pub(super) fn decide(mut self, heard: Option<Heard>) {
        let heard = self.note_contents(heard);
        let key = ObjectKey::global(self.host);
        let Some(stored) = self.context.cache.get::<Certificate>(&key) else {
            if self.jobs.is_empty() {
                return self.collect_secret();
            }
            return self.decision.write(Write::create(&Certificate {
                metadata: ObjectMeta::named(key),
                ..Certificate::default()
            }));
        };
        let mut draft = Draft {
            certificate: stored.clone(),
            writes: Vec::new(),
        };
        let account = account::of(self.issuer);
        if let Ok(account) = &account {
            let status = &mut draft.certificate.status;
            if status.account != account.url {
                *status = CertificateStatus {
                    issued: status.issued.take(),
                    account: account.url.clone(),
                    ..CertificateStatus::default()
                };
            }
            if let Some(heard) = heard {
                order::hear(&mut self, account, heard, &mut draft);
            }
        }
        // What was heard is stored first. That brings the host back here.
        if draft.certificate == *stored && !self.memory.is_awaiting() {
            if !self.jobs.is_empty() {
                self.maintain(account, &mut draft);
            } else if self.may_forget(&mut draft.certificate.status) {
                return self.decision.write(Write::delete(stored));
            }
        }
        if draft.certificate != *stored {
            draft.writes.push(Write::update_status(&draft.certificate));
            self.decision.transactions.push(draft.writes);
        }
    }

    pub(super) fn now(&self) -> Time {
        self.context.clock.wall
    }

    pub(super) fn ask(&mut self, request: Request) {
        self.memory.ask(request, self.context.clock.monotonic, self.decision);
    }

    pub(super) fn rest(&mut self, pause: Duration) {
        self.memory.rests_until = self.context.clock.monotonic + pause;
    }

    /// Whether that time is still to come. If so, the host is looked at again then.
    pub(super) fn waits_for(&mut self, time: Option<Time>) -> bool {
        let now = self.now();
        let ahead = time.filter(|time| *time > now);
        ahead.inspect(|time| wake_at(*time, now, self.decision)).is_some()
    }

    /// Likewise for the pause before an order, or before its next step.
    pub(super) fn waits_to_retry(&mut self, status: &CertificateStatus) -> bool {
        let now = self.now();
        let ahead = status.retry_at.filter(|time| *time > now);
        ahead.inspect(|time| wake_to_retry(*time, now, self.decision)).is_some()
    }

    /// Only its metadata.
    pub(super) fn secret(&self) -> Option<&'c Secret> {
        self.context.cache.get(&Certificate::secret_of(self.host))
    }

    /// Returns what is about something else.
    fn note_contents(&mut self, heard: Option<Heard>) -> Option<Heard> {
        match heard? {
            (_, Ok(Answer::Held(version, leaf))) => self.memory.held = Some((version, leaf)),
            (Request::Read(_), _) => self.rest(READ_AGAIN_AFTER),
            other => return Some(other),
        }
        None
    }

    /// What the Secret holds. None while that is being found out.
    fn contents(&mut self) -> Option<Option<Leaf>> {
        match (self.secret(), &self.memory.held) {
            (None, _) => {
                self.memory.held = None;
                Some(None)
            }
            (Some(secret), Some((version, leaf))) if *version >= secret.metadata.resource_version => Some(leaf.clone()),
            _ => {
                self.ask(Request::Read(self.host.into()));
                None
            }
        }
    }

    fn maintain(&mut self, account: Result<Account, String>, draft: &mut Draft) {
        let Some(leaf) = self.contents() else { return };
        let now = self.now();
        let status = &mut draft.certificate.status;
        let known = status.issued.take();
        status.issued = leaf.map(|leaf| {
            let known = known.filter(|it| (&it.id, it.not_after) == (&leaf.id, leaf.not_after));
            known.unwrap_or_else(|| schedule::plan(&leaf, now))
        });
        let directory = self.issuer.map(|issuer| &issuer.spec.directory);
        let good = status.issued.clone().filter(|issued| {
            let is_foreign = !issued.directory.is_empty() && directory.is_some_and(|it| *it != issued.directory);
            !is_foreign && now < issued.renew_at
        });
        match (good, account) {
            (None, Err(obstacle)) => status.message = obstacle,
            (_, Ok(account)) if status.order.is_some() => order::carry_on(self, account, status),
            (None, Ok(account)) => order::begin(self, account, draft),
            (Some(issued), account) => {
                self.waits_for(Some(issued.renew_at));
                status.message.clear();
                // Until then the count stands, in case the certificate turns out to be due at once.
                if !self.waits_for(status.retry_at) {
                    (status.orders, status.retry_at) = (0, None);
                }
                if let Ok(account) = account
                    && issued.ask_at.is_some()
                    && !self.waits_for(issued.ask_at)
                {
                    self.ask(Request::Advise(account.authority, issued.id));
                }
            }
        }
    }

    /// A wait after a failure outlasts the route, or deleting and applying a job would get round it.
    fn may_forget(&mut self, status: &mut CertificateStatus) -> bool {
        let has_succeeded = status.order.is_none() && status.message.is_empty() && status.issued.is_some();
        let of_order = status.ordered_at.map(|at| at + back_off(status.orders));
        if has_succeeded || !self.waits_for(status.retry_at.max(of_order)) {
            return true;
        }
        if status.message.is_empty() {
            status.message = "no route asks for it any more".into();
        }
        false
    }

    /// It stays until its certificate expires, for a route that comes back.
    fn collect_secret(&mut self) {
        let is_own = |secret: &&Secret| secret.metadata.labels.get(OWN_LABEL).is_some();
        let Some(secret) = self.secret().filter(is_own) else {
            *self.memory = Memory::default();
            return;
        };
        if let Some(leaf) = self.contents()
            && !self.waits_for(leaf.map(|leaf| leaf.not_after))
        {
            self.decision.write(Write::delete(secret));
        }
    }
}
