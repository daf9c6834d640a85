//! Gets and renews a certificate for each host with `tls: auto`, by ACME.
//!
//! | Module | Decides |
//! |---|---|
//! | `wanted` | Which hosts need one |
//! | `account` | How the issuer in use gets its account |
//! | `host` | What a host has, and whether to order |
//! | `order` | The next step of an order |
//! | `schedule`, `budget` | When to renew, when to try again, and how many orders the cluster may begin |

mod account;
mod budget;
mod host;
mod memory;
mod order;
mod proxies;
mod schedule;
#[cfg(test)]
mod tests;
mod wanted;

use std::collections::BTreeMap;
use std::time::Duration;

use orch_api::wire::Write;
use orch_api::{Certificate, CertificateIssuer, Kind, Object, ObjectKey};

use self::host::Pass;
use self::memory::{Memory, Shared};
use self::wanted::Wanted;
use crate::cache::Cache;
use crate::controller::{Change, Context, Controller, Decision};
use crate::queue::{Queue, Subject};

#[derive(Default)]
pub(super) struct Certificates {
    wanted: Wanted,
    memories: BTreeMap<Subject, Memory>,
    shared: Shared,
}

fn of_host(host: &str) -> Subject {
    (Kind::Certificate, ObjectKey::global(host))
}

/// One subject stands for whichever issuer is in use.
fn of_account() -> Subject {
    (Kind::CertificateIssuer, ObjectKey::default())
}

impl Controller for Certificates {
    fn on_change(&mut self, change: &Change, queue: &mut Queue) {
        let metadata = change.object.metadata();
        let mut add = |subject| queue.add(subject, change.now);
        let job = match change.object {
            Object::Job(_) => metadata.key(),
            Object::JobVersion(version) => version.job_key(),
            Object::Certificate(_) => return add(change.subject()),
            Object::Namespace(_) if metadata.name == Certificate::NAMESPACE => return add(of_account()),
            Object::Secret(_) if metadata.namespace == Certificate::NAMESPACE => {
                add(of_account());
                return add(of_host(&metadata.name));
            }
            Object::CertificateIssuer(new) => {
                // Each order changes its status, and that is nothing to the other hosts.
                let is_same = |old: &CertificateIssuer| account::of(Some(old)) == account::of(Some(new));
                if change.is_new_spec() || !change.old_as().is_some_and(is_same) {
                    self.wanted.hosts().map(of_host).for_each(&mut add);
                }
                return add(of_account());
            }
            _ => return,
        };
        for host in self.wanted.refresh(&job, change.cache) {
            add(of_host(&host));
        }
    }

    fn begin_round(&mut self, _: &Cache, _: &mut Queue, _: Duration) {
        self.shared.has_charged = false;
    }

    fn reconcile(&mut self, subject: &Subject, context: &mut Context) -> Decision {
        let mut decision = Decision::default();
        let mut memory = self.memories.remove(subject).unwrap_or_default();
        let heard = memory.hear(context.outcome.take());
        if !memory.is_awaiting() {
            let (memory, decision) = (&mut memory, &mut decision);
            match subject {
                (Kind::Certificate, key) => Pass {
                    host: &key.name,
                    jobs: self.wanted.jobs_of(&key.name),
                    issuer: CertificateIssuer::in_use(context.cache.all()),
                    context,
                    memory,
                    shared: &mut self.shared,
                    decision,
                }
                .decide(heard),
                _ => account::decide(context, memory, heard, decision),
            }
        }
        if memory != Memory::default() {
            self.memories.insert(subject.clone(), memory);
        }
        decision
    }

    fn report_unreadable(&mut self, subject: &Subject, _: &Context) -> Option<Write> {
        // The outcome that it may await is dropped.
        self.memories.remove(subject);
        None
    }
}
