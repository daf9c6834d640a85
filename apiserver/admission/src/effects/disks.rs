//! One disk is one Volume, and a disk that outlasts its Volume leaves a record.

use bytes::Bytes;
use orch_api::{
    Cause, Kind, Object, ObjectKey, ObjectMeta, Reclaim, RetainedDisk, RetainedDiskSpec, Status, Uid, Volume,
    VolumePhase,
};

use super::Fate;
use crate::admission::{encode, stamp};
use crate::state::store_key;
use crate::{Context, Filter, State};

fn refusal<T>(volume: &Volume, field: &str, message: String) -> Result<T, Status> {
    Err(Status::invalid(Kind::Volume, &volume.metadata.name, vec![Cause { field: field.into(), message }]))
}

fn twin_of(state: &State, volume: &Volume) -> Option<ObjectKey> {
    let same_disk =
        Filter::all(Kind::Volume).with("spec.plugin", &volume.spec.plugin).with(Volume::DISK_FIELD, volume.disk());
    state.select(&same_disk).map(|other| other.key.clone()).find(|other| *other != volume.metadata.key())
}

/// Ask only once the caller is known to have the right to adopt the disk, as the refusal names another namespace.
pub(crate) fn check_adoption(state: &State, old: Option<&Object>, new: &Object) -> Result<(), Status> {
    let Object::Volume(new) = new else { return Ok(()) };
    let is_same =
        matches!(old, Some(Object::Volume(old)) if (&old.spec.plugin, old.disk()) == (&new.spec.plugin, new.disk()));
    match (!is_same && !new.spec.external_id.is_empty()).then(|| twin_of(state, new)).flatten() {
        Some(twin) => {
            refusal(new, "spec.externalId", format!("is the disk of the Volume {twin}, and a disk has only one"))
        }
        None => Ok(()),
    }
}

pub(super) fn settle(state: &State, old: Option<&Volume>, new: &mut Volume) -> Result<Fate, Status> {
    let left = retained_for(state, old, new).filter(|_| new.spec.external_id.is_empty());
    if let Some(RetainedDisk { metadata, spec: disk, .. }) = left {
        if let Some(has) = disk.capacity.filter(|has| new.spec.capacity > Some(*has)) {
            let message = format!(
                "is more than the {has} of the disk that this Volume left, which cannot grow. For a new disk, take \
                 another name, or have an administrator run `orchctl delete retaineddisk {}`",
                metadata.name
            );
            return refusal(new, "spec.capacity", message);
        }
        let status = &mut new.status;
        (status.phase, status.external_id, status.capacity) = (VolumePhase::Ready, disk.external_id, disk.capacity);
        (status.context, status.topology) = (disk.context, disk.topology);
    }
    Ok(if new.metadata.deletion_timestamp.is_some() && new.is_torn_down() { Fate::Goes } else { Fate::Stays })
}

/// The record of the disk that a new Volume takes: the one that it names, or else the last that it left.
fn retained_for(state: &State, old: Option<&Volume>, new: &Volume) -> Option<RetainedDisk> {
    if old.is_some() {
        return None;
    }
    let filter = match new.spec.external_id.as_str() {
        "" => Filter::all(Kind::RetainedDisk).with(RetainedDisk::VOLUME_FIELD, &new.metadata.key().to_string()),
        id => Filter::all(Kind::RetainedDisk).with(RetainedDisk::ID_FIELD, id),
    };
    let records = state.select(&filter).filter_map(|entry| Some((entry.version, entry.decoded::<RetainedDisk>()?)));
    let records = records.filter(|(_, record)| record.spec.plugin == new.spec.plugin);
    // A disk that was adopted, perhaps by a mistyped id, is no answer to a Volume that asks for one to be created.
    let records = records.filter(|(_, record)| !new.spec.external_id.is_empty() || record.spec.capacity.is_some());
    records.max_by_key(|(version, _)| *version).map(|(_, record)| record)
}

fn namespace_uid(state: &State, volume: &Volume) -> Uid {
    state.get(Kind::Namespace, &ObjectKey::global(&volume.metadata.namespace)).map(|it| it.uid).unwrap_or_default()
}

/// Whether a new Volume gets the disk of an earlier namespace of the same name, which is to adopt it.
pub(crate) fn inherits_disk(state: &State, new: &Volume) -> bool {
    retained_for(state, None, new).is_some_and(|record| record.spec.namespace_uid != namespace_uid(state, new))
}

/// The record comes and goes in one transaction with the Volume.
pub(super) fn companion(
    state: &State,
    context: &mut Context,
    old: Option<&Volume>,
    new: &Volume,
    fate: Fate,
) -> Result<Option<(String, Option<Bytes>)>, Status> {
    if let Some(record) = retained_for(state, old, new) {
        return Ok(Some((store_key(Kind::RetainedDisk, &record.metadata.key()), None)));
    }
    let Volume { metadata, spec, status, .. } = new;
    // One that was adopted and then released may never have existed, and whoever adopted it has its id.
    let is_kept = if spec.released { spec.external_id.is_empty() } else { spec.reclaim == Reclaim::Retain };
    let is_left = fate == Fate::Goes && is_kept && status.phase == VolumePhase::Ready;
    if !is_left || !Kind::RetainedDisk.is_known_to(state.cluster_version()) || twin_of(state, new).is_some() {
        return Ok(None);
    }
    let name = format!("{}.{:.150}-{}", metadata.namespace, metadata.name, metadata.uid.short());
    let mut record = RetainedDisk { metadata: ObjectMeta::named(ObjectKey::global(&name)), ..RetainedDisk::default() };
    record.spec = RetainedDiskSpec {
        volume: metadata.key().to_string(),
        namespace_uid: namespace_uid(state, new),
        plugin: spec.plugin.clone(),
        external_id: status.external_id.clone(),
        capacity: status.capacity.max(spec.capacity),
        context: status.context.clone(),
        topology: status.topology.clone(),
    };
    stamp(&mut record.metadata, context);
    Ok(Some((store_key(Kind::RetainedDisk, &record.metadata.key()), Some(encode(&record.into())?))))
}
