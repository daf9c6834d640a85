//! Two Volumes of one disk. Admission refuses a second, but two servers may each admit one at the same moment.

use orch_api::{Reclaim, Volume, VolumePhase};

pub(super) struct Duplicate<'a> {
    pub(super) volume: &'a Volume,
    /// Some allocation is to use it.
    pub(super) is_wanted: bool,
}

fn seniority(volume: &Volume) -> impl Ord {
    (volume.metadata.creation_timestamp, volume.metadata.key())
}

/// The Volume that has the disk, or is about to get it, if the two cannot both have it.
pub(super) fn duplicate_in_the_way<'a>(own: &Volume, duplicates: &[Duplicate<'a>]) -> Option<&'a Volume> {
    let is_shared = |volume: &Volume| volume.spec.access_mode.allows_pair(false, true);
    let is_in_the_way = |Duplicate { volume, is_wanted }: &&Duplicate| {
        let has_it = !volume.status.attachments.is_empty() || volume.status.call.is_some();
        let goes_first = *is_wanted && seniority(volume) < seniority(own);
        (has_it || goes_first) && !(is_shared(volume) && is_shared(own))
    };
    duplicates.iter().find(is_in_the_way).map(|duplicate| duplicate.volume)
}

/// Whether the disk must outlast `own`, whatever its `reclaim` says.
pub(super) fn is_kept_for_duplicate(own: &Volume, duplicates: &[Duplicate]) -> bool {
    duplicates.iter().any(|Duplicate { volume, .. }| {
        let will_be_destroyed = volume.metadata.deletion_timestamp.is_some() && volume.spec.reclaim == Reclaim::Delete;
        volume.status.phase != VolumePhase::Deleted && (!will_be_destroyed || seniority(volume) < seniority(own))
    })
}
