//! Writes on their way. Each transaction is admitted, and then committed, at a moment of its own, so that anything
//! can happen in between.

use std::time::Duration;

use orch_admission::{Context, admit};
use orch_api::wire::{Batch, BatchReply, Fence, Write};
use orch_api::{Identity, Lease, Object, ObjectKey, Reason, ResourceVersion, Status, Text, Time};
use orch_client::ClientError;
use orch_state::Admitted;

use super::server::Server;
use super::store::{Commit, ENCRYPTOR, Store};
use crate::environment::Environment;
use crate::story::Detail;
use crate::violation::{Invariant, Verdict};

/// Of a write that is held up.
pub(crate) const LONGEST_DELAY: Duration = Duration::from_secs(10);
/// Shorter than the longest delay, so that some writes land after their sender has given up.
const CLIENT_TIMEOUT: Duration = Duration::from_secs(3);

enum Stage {
    /// Once the server's cache holds this many commits. None is the first attempt, on whatever it holds.
    Admit(Option<usize>),
    Commit(Admitted),
    Done(Option<Status>),
}

struct Request {
    ticket: Ticket,
    server: usize,
    /// The run of the server that took it.
    member: Text,
    caller: Identity,
    batch: Batch,
    /// For each transaction, what happens next and when.
    stages: Vec<(Duration, Stage)>,
    written: ResourceVersion,
}

/// Held by a client that awaits an answer.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Ticket {
    number: u64,
    gives_up_at: Duration,
}

#[derive(Default)]
pub(crate) struct Network {
    requests: Vec<Request>,
    answers: Vec<(Ticket, BatchReply)>,
    sent: u64,
    pub(crate) lossy_until: Duration,
    pub(crate) slow_until: Duration,
}

pub(crate) fn separately(writes: Vec<Write>) -> Batch {
    Batch {
        fence: None,
        transactions: writes.into_iter().map(|write| vec![write]).collect(),
    }
}

impl Network {
    pub(crate) fn send(
        &mut self,
        servers: &[Server],
        server: usize,
        caller: Identity,
        batch: Batch,
        now: Duration,
    ) -> Ticket {
        self.sent += 1;
        let ticket = Ticket {
            number: self.sent,
            gives_up_at: now + CLIENT_TIMEOUT,
        };
        let stages = batch.transactions.iter().map(|_| (now, Stage::Admit(None))).collect();
        let member = servers[server].member.metadata.name.clone();
        self.requests.push(Request {
            ticket,
            server,
            member,
            caller,
            batch,
            stages,
            written: ResourceVersion::default(),
        });
        ticket
    }

    /// Clears `awaited` once there is an answer, or the time for one is up.
    pub(crate) fn answer(
        &mut self,
        awaited: &mut Option<Ticket>,
        now: Duration,
    ) -> Option<Result<BatchReply, ClientError>> {
        let ticket = (*awaited)?;
        let answer = match self.answers.iter().position(|(other, _)| *other == ticket) {
            Some(position) => Ok(self.answers.swap_remove(position).1),
            None if now < ticket.gives_up_at => return None,
            None => Err(ClientError::Interrupted {
                server: "a server".into(),
                cause: "timed out".into(),
            }),
        };
        *awaited = None;
        Some(answer)
    }

    pub(crate) fn step(&mut self, servers: &mut [Server], store: &mut Store, environment: &mut Environment) -> Verdict {
        let now = environment.now;
        self.answers.retain(|(ticket, _)| now <= ticket.gives_up_at);
        if self.requests.is_empty() {
            return Ok(());
        }
        let mut requests = std::mem::take(&mut self.requests);
        environment.random.shuffle(&mut requests);
        for mut request in requests {
            let server = &mut servers[request.server];
            server.follow(store, now);
            request.advance(server, store, now < self.slow_until, environment)?;
            if request.stages.iter().any(|(_, stage)| !matches!(stage, Stage::Done(_))) {
                self.requests.push(request);
            } else if server.member.metadata.name == request.member
                && (now >= self.lossy_until || environment.random.u8(..4) > 0)
            {
                let failure = |(_, stage)| {
                    if let Stage::Done(failure) = stage {
                        failure
                    } else {
                        None
                    }
                };
                let failures = request.stages.into_iter().map(failure).collect();
                self.answers.push((
                    request.ticket,
                    BatchReply {
                        resource_version: request.written.max(server.state.version),
                        failures,
                    },
                ));
            }
        }
        Ok(())
    }
}

impl Request {
    fn advance(&mut self, server: &Server, store: &mut Store, is_slow: bool, environment: &mut Environment) -> Verdict {
        let now = environment.now;
        let crashed = server.member.metadata.name != self.member;
        for ((due_at, stage), writes) in self
            .stages
            .iter_mut()
            .zip(&self.batch.transactions)
            .filter(|((at, _), _)| *at <= now)
        {
            *stage = match &*stage {
                Stage::Admit(_) if crashed || (server.is_running(now) && !server.is_ready(now)) => {
                    Stage::Done(Some(Status::new(Reason::ServiceUnavailable, "not ready")))
                }
                Stage::Admit(needed)
                    if server.is_running(now)
                        && needed.is_none_or(|needed| server.reaches(store, now) && server.cursor >= needed) =>
                {
                    let caller = &self.caller;
                    let fence = self.batch.fence.as_ref();
                    let wall = server.clock.at(now);
                    let decided = admit(
                        &server.state,
                        &mut Context {
                            caller,
                            fence,
                            now: wall,
                            new_uid: &mut || environment.new_uid(),
                        },
                        writes,
                    );
                    let sealed = |mut admitted| ENCRYPTOR.seal(&server.state, &mut admitted, wall).map(|()| admitted);
                    match decided.and_then(sealed) {
                        Ok(admitted) if !admitted.operations.is_empty() => {
                            let is_held_up = is_slow && environment.random.u8(..6) == 0;
                            *due_at = environment.within(if is_held_up {
                                LONGEST_DELAY
                            } else {
                                Duration::from_millis(60)
                            });
                            Stage::Commit(admitted)
                        }
                        _ if needed.is_none() => Stage::Admit(Some(store.log.len())),
                        decided => Stage::Done(decided.err()),
                    }
                }
                // Of what a crashed server had admitted, some was sent and some was not.
                Stage::Commit(_) if crashed && environment.random.bool() => Stage::Done(None),
                Stage::Commit(admitted) if server.reaches(store, now) || (crashed && now >= store.stalled_until) => {
                    let deposed = check_fence(store, self.batch.fence.as_ref());
                    match store.commit(admitted, now) {
                        Some(commit) => {
                            self.written = commit.version;
                            tell_commit(&self.caller, commit, environment);
                            deposed.map(|()| Stage::Done(None))?
                        }
                        None => Stage::Admit(Some(store.log.len())),
                    }
                }
                _ => continue,
            };
        }
        Ok(())
    }
}

/// Fails if a write that carries `fence` would now come from a deposed leader.
fn check_fence(store: &Store, fence: Option<&Fence>) -> Verdict {
    let Some(fence) = fence else { return Ok(()) };
    let lease = store.get::<Lease>(&ObjectKey::global(&fence.lease));
    let is_held = lease.is_some_and(|Lease { spec, .. }| spec.holder == fence.holder && spec.term == fence.term);
    Invariant::DeposedLeadersChangeNothing
        .require(is_held, || format!("a write of {} lands after its term", fence.holder))
}

pub(super) fn tell_commit(caller: &Identity, commit: &Commit, environment: &mut Environment) {
    if environment.story.detail < Detail::Writes || commit.is_renewal() {
        return;
    }
    for change in &commit.changes {
        let object = &*change.object;
        let cells = object.cells(Time::default()).join(" ");
        let more = match object {
            Object::HeartbeatSummary(summary) => format!("{:?}", summary.spec.nodes),
            Object::Node(node) => format!(
                "{:?} awaiting={} strays={}",
                node.liveness(),
                node.status.awaiting_report,
                node.status.strays.len()
            ),
            Object::Allocation(one) => format!(
                "{} {:?} ready={} {:?}",
                one.spec.job_version,
                one.status.health,
                one.status.ready,
                one.replacement_state()
            ),
            Object::Job(job) => String::from_iter(job.status.groups.iter().map(|group| {
                let rollout = group.rollout.as_ref().map(|rollout| (rollout.version, rollout.state));
                format!(
                    "[{rollout:?} good={:?} inputs={:?}]",
                    group.good_version,
                    group.inputs.as_ref().map(|inputs| inputs.state)
                )
            })),
            _ => String::new(),
        };
        let verb = if change.is_deleted { "deletes" } else { "puts" };
        let key = object.metadata().key();
        environment.tell(
            Detail::Writes,
            format_args!("{caller} {verb} {:?} {key}: {cells} {more}", object.kind()),
        );
    }
}
