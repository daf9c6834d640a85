//! One disk is one Volume, and a disk that outlasts its Volume leaves a record.

use bytes::Bytes;
use orch_api::{
    Cause, Kind, Object, ObjectKey, ObjectMeta, Reclaim, RetainedDisk, RetainedDiskSpec, Status, Volume, VolumePhase,
};
use orch_state::{Filter, State, encode, namespace_uid, retained_disk_for, store_key};

use crate::context::{Context, stamp};
use crate::disposition::Disposition;

fn refusal<T>(volume: &Volume, field: &str, message: String) -> Result<T, Status> {
    Err(Status::invalid(
        Kind::Volume,
        &volume.metadata.name,
        vec![Cause {
            field: field.into(),
            message,
        }],
    ))
}

fn twin_of(state: &State, volume: &Volume) -> Option<ObjectKey> {
    let same_disk = Filter::all(Kind::Volume)
        .with("spec.plugin", &volume.spec.plugin)
        .with(Volume::DISK_FIELD, volume.disk());
    state
        .select(&same_disk)
        .map(|other| other.key.clone())
        .find(|other| *other != volume.metadata.key())
}

/// Ask only once the caller is known to have the right to adopt the disk, as the refusal names another namespace.
pub(crate) fn check_adoption(state: &State, old: Option<&Object>, new: &Object) -> Result<(), Status> {
    let Object::Volume(new) = new else { return Ok(()) };
    let is_same =
        matches!(old, Some(Object::Volume(old)) if (&old.spec.plugin, old.disk()) == (&new.spec.plugin, new.disk()));
    if !is_same
        && !new.spec.external_id.is_empty()
        && let Some(twin) = twin_of(state, new)
    {
        return refusal(
            new,
            "spec.externalId",
            format!("is the disk of the Volume {twin}, and a disk has only one"),
        );
    }
    Ok(())
}

pub(crate) fn settle(state: &State, old: Option<&Volume>, new: &mut Volume) -> Result<Disposition, Status> {
    if old.is_none()
        && new.spec.external_id.is_empty()
        && let Some(RetainedDisk {
            metadata, spec: disk, ..
        }) = retained_disk_for(state, new)
    {
        if let Some(has) = disk.capacity.filter(|has| new.spec.capacity > Some(*has)) {
            let message = format!(
                "is more than the {has} of the disk that this Volume left, which cannot grow. For a new disk, take \
                 another name, or have an administrator run `orchctl delete retaineddisk {}`",
                metadata.name
            );
            return refusal(new, "spec.capacity", message);
        }
        let status = &mut new.status;
        status.phase = VolumePhase::Ready;
        status.external_id = disk.external_id;
        status.capacity = disk.capacity;
        status.context = disk.context;
        status.topology = disk.topology;
    }
    Ok(if new.metadata.deletion_timestamp.is_some() && new.is_torn_down() {
        Disposition::Remove
    } else {
        Disposition::Store
    })
}

/// The record comes and goes in one transaction with the Volume.
pub(crate) fn companion(
    state: &State,
    context: &mut Context,
    old: Option<&Volume>,
    new: &Volume,
    disposition: Disposition,
) -> Result<Option<(String, Option<Bytes>)>, Status> {
    if old.is_none()
        && let Some(record) = retained_disk_for(state, new)
    {
        return Ok(Some((store_key(Kind::RetainedDisk, &record.metadata.key()), None)));
    }
    let Volume {
        metadata, spec, status, ..
    } = new;
    // One that was adopted and then released may never have existed, and whoever adopted it has its id.
    let is_kept = if spec.released {
        spec.external_id.is_empty()
    } else {
        spec.reclaim == Reclaim::Retain
    };
    let is_left = disposition == Disposition::Remove && is_kept && status.phase == VolumePhase::Ready;
    if !is_left || !Kind::RetainedDisk.is_known_to(state.cluster_version()) || twin_of(state, new).is_some() {
        return Ok(None);
    }
    let name = format!("{}.{:.150}-{}", metadata.namespace, metadata.name, metadata.uid.short());
    let mut record = RetainedDisk {
        metadata: ObjectMeta::named(ObjectKey::global(&name)),
        ..RetainedDisk::default()
    };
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
    Ok(Some((
        store_key(Kind::RetainedDisk, &record.metadata.key()),
        Some(encode(&record.into())?),
    )))
}
