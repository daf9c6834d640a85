//! Which disk a new Volume gets back.

use orch_api::{Kind, ObjectKey, RetainedDisk, Uid, Volume};

use crate::filter::Filter;
use crate::state::State;

/// The record of the disk that a new Volume takes: the one that it names, or else the last that it left.
pub fn retained_disk_for(state: &State, new: &Volume) -> Option<RetainedDisk> {
    let filter = match new.spec.external_id.as_str() {
        "" => Filter::all(Kind::RetainedDisk).with(RetainedDisk::VOLUME_FIELD, &new.metadata.key().to_string()),
        id => Filter::all(Kind::RetainedDisk).with(RetainedDisk::ID_FIELD, id),
    };
    let records = state
        .select(&filter)
        .filter_map(|entry| Some((entry.version, entry.decoded::<RetainedDisk>()?)));
    let records = records.filter(|(_, record)| record.spec.plugin == new.spec.plugin);
    // A disk that was adopted, perhaps by a mistyped id, is no answer to a Volume that asks for one to be created.
    let records = records.filter(|(_, record)| !new.spec.external_id.is_empty() || record.spec.capacity.is_some());
    records.max_by_key(|(version, _)| *version).map(|(_, record)| record)
}

pub fn namespace_uid(state: &State, volume: &Volume) -> Uid {
    state
        .get(Kind::Namespace, &ObjectKey::global(&volume.metadata.namespace))
        .map(|it| it.uid)
        .unwrap_or_default()
}

/// Whether a new Volume gets the disk of an earlier namespace of the same name, which is to adopt it.
pub fn inherits_disk(state: &State, new: &Volume) -> bool {
    retained_disk_for(state, new).is_some_and(|record| record.spec.namespace_uid != namespace_uid(state, new))
}
