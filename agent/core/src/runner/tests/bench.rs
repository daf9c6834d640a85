//! One runner on a modelled node. Its disk, drivers and cluster do only what a test tells them to.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use orch_api::{Allocation, Desired, JobSpec, Time, Uid};
use serde_json::{from_value, json};

use super::happens::Happens;
use crate::node::{Leftovers, NodeHealth, Resumption, Startup};
use crate::*;

pub(super) struct Bench {
    pub table: AllocationTable,
    pub runner: Runner,
    pub attempts: BTreeMap<TaskId, Attempt>,
    pub object: Allocation,
    pub version: Fetch,
    pub now: Now,
    pub network: Option<crate::network::Attachment>,
    job_type: &'static str,
    fetching: Option<VersionKey>,
    queued: Option<Save>,
    stored: Option<Save>,
    awaited: SaveId,
    durability: Durability,
    launching: BTreeMap<usize, TaskId>,
    running: BTreeMap<usize, TaskId>,
    published: Report,
    seen: Vec<String>,
}

pub(super) fn machine(boot: &str) -> Arc<MachineFacts> {
    Arc::new(MachineFacts {
        boot: boot.into(),
        process_table: boot.into(),
        allocations: "/data".into(),
        networks: BTreeMap::new(),
        publish_on: None,
        keep_rendered_secrets: false,
        capabilities: |_| Capabilities::default(),
    })
}

pub(super) fn cluster() -> Uid {
    Uid::from_random_bits(100)
}

impl Bench {
    /// An allocation that has just arrived.
    pub(super) fn new(job_type: &'static str) -> Self {
        let object = json!({
            "metadata": {"namespace": "default", "name": "web-0", "resourceVersion": "1"},
            "spec": {"job": "web", "group": "main", "jobVersion": "web-1"},
        });
        let mut object: Allocation = from_value(object).unwrap();
        object.metadata.uid = Uid::from_random_bits(1);
        let wall = Time::default() + Duration::from_secs(1000);
        let mut table = AllocationTable::default();
        let list = Update {
            reset: true,
            changes: vec![object.clone().into()],
            ..Update::default()
        };
        let arrival = table.apply(list, cluster(), wall).remove(0);
        let Started { runner, actions } = Runner::admit(machine("first"), arrival);
        let mut bench = Self {
            table,
            runner,
            attempts: BTreeMap::new(),
            object,
            version: Fetch::UnderWay,
            now: Now {
                wall,
                booted_at: wall - Duration::from_secs(100),
                monotonic: Duration::ZERO,
            },
            job_type,
            fetching: None,
            queued: None,
            stored: None,
            awaited: SaveId::default(),
            durability: Durability::default(),
            network: None,
            launching: BTreeMap::new(),
            running: BTreeMap::new(),
            published: Report::default(),
            seen: Vec::new(),
        };
        bench.carry_out(actions);
        bench.seen.clear();
        bench
    }

    /// Each row has what the runner must then do, in words. Reconciling again must add nothing.
    #[track_caller]
    pub(super) fn play(&mut self, rows: impl IntoIterator<Item = (Happens, &'static str)>) {
        for (row, (happens, expected)) in rows.into_iter().enumerate() {
            assert_eq!(self.respond_to(happens), expected, "row {row}");
            self.reconcile();
            assert_eq!(self.seen, [""; 0], "row {row}, reconciled again");
        }
    }

    pub(super) fn respond_to(&mut self, happens: Happens) -> String {
        self.happen(happens);
        self.reconcile();
        std::mem::take(&mut self.seen).join(", ")
    }

    /// The runner does not reconcile.
    pub(super) fn happen(&mut self, happens: Happens) {
        match happens {
            Happens::Fetched(mut group) => {
                group["name"] = "main".into();
                let spec: JobSpec = from_value(json!({"type": self.job_type, "groups": [group]})).unwrap();
                self.version = Fetch::Done(Arc::new(Version {
                    key: self.fetching.clone().unwrap(),
                    spec,
                }));
            }
            Happens::Stored => {
                self.stored = self.queued.take().or(self.stored.take());
                self.durability = Durability {
                    stored: self.awaited,
                    failure: None,
                };
            }
            Happens::DiskFails => self.durability.failure = Some("no space".into()),
            Happens::Prepared(task) => self.tell(Event::Prepared {
                task,
                outcome: Ok(Preparation::default()),
            }),
            Happens::Launched(task) => {
                let id = self.launching.remove(&task).unwrap();
                let attempt = self.attempts[&id].clone();
                self.running.insert(task, id);
                self.tell(Event::Launched {
                    task,
                    outcome: LaunchOutcome::Started {
                        attempt,
                        runtime_id: None,
                    },
                });
            }
            Happens::Exits(task, code) => {
                let exit = Exit::new(Outcome::Exited(code), crate::clock::timestamp_of(self.now.wall));
                self.attempts.get_mut(&self.running[&task]).unwrap().exit = Some(exit);
            }
            Happens::Answered => self.tell(Event::Answered(Ok(()))),
            Happens::DriverIsAway => self.tell(Event::Answered(Err(CallError::Unavailable("it is away".into())))),
            Happens::Told(event) => self.tell(event),
            Happens::Acknowledged => {
                self.object.status = from_value(json!(self.published)).unwrap();
                self.put();
            }
            Happens::OrderedToStop => {
                self.object.spec.desired = Desired::Stop;
                self.put();
            }
            Happens::GivenVersion(name) => {
                self.object.spec.job_version = name.into();
                self.put();
            }
            Happens::Deleted => self.list(Vec::new()),
            Happens::SecondsPass(seconds) => {
                self.now.wall = self.now.wall + Duration::from_secs(seconds);
                self.now.monotonic += Duration::from_secs(seconds);
            }
            Happens::ClockIsSetBack(seconds) => {
                self.now.wall = self.now.wall - Duration::from_secs(seconds);
                self.now.booted_at = self.now.booted_at - Duration::from_secs(seconds);
            }
            Happens::AgentRestarts => self.restart("first"),
            Happens::Reboots => {
                self.attempts.clear();
                self.restart("second");
            }
        }
    }

    fn put(&mut self) {
        self.object.metadata.resource_version.0 += 1;
        self.list(vec![self.object.clone().into()]);
    }

    pub(super) fn list(&mut self, changes: Vec<Change>) {
        let update = Update {
            reset: true,
            changes,
            ..Update::default()
        };
        assert!(self.table.apply(update, cluster(), self.now.wall).is_empty());
    }

    /// A new agent, with these records and the tasks that run.
    pub(super) fn resume(&mut self, boot: &str, records: Vec<Record>, versions: Vec<Version>) -> Resumption {
        self.table = AllocationTable::default();
        self.queued = None;
        self.awaited = SaveId::default();
        self.durability = Durability::default();
        let startup = Startup {
            machine: &machine(boot),
            table: &mut self.table,
            labels: &|_, _| AllocationLabels::default(),
            runtime_id: &|_| None,
        };
        let attempts = self.attempts.values().cloned().collect();
        startup.resume(
            Leftovers {
                records,
                versions,
                attempts,
                ..Leftovers::default()
            },
            self.now,
        )
    }

    fn restart(&mut self, boot: &str) {
        let Save { record, version, .. } = self.stored.as_ref().unwrap();
        let records = vec![from_value(json!(record)).unwrap()];
        let versions = vec![from_value(json!(version)).unwrap()];
        let started = self.resume(boot, records, versions).runners.remove(0);
        self.run(started);
    }

    pub(super) fn run(&mut self, Started { runner, actions }: Started) {
        self.runner = runner;
        self.carry_out(actions);
    }

    pub(super) fn status_of(&self, id: TaskId) -> AttemptStatus {
        let lost = Exit::new(Outcome::Lost, crate::clock::timestamp_of(self.now.wall));
        AttemptStatus {
            exit: self.attempts.get(&id).map_or(Some(lost), |it| it.exit),
            info: AttemptInfo::default(),
            id,
        }
    }

    fn tell(&mut self, event: Event) {
        let actions = self.runner.handle(event, self.now);
        self.carry_out(actions);
    }

    fn reconcile(&mut self) {
        let Some(cluster) = self.runner.view(&mut self.table, self.now.wall) else {
            return;
        };
        let actions = self.runner.reconcile(&Observed {
            now: self.now,
            cluster,
            node: Arc::default(),
            health: NodeHealth::default(),
            network: self.network,
            durability: self.durability.clone(),
            version: self.version.clone(),
            attempts: self.runner.running_attempts().map(|id| self.status_of(id)).collect(),
        });
        self.carry_out(actions);
    }

    fn carry_out(&mut self, actions: Vec<Action>) {
        for action in actions {
            let words = self.carry_out_one(action);
            self.seen.extend(words);
        }
    }

    /// Returns the action in words, unless it is only bookkeeping.
    fn carry_out_one(&mut self, action: Action) -> Option<String> {
        let uid = self.object.metadata.uid;
        let short = |id: &TaskId| id.as_str().split_once('/').unwrap().1.to_owned();
        Some(match action {
            Action::Save(save) => {
                let id = self.queued.insert(save).id?;
                self.awaited = id;
                "save".into()
            }
            Action::FetchVersion { key, known } => {
                self.version = known.clone().map_or(Fetch::UnderWay, Fetch::Done);
                let name = &self.fetching.insert(key).object.name;
                known.is_none().then(|| format!("fetch {name}"))?
            }
            Action::Begin {
                operation: Operation::Prepare(Prepare { task, .. }),
                workload,
                ..
            } => {
                format!("prepare {}", workload.task(task).name)
            }
            Action::Begin {
                operation: Operation::Launch(Launch { task, attempt, .. }),
                workload,
                ..
            } => {
                let id = task_id(uid, &workload.task(task).name, attempt);
                let started_at = crate::clock::timestamp_of(self.now.wall);
                self.attempts.insert(
                    id.clone(),
                    Attempt {
                        id: id.clone(),
                        attempt,
                        pid: 7,
                        started_at,
                        exit: None,
                    },
                );
                self.launching.insert(task, id.clone());
                format!("launch {}", short(&id))
            }
            Action::Begin {
                operation: Operation::RunStopCommand { .. },
                ..
            } => "stop command".into(),
            Action::Begin {
                id: OperationId::Check(name),
                ..
            } => format!("check {name}"),
            Action::Begin { id, .. } => format!("begin {id:?}"),
            Action::CallOffLaunch { task } => format!("call off {task}"),
            Action::Call(Call::Stop { attempt, .. }) => format!("stop {}", short(&attempt)),
            Action::Call(Call::Signal { attempt, signal }) => format!("{signal} {}", short(&attempt)),
            Action::Call(Call::EraseSecrets(_)) => "erase secrets".into(),
            Action::Call(Call::Release { .. }) => "release".into(),
            Action::Call(call) => format!("{call:?}"),
            Action::Forget(id) => {
                self.attempts.remove(&id);
                format!("forget {}", short(&id))
            }
            Action::Publish(report) => {
                let describe = |it: &Report| format!("{:?}{}", it.phase, if it.ready { " ready" } else { "" });
                let before = describe(&std::mem::replace(&mut self.published, (*report).clone()));
                self.table.publish(uid, *report);
                Some(describe(&self.published)).filter(|now| *now != before)?
            }
            Action::Answer { outcome, .. } => format!("answer {:?}", outcome.map(|attempts| attempts.len())),
            Action::Retire => format!("retire {}", self.table.retire(uid)),
            _ => return None,
        })
    }

    pub(super) fn published(&self) -> &Report {
        &self.published
    }
}
