//! Runs one controller on a cluster in which every write succeeds.

use std::collections::BTreeMap;
use std::time::Duration;

use orch_api::wire::{Action, Write};
use orch_api::{
    Allocation, AllocationSpec, AllocationStatus, ControllerName, Group, Job, Kind, Liveness, Node, Object, ObjectKey,
    ObjectMeta, Phase, Time, Timeline,
};

use crate::cache::Cache;
use crate::clock::{Clock, HealthyWindow};
use crate::controller::{Change, Context, Controller};
use crate::controllers::new_controller;
use crate::errand::{Errand, ErrandOutcome};
use crate::queue::{Queue, Subject};

pub(crate) struct Harness {
    pub(crate) cache: Cache,
    pub(crate) now: Duration,
    pub(crate) healthy_since: Duration,
    /// By how many seconds the wall clock has been set forward.
    pub(crate) clock_offset: i64,
    /// Those that are under way.
    pub(crate) errands: BTreeMap<Subject, Errand>,
    outcomes: BTreeMap<Subject, ErrandOutcome>,
    timeline: Timeline,
    controller: Box<dyn Controller>,
    queue: Queue,
}

impl Harness {
    pub(crate) fn new(name: ControllerName) -> Self {
        let controller = new_controller(name);
        Self {
            cache: Cache::default(),
            now: Duration::ZERO,
            healthy_since: Duration::ZERO,
            clock_offset: 0,
            errands: BTreeMap::new(),
            outcomes: BTreeMap::new(),
            timeline: Timeline::default(),
            controller,
            queue: Queue::default(),
        }
    }

    pub(crate) fn put(&mut self, object: impl Into<Object>) {
        let object: Object = object.into();
        let old = self
            .cache
            .replace(object.kind(), &object.metadata().key(), Some(object.clone()));
        let change = Change {
            cache: &self.cache,
            object: &object,
            old: old.as_ref(),
            is_initial: false,
            now: self.now,
        };
        self.controller.on_change(&change, &mut self.queue);
    }

    pub(crate) fn remove(&mut self, kind: Kind, key: &ObjectKey) {
        let Some(old) = &self.cache.replace(kind, key, None) else {
            return;
        };
        let change = Change {
            cache: &self.cache,
            object: old,
            old: Some(old),
            is_initial: false,
            now: self.now,
        };
        self.controller.on_change(&change, &mut self.queue);
    }

    /// Ends the errands that are under way.
    pub(crate) fn end_errands(&mut self, mut outcome_of: impl FnMut(Errand) -> ErrandOutcome) {
        for (subject, errand) in std::mem::take(&mut self.errands) {
            self.outcomes.insert(subject.clone(), outcome_of(errand));
            self.queue.add(subject, self.now);
        }
    }

    pub(crate) fn next_due(&self) -> Option<Duration> {
        self.queue.next_due()
    }

    /// Decides until nothing is due.
    pub(crate) fn run_at(&mut self, second: u64) {
        self.now = Duration::from_secs(second);
        let wall = Time::default() + Duration::from_secs(second.saturating_add_signed(self.clock_offset));
        let clock = Clock {
            wall,
            monotonic: self.now,
        };
        self.timeline.observe(wall, self.now);
        let timeline = self.timeline;
        let healthy_window = HealthyWindow {
            since: self.healthy_since,
            until: self.now,
        };
        let mut random = fastrand::Rng::with_seed(second);
        for _ in 0..10_000 + 4 * self.cache.everything().count() {
            self.controller.begin_round(&self.cache, &mut self.queue, self.now);
            let priority = |subject: &_| self.controller.priority(subject, &self.cache);
            let Some(subject) = self.queue.pop(self.now, priority) else {
                return;
            };
            let decision = self.controller.reconcile(
                &subject,
                &mut Context {
                    cache: &self.cache,
                    clock,
                    timeline,
                    healthy_window,
                    random: &mut random,
                    writes_left: 100,
                    must_write: false,
                    outcome: self.outcomes.remove(&subject),
                },
            );
            if let Some(errand) = decision.errand {
                self.errands.entry(subject.clone()).or_insert(errand);
            }
            if let Some(delay) = decision.requeue_after {
                self.queue.add(subject, self.now + delay);
            }
            for write in decision.transactions.into_iter().flatten() {
                let written = || {
                    write
                        .resource
                        .decode(write.body.as_ref().unwrap().get().as_bytes())
                        .unwrap()
                };
                match (write.action, self.cache.object(write.resource, &write.key).cloned()) {
                    (Action::Delete, _) => self.remove(write.resource, &write.key),
                    (Action::UpdateStatus, Some(mut stored)) => {
                        stored.copy_status_from(&written());
                        self.put(stored);
                    }
                    (Action::Patch, Some(stored)) => self.put(patched(&stored, &write)),
                    _ => self.put(written()),
                }
            }
        }
        panic!("the controller never settled");
    }

    pub(crate) fn allocation(&self) -> &Allocation {
        self.cache.get(&ObjectKey::new("default", "a")).unwrap()
    }
}

fn patched(stored: &Object, write: &Write) -> Object {
    let mut json = serde_json::json!(stored);
    json_patch::merge(&mut json, &serde_json::json!(write.body));
    let mut object = write.resource.decode(json.to_string().as_bytes()).unwrap();
    object.metadata_mut().resource_version.0 += 1;
    object
}

pub(crate) fn job(edit: impl FnOnce(&mut Group)) -> Job {
    let mut job = Job {
        metadata: ObjectMeta::named(ObjectKey::new("default", "j")),
        ..Job::default()
    };
    job.spec.groups = vec![Group::default()];
    edit(&mut job.spec.groups[0]);
    job
}

pub(crate) fn node(name: &str, liveness: Liveness) -> Node {
    let mut node = Node {
        metadata: ObjectMeta::named(ObjectKey::global(name)),
        ..Node::default()
    };
    node.set_liveness(liveness, "", Time::default());
    node
}

/// The allocation `a` of the job `j` on the node `n`.
pub(crate) fn allocation(phase: Phase) -> Allocation {
    Allocation {
        metadata: ObjectMeta {
            creation_timestamp: Some(Time::default()),
            ..ObjectMeta::named(ObjectKey::new("default", "a"))
        },
        spec: AllocationSpec {
            job: "j".into(),
            node_name: "n".into(),
            ..AllocationSpec::default()
        },
        status: AllocationStatus {
            phase,
            ..AllocationStatus::default()
        },
        ..Allocation::default()
    }
}
