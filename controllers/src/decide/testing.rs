//! Runs one controller on a world in which every write succeeds.

use std::time::Duration;

use orch_api::Timeline;
use orch_api::wire::Action;
use orch_api::*;

use super::{Controller, Notice, Pass};
use crate::engine::{Clock, Listening, Queue, World};

pub(super) struct Bench {
    pub(super) world: World,
    pub(super) now: Duration,
    pub(super) listening_since: Duration,
    /// By how many seconds the wall clock has been set forward.
    pub(super) clock_offset: i64,
    timeline: Timeline,
    controller: Box<dyn Controller>,
    queue: Queue,
}

impl Bench {
    pub(super) fn new(name: ControllerName) -> Self {
        let controller = super::controller(name);
        Self {
            world: World::default(),
            now: Duration::ZERO,
            listening_since: Duration::ZERO,
            clock_offset: 0,
            timeline: Timeline::default(),
            controller,
            queue: Queue::default(),
        }
    }

    pub(super) fn put(&mut self, object: impl Into<Object>) {
        let object: Object = object.into();
        let old = self.world.replace(object.kind(), &object.metadata().key(), Some(object.clone()));
        let notice = Notice { world: &self.world, object: &object, old: old.as_ref(), is_news: true, now: self.now };
        self.controller.notice(&notice, &mut self.queue);
    }

    fn remove(&mut self, kind: Kind, key: &ObjectKey) {
        let Some(old) = &self.world.replace(kind, key, None) else { return };
        let notice = Notice { world: &self.world, object: old, old: Some(old), is_news: true, now: self.now };
        self.controller.notice(&notice, &mut self.queue);
    }

    /// Decides until nothing is due.
    pub(super) fn run_at(&mut self, second: u64) {
        self.now = Duration::from_secs(second);
        let wall = Time::default() + Duration::from_secs(second.saturating_add_signed(self.clock_offset));
        let clock = Clock { wall, monotonic: self.now };
        self.timeline.observe(wall, self.now);
        let timeline = self.timeline;
        let listening = Listening { since: self.listening_since, until: self.now };
        let mut random = fastrand::Rng::with_seed(second);
        for _ in 0..100 + self.world.everything().count() {
            self.controller.begin(&self.world, &mut self.queue, self.now);
            let priority = |subject: &_| self.controller.priority(subject, &self.world);
            let Some(subject) = self.queue.pop(self.now, priority) else { return };
            let decision = self.controller.decide(
                &subject,
                &mut Pass {
                    world: &self.world,
                    clock,
                    timeline,
                    listening,
                    random: &mut random,
                    room: 100,
                    must_write: false,
                },
            );
            if let Some(delay) = decision.again_in {
                self.queue.add(subject, self.now + delay);
            }
            for write in decision.transactions.into_iter().flatten() {
                let written = || write.resource.decode(write.body.as_ref().unwrap().get().as_bytes()).unwrap();
                match (write.action, self.world.object(write.resource, &write.key).cloned()) {
                    (Action::Delete, _) => self.remove(write.resource, &write.key),
                    (Action::UpdateStatus, Some(mut stored)) => {
                        stored.copy_status_from(&written());
                        self.put(stored);
                    }
                    _ => self.put(written()),
                }
            }
        }
        panic!("the controller never settled");
    }

    pub(super) fn allocation(&self) -> &Allocation {
        self.world.get(&ObjectKey::new("default", "a")).unwrap()
    }
}

pub(super) fn job(edit: impl FnOnce(&mut Group)) -> Job {
    let mut job = Job { metadata: ObjectMeta::named(ObjectKey::new("default", "j")), ..Job::default() };
    job.spec.groups = vec![Group::default()];
    edit(&mut job.spec.groups[0]);
    job
}

pub(super) fn node(name: &str, liveness: Liveness) -> Node {
    let mut node = Node { metadata: ObjectMeta::named(ObjectKey::global(name)), ..Node::default() };
    node.set_liveness(liveness, "", Time::default());
    node
}

/// The allocation `a` of the job `j` on the node `n`.
pub(super) fn allocation(phase: Phase) -> Allocation {
    Allocation {
        metadata: ObjectMeta {
            creation_timestamp: Some(Time::default()),
            ..ObjectMeta::named(ObjectKey::new("default", "a"))
        },
        spec: AllocationSpec { job: "j".into(), node_name: "n".into(), ..AllocationSpec::default() },
        status: AllocationStatus { phase, ..AllocationStatus::default() },
        ..Allocation::default()
    }
}
