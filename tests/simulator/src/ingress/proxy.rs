//! A proxy: it follows some server, keeps its records through every outage, and counts the requests of trials.

use std::collections::BTreeMap;
use std::time::Duration;

use orch_api::wire::ingress::{self, Answer, Instance, Record, RoutedJob, Subject, Tally, Trial, TrialResult};
use orch_api::{ObjectKey, Uid, V0_2};
use orch_routing::FollowerId;

use crate::control_plane::{ControlPlane, Link};
use crate::environment::Environment;

#[derive(Clone, Copy)]
struct Stream {
    server: usize,
    /// Its server's count of them, when it was opened.
    endings: u64,
    id: FollowerId,
}

pub(crate) struct Proxy {
    pub(crate) records: BTreeMap<Subject, Record>,
    /// How many commits its server had, when it last read all that it was sent.
    pub(super) cursor: usize,
    /// In thousandths, so that every share comes out evenly and no verdict is chance.
    counts: Vec<TrialResult>,
    link: Link,
    stream: Option<Stream>,
    lag: Duration,
    reads_at: Duration,
    cut_off_until: Duration,
    down_until: Duration,
}

fn is_of(result: &TrialResult, job: &ObjectKey, trial: &Trial) -> bool {
    (&result.job, &result.group, result.version, result.run) == (job, &trial.group, trial.version, trial.run)
}

impl Proxy {
    pub(super) fn new(link: Link, lag: Duration) -> Self {
        Self {
            records: BTreeMap::new(),
            cursor: 0,
            counts: Vec::new(),
            link,
            stream: None,
            lag,
            reads_at: Duration::ZERO,
            cut_off_until: Duration::ZERO,
            down_until: Duration::ZERO,
        }
    }

    /// One that is down comes back with its records, and without its counts.
    pub(crate) fn lose_servers(&mut self, until: Duration, is_down: bool) {
        self.cut_off_until = self.cut_off_until.max(until);
        if is_down {
            self.down_until = self.down_until.max(until);
        }
    }

    /// The one that it follows.
    pub(crate) fn server(&self) -> Option<usize> {
        self.stream.map(|stream| stream.server)
    }

    pub(crate) fn jobs(&self) -> impl Iterator<Item = (&ObjectKey, &RoutedJob)> {
        self.records.iter().filter_map(|found| match found {
            (Subject::Job(key), Record::Job(job)) => Some((key, job)),
            _ => None,
        })
    }

    /// Those to which some route leads.
    pub(crate) fn instances(&self) -> impl Iterator<Item = (Uid, &Instance)> {
        self.records.iter().filter_map(|found| {
            let (Subject::Allocation(uid), Record::Instance(instance)) = found else {
                return None;
            };
            let (_, job) = self.jobs().find(|(key, _)| **key == instance.job)?;
            let mut offered = instance.offers.iter().flat_map(|offer| &offer.routes);
            let is_routed = offered.any(|route| job.routes.iter().any(|declared| declared.route == *route));
            is_routed.then_some((*uid, instance))
        })
    }

    pub(super) fn follow(&mut self, plane: &mut ControlPlane, environment: &mut Environment) {
        let now = environment.now;
        let reached = if now < self.cut_off_until {
            None
        } else {
            self.link.connect(&plane.servers, environment)
        };
        if let Some(stream) = self.stream {
            let server = &mut plane.servers[stream.server];
            if server.followers.endings != stream.endings {
                self.stream = None;
            } else if reached != Some(stream.server) {
                server.followers.routing(&server.state).unfollow(stream.id);
                self.stream = None;
            }
        }
        let Some(index) = reached else { return };
        let server = &mut plane.servers[index];
        // Its role comes with that version.
        let may_open = server.is_current(&plane.store, now) && *server.state.cluster_version() >= V0_2;
        if self.stream.is_none() && may_open {
            self.stream = Some(Stream {
                server: index,
                endings: server.followers.endings,
                id: server.followers.routing(&server.state).follow(),
            });
            self.reads_at = now;
        }
        let Some(stream) = self.stream.filter(|_| now >= self.reads_at) else {
            return;
        };
        self.reads_at = now + self.lag;
        self.cursor = server.cursor;
        let Some(update) = server.followers.routing(&server.state).take_update(stream.id) else {
            return;
        };
        if update.reset {
            self.records.clear();
        }
        for (subject, record) in update.changes {
            match record {
                Some(record) => self.records.insert(subject, record),
                None => self.records.remove(&subject),
            };
        }
    }

    /// Sends each group with a trial this many thousandths of a request. `errors_of` gives an instance's percentage
    /// of errors, or None if it takes no connection.
    pub(super) fn serve(&mut self, requests: u64, errors_of: impl Fn(Uid) -> Option<u64>, now: Duration) {
        let earlier = std::mem::take(&mut self.counts);
        if now < self.down_until {
            return;
        }
        let mut counts = Vec::new();
        for (job, routed) in self.jobs() {
            for trial in routed.trials.iter().filter(|trial| trial.share != Some(0)) {
                let own = self
                    .instances()
                    .filter(|(_, it)| it.job == *job && it.group == trial.group);
                let open = Vec::from_iter(own.filter_map(|(uid, it)| Some((trial.has_canary(it), errors_of(uid)?))));
                let canaries = open.iter().filter(|(is_canary, _)| *is_canary).count() as u64;
                let others = open.len() as u64 - canaries;
                let known = earlier.iter().find(|result| is_of(result, job, trial));
                if canaries == 0 {
                    counts.extend(known.cloned());
                    continue;
                }
                let mut result = known.cloned().unwrap_or_else(|| TrialResult {
                    job: job.clone(),
                    group: trial.group.clone(),
                    version: trial.version,
                    run: trial.run,
                    ..TrialResult::default()
                });
                let for_canaries = match trial.share {
                    Some(share) if others > 0 => requests * u64::from(share) / 100,
                    _ => requests * canaries / (canaries + others),
                };
                for (is_canary, percentage) in open {
                    let (tally, requests) = if is_canary {
                        (&mut result.canaries, for_canaries / canaries)
                    } else {
                        (&mut result.others, (requests - for_canaries) / others)
                    };
                    let errors = requests * percentage / 100;
                    *tally += Tally { requests, errors };
                }
                counts.push(result);
            }
        }
        self.counts = counts;
    }

    pub(super) fn answer(&self, job: Option<&ObjectKey>) -> Answer {
        let whole = |tally: Tally| Tally {
            requests: tally.requests / 1000,
            errors: tally.errors / 1000,
        };
        let own = self.counts.iter().filter(|result| Some(&result.job) == job);
        let trials = own.map(|result| TrialResult {
            canaries: whole(result.canaries),
            others: whole(result.others),
            sent: whole(result.canaries).requests + whole(result.others).requests,
            ..result.clone()
        });
        Answer {
            proxy: ingress::Proxy {
                http: Some(([0; 4], 80).into()),
                ..ingress::Proxy::default()
            },
            trials: trials.collect(),
            ..Answer::default()
        }
    }
}
