//! Data has one home and one writer.

use std::collections::BTreeMap;
use std::rc::Rc;

use orch_api::{Allocation, Release, Uid, Volume};

use super::facts::{Check, Scene};
use crate::host::Instance;
use crate::violation::{Invariant, Verdict};
use crate::workload::{Contents, DataKey, DataKind, DataUse, Happening, Run};

struct LastWrite {
    number: u64,
    writer: Rc<Run>,
    folder: Uid,
    contents: Contents,
}

#[derive(Default)]
pub(super) struct Data {
    written: BTreeMap<DataKey, LastWrite>,
}

impl Check for Data {
    fn happened(&mut self, happening: &Happening, scene: &Scene) -> Verdict {
        match happening {
            Happening::Started(run) => run
                .data
                .iter()
                .try_for_each(|usage| self.check_start(run, usage, scene)),
            Happening::Wrote { run, data, write } => {
                let usage = &run.data[*data];
                // Until the cluster has records of host folders, only a slot's last allocation says where they are.
                let store = &scene.world.plane.store;
                let is_forgotten =
                    store.has_lost_writes && store.get::<Allocation>(&run.workload.assignment.key).is_none();
                let is_recorded = match usage.key {
                    DataKey::Local(_) => !is_forgotten || scene.world.causes.released.is_empty(),
                    DataKey::Host(_) => *store.state.cluster_version() == Release::current() && !is_forgotten,
                    DataKey::Volume(_) => !is_forgotten,
                };
                if is_recorded && !scene.world.causes.released.contains(&usage.folder) {
                    self.written.insert(
                        usage.key.clone(),
                        LastWrite {
                            number: *write,
                            writer: run.clone(),
                            folder: usage.folder,
                            contents: usage.contents.clone(),
                        },
                    );
                }
                Ok(())
            }
            _ => Ok(()),
        }
    }

    /// A snapshot cannot know of data that came after it, and only the node of a local volume can tell it.
    fn restored(&mut self, scene: &Scene) {
        let store = &scene.world.plane.store;
        if store.has_lost_writes {
            self.written.retain(|key, last| match key {
                DataKey::Local(_) => scene.world.causes.released.is_empty(),
                DataKey::Host(_) => false,
                DataKey::Volume(key) => {
                    let disk = store
                        .get::<Volume>(key)
                        .and_then(|volume| scene.world.environment.cloud.disks.get(&volume.status.external_id));
                    disk.is_some_and(|disk| Rc::ptr_eq(&disk.contents, &last.contents))
                }
            });
        }
    }

    fn look(&mut self, _: &[Instance], scene: &Scene) -> Verdict {
        for (id, disk) in scene
            .world
            .environment
            .cloud
            .disks
            .iter()
            .filter(|(_, disk)| disk.attached_to.len() > 1)
        {
            let mut volumes = scene.world.plane.store.all::<Volume>();
            let is_shared = volumes.any(|one| one.status.external_id == *id && one.spec.access_mode.spans_nodes());
            let nodes = &disk.attached_to;
            Invariant::DataHasOneWriter.require(is_shared || scene.world.plane.store.has_lost_writes, || {
                format!("a disk is attached to {nodes:?}")
            })?;
        }
        Ok(())
    }
}

impl Data {
    fn check_start(&self, run: &Run, usage: &DataUse, scene: &Scene) -> Verdict {
        let world = scene.world;
        let key = &usage.key;
        if !matches!(key, DataKey::Host(_)) {
            let is_own = usage
                .contents
                .borrow()
                .keys()
                .all(|other| other.namespace() == key.namespace());
            Invariant::NamespacesAreApart.require(is_own, || format!("{run} finds the data of another namespace"))?;
        }
        let writes_too = |other: &&Rc<Run>| {
            !other.is_beside(run)
                && other
                    .data
                    .iter()
                    .any(|theirs| Rc::ptr_eq(&theirs.contents, &usage.contents))
        };
        if usage.kind == DataKind::OneWriter
            && let Some(other) = scene.living().find(writes_too)
        {
            Invariant::DataHasOneWriter.require(scene.facts.presumed_off.contains(&other.allocation()), || {
                format!("{run} starts on the data that {other} writes to")
            })?;
        }
        let Some(last) = self
            .written
            .get(key)
            .filter(|last| !world.causes.released.contains(&last.folder))
        else {
            return Ok(());
        };
        // A node that a restore has forgotten must report before it is given up, or its volumes are lost with it.
        let is_forgotten = world.plane.store.has_lost_writes
            && matches!(key, DataKey::Local(_))
            && scene.was_on(&run.slot.as_written().job, &world.causes.harmed);
        // An agent of the last release does not say which machine it is, so the next of that name passes for it.
        let is_unnamed =
            matches!(key, DataKey::Host(_)) && last.writer.is_under_older_agent && last.writer.node == run.node;
        Invariant::TasksFindTheirData.require(
            usage.found >= Some(last.number)
                || is_unnamed
                || is_forgotten
                || world.causes.released.contains(&usage.folder),
            || {
                format!(
                    "{run} starts {} its data, {key:?}",
                    if usage.found.is_some() {
                        "on an old copy of"
                    } else {
                        "without"
                    }
                )
            },
        )
    }
}
