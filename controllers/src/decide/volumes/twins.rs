//! Two Volumes of one disk. Admission refuses a second, but two servers may each admit one at the same moment.

use orch_api::{Reclaim, Volume, VolumePhase};

use super::advance::Advance;

pub(super) struct Twin<'a> {
    pub(super) volume: &'a Volume,
    /// Some allocation is to use it.
    pub(super) is_wanted: bool,
}

fn seniority(volume: &Volume) -> impl Ord {
    (volume.metadata.creation_timestamp, volume.metadata.key())
}

impl Advance<'_, '_, '_> {
    /// The Volume that has the disk, or is about to get it, if the two cannot both have it.
    pub(super) fn twin_in_the_way(&self) -> Option<&Volume> {
        let is_shared = |volume: &Volume| volume.spec.access_mode.allows_pair(false, true);
        let is_in_the_way = |Twin { volume, is_wanted }: &&Twin| {
            let has_it = !volume.status.attachments.is_empty() || volume.status.call.is_some();
            let goes_first = *is_wanted && seniority(volume) < seniority(self.volume);
            (has_it || goes_first) && !(is_shared(volume) && is_shared(self.volume))
        };
        self.twins.iter().find(is_in_the_way).map(|twin| twin.volume)
    }

    /// Whether the disk must outlast this Volume, whatever its `reclaim` says.
    pub(super) fn is_kept_for_twin(&self) -> bool {
        self.twins.iter().any(|Twin { volume, .. }| {
            let is_doomed = volume.metadata.deletion_timestamp.is_some() && volume.spec.reclaim == Reclaim::Delete;
            volume.status.phase != VolumePhase::Deleted && (!is_doomed || seniority(volume) < seniority(self.volume))
        })
    }
}
