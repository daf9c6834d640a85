//! The preparation of a task, and its launch.

use std::sync::Arc;
use std::time::Duration;

use orch_agent_core::inputs::InputTracker;
use orch_agent_core::node::Admission;
use orch_agent_core::{Event, Launch, LaunchOutcome, Preparation, Prepare, Workload, has_inputs, task_id};
use orch_api::{GroupVolume, ObjectKey, PullPolicy, Uid};

use super::inputs::{self, Given};
use super::services::{NO_SPACE, Surroundings};
use super::{csi, local_volumes, traffic};
use crate::clock::{NEVER, TICK, milliseconds, seconds};
use crate::host::Launching;
use crate::story::Detail;
use crate::workload::{Contents, DataKey, DataKind, DataUse, Happening, Run, Slot};

/// What a preparation leaves to the launch, and that to the following of the inputs.
#[derive(Default)]
pub(super) struct Prepared {
    pub(super) tracker: InputTracker,
    values: Vec<String>,
}

pub(super) struct Preparing {
    pub(super) prepared: Prepared,
    order: Prepare,
    /// When its image and artifacts are there.
    downloaded_at: Duration,
    /// When it first asked the service network to admit it.
    asked_at: Option<Duration>,
    shown: String,
    /// The service network is what it waits for.
    is_at_network: bool,
    is_done: bool,
}

impl Preparing {
    pub(super) fn new(order: Prepare, workload: &Arc<Workload>, around: &mut Surroundings) -> Self {
        let task = workload.task(order.task);
        let downloads = !order.has_run && (task.driver().runs_images() || !task.artifacts.is_empty());
        Self {
            prepared: Prepared {
                tracker: InputTracker::new(workload.job_type().is_batch()),
                values: Vec::new(),
            },
            order,
            downloaded_at: if downloads {
                around.environment.within(milliseconds(1500))
            } else {
                around.environment.now
            },
            asked_at: None,
            shown: String::new(),
            is_at_network: false,
            is_done: false,
        }
    }

    pub(super) fn poll(
        &mut self,
        workload: &Arc<Workload>,
        events: &mut Vec<Event>,
        around: &mut Surroundings,
    ) -> Duration {
        let now = around.environment.now;
        if self.is_done || now < self.downloaded_at {
            return if self.is_done { NEVER } else { self.downloaded_at };
        }
        let task = self.order.task;
        let outcome = match self.try_steps(workload, around) {
            Ok(Err(line)) => {
                // A wait of a moment is not worth a write.
                if line != self.shown && now >= self.downloaded_at + milliseconds(500) {
                    self.shown.clone_from(&line);
                    events.push(Event::Progress { task, line });
                }
                return now + if self.is_at_network { TICK } else { milliseconds(500) };
            }
            Ok(Ok(preparation)) => Ok(preparation),
            Err(cause) => {
                failed_to_start(workload, &cause, false, around);
                Err(cause)
            }
        };
        self.is_done = true;
        events.push(Event::Prepared { task, outcome });
        NEVER
    }

    /// In the real shell's order. The inner error is a reason to wait.
    fn try_steps(
        &mut self,
        workload: &Arc<Workload>,
        around: &mut Surroundings,
    ) -> Result<Result<Preparation, String>, String> {
        let now = around.environment.now;
        let assignment = &workload.assignment;
        let Prepare {
            task: index,
            keeps_inputs,
            ..
        } = self.order;
        let task = workload.task(index);
        if around.services.tenancy.admit(&assignment.key.namespace)? == Admission::First {
            around.host.folder.state.namespaces = vec![assignment.key.namespace.to_string()];
        }
        workload
            .scope(
                around.host.folder.state.attributes.clone(),
                around.host.address_of(workload.uid()),
                None,
            )
            .check(assignment, workload.group())?;
        let is_disk_full = around.is_disk_full();
        let folders = around.host.folder.allocations.entry(workload.uid()).or_default();
        if is_disk_full && !folders.contains_key(&index) {
            return Err(NO_SPACE.into());
        }
        folders.entry(index).or_default();
        if around.host.is_driver_away(task, now) {
            return Ok(Err("Docker does not answer".into()));
        }
        if let Some(line) = csi::obstacle(assignment, self.order.is_told_to_stop, around)?
            .or_else(|| local_volumes::claim(assignment, around))
        {
            return Ok(Err(line));
        }
        let is_patient = now < *self.asked_at.get_or_insert(now) + traffic::NEWS_PATIENCE;
        self.is_at_network = !traffic::admit(workload, is_patient, around)?;
        if self.is_at_network {
            return Ok(Err("waiting for the service network".into()));
        }
        let mut given = Given::default();
        if has_inputs(task) {
            let is_patient = now < self.downloaded_at + seconds(1);
            match inputs::prepare(
                &mut self.prepared.tracker,
                workload,
                index,
                is_patient,
                keeps_inputs,
                around,
            )? {
                Ok(inputs) => given = inputs,
                Err(line) => return Ok(Err(line)),
            }
        }
        self.prepared.values = given.values;
        let mut image = String::new();
        if task.driver().runs_images() && task.docker.pull != PullPolicy::Never && !around.host.plan.is_older {
            let known = self
                .order
                .images
                .iter()
                .find(|known| known.split('@').next() == Some(&task.image));
            image = known
                .cloned()
                .unwrap_or_else(|| format!("{}@sha256:{:064}", task.image, around.environment.cloud.pushes));
        }
        Ok(Ok(Preparation {
            seen: given.seen,
            image,
        }))
    }
}

fn failed_to_start(workload: &Arc<Workload>, cause: &str, is_own_fault: bool, around: &mut Surroundings) {
    let slot = Slot::of(workload);
    around.environment.tell(
        Detail::Tasks,
        format_args!("{slot} fails to start on machine {}: {cause}", around.host.number),
    );
    around.environment.happenings.push(Happening::FailedToStart {
        workload: workload.clone(),
        cause: cause.into(),
        is_own_fault,
    });
}

pub(super) struct Starting {
    pub(super) prepared: Prepared,
    pub(super) called_off_at: Duration,
    order: Launch,
    stage: Stage,
}

enum Stage {
    Asked,
    /// The driver has done it, and its answer is on its way.
    Answering(Duration, LaunchOutcome),
    Done,
}

impl Starting {
    pub(super) fn new(order: Launch, prepared: Prepared, now: Duration) -> Self {
        Self {
            prepared,
            called_off_at: now.saturating_add(order.limit),
            order,
            stage: Stage::Asked,
        }
    }

    pub(super) fn poll(
        &mut self,
        workload: &Arc<Workload>,
        events: &mut Vec<Event>,
        around: &mut Surroundings,
    ) -> Duration {
        let now = around.environment.now;
        match std::mem::replace(&mut self.stage, Stage::Done) {
            Stage::Asked if around.host.is_driver_away(workload.task(self.order.task), now) => {
                let is_given_up = now >= self.called_off_at.saturating_add(self.order.patience.unwrap_or(NEVER));
                self.stage = if is_given_up {
                    Stage::Answering(now, LaunchOutcome::GivenUp)
                } else {
                    Stage::Asked
                };
                now + milliseconds(250)
            }
            Stage::Asked => {
                self.stage = Stage::Answering(now + TICK, self.launch(workload, around));
                now + TICK
            }
            Stage::Answering(at, outcome) if now < at => {
                self.stage = Stage::Answering(at, outcome);
                at
            }
            Stage::Answering(_, outcome) => {
                events.push(Event::Launched {
                    task: self.order.task,
                    outcome,
                });
                NEVER
            }
            Stage::Done => NEVER,
        }
    }

    fn launch(&mut self, workload: &Arc<Workload>, around: &mut Surroundings) -> LaunchOutcome {
        let Launch {
            task: index, attempt, ..
        } = self.order;
        let task = workload.task(index);
        let address = around.host.address_of(workload.uid());
        let scope = workload.scope(around.host.folder.state.attributes.clone(), address, Some(task));
        let unfilled = task
            .env
            .values()
            .map(|value| scope.fill(&value.0))
            .find(|value| value.contains("${"));
        let mounted = workload
            .group()
            .volumes
            .iter()
            .filter(|volume| !volume.read_only && task.mounts.iter().any(|mount| mount.volume == volume.name));
        let data: Result<Vec<_>, _> = mounted
            .filter_map(|volume| mount(workload, volume, around).transpose())
            .collect();
        let data = match unfilled.map_or(data, |value| Err(format!("it would be given {value} as it is written"))) {
            Ok(data) => data,
            Err(cause) => {
                failed_to_start(workload, &cause, false, around);
                return LaunchOutcome::Failed(cause);
            }
        };
        let host = &mut *around.host;
        let run = Run {
            machine: host.number,
            node: host.plan.node.clone(),
            boot: host.boot,
            is_under_older_agent: host.plan.is_older,
            workload: workload.clone(),
            task: index,
            slot: Slot::of(workload),
            started_at: around.environment.now,
            address: address.filter(|_| workload.group().isolates_network_of(task)),
            image: self.order.image.clone(),
            values: std::mem::take(&mut self.prepared.values),
            data,
        };
        let id = task_id(workload.uid(), &task.name, attempt);
        match host
            .kernel
            .start(Launching { id, attempt, run }, host.clock, around.environment)
        {
            Ok(attempt) => LaunchOutcome::Started {
                runtime_id: task.driver().runs_images().then(|| attempt.pid.to_string()),
                attempt,
            },
            Err(cause) => {
                failed_to_start(workload, &cause, true, around);
                LaunchOutcome::Failed(cause)
            }
        }
    }
}

/// None for a volume whose contents need not last.
fn mount(workload: &Arc<Workload>, volume: &GroupVolume, around: &Surroundings) -> Result<Option<DataUse>, String> {
    let Surroundings { host, environment, .. } = around;
    let spec = &workload.assignment.spec;
    let slot = Slot::of(workload).as_written();
    let folder_named = |name: &str| {
        spec.folders
            .iter()
            .find(|usage| usage.volume == name)
            .map(|usage| usage.id)
    };
    let open = |key, kind, folder: Option<Uid>, contents: &Contents| {
        let found = contents.borrow().get(&key).copied();
        Ok(Some(DataUse {
            key,
            kind,
            folder: folder.unwrap_or_default(),
            contents: contents.clone(),
            found,
        }))
    };
    if let Some(name) = volume.source_for(spec.index) {
        let key = ObjectKey::new(&slot.job.namespace, &name);
        let mounted = host
            .folder
            .mounts
            .values()
            .find(|one| one.key == key && one.targets.get(&workload.uid()) == Some(&true));
        let mounted = mounted.ok_or_else(|| format!("the volume {name} is not mounted"))?;
        let disk = environment
            .cloud
            .disks
            .get(&mounted.disk)
            .ok_or_else(|| format!("the disk of {name} is gone"))?;
        let kind = if mounted.has_many_writers {
            DataKind::ManyWriters
        } else {
            DataKind::OneWriter
        };
        open(DataKey::Volume(key), kind, None, &disk.contents)
    } else if volume.local.is_some() {
        let id = folder_named(&volume.name);
        let folder = id
            .and_then(|id| host.folder.local_volumes.get(&id))
            .ok_or("its local volume is not there")?;
        open(DataKey::Local(slot), DataKind::OneWriter, id, &folder.contents)
    } else if volume.disposable || workload.job_type().is_per_node() {
        Ok(None)
    } else {
        let contents = if volume.shared {
            &environment.cloud.file_server
        } else {
            &host.host_folder
        };
        // Whether it may have a second writer is a matter of its group's being exclusive.
        open(DataKey::Host(slot), DataKind::ManyWriters, folder_named(""), contents)
    }
}
