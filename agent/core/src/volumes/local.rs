//! What a node does with a local volume's folder. It never makes an empty folder in place of a missing one.

use std::collections::BTreeMap;

use orch_api::{Bug, NodeName, Uid, UnlistedFolder, Volume, VolumePhase};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// Keeps the Node well below the largest object. The rest are reported as these are listed.
const MOST_UNLISTED: usize = 500;

/// A user and a group.
pub type Owner = (u32, u32);

#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FolderRecord {
    #[serde(rename = "held")]
    pub identity: UnlistedFolder,
    /// Set until the cluster has made this node the volume's own.
    pub copy: Option<CopyProgress>,
    /// The allocation that had it last.
    pub user: Uid,
    /// Whom its files were last given to. There are several while they change hands.
    pub owners: Vec<Owner>,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CopyProgress {
    /// Of the Volume. A move that was called off and ordered again has another, and may have other files.
    pub generation: u64,
    /// How many entries of the archive are durable here.
    pub entries: u64,
    pub is_proven: bool,
}

/// One folder, as the node has it and as the cluster lists it.
#[derive(Clone, Copy)]
pub struct LocalFolder<'a> {
    pub here: &'a NodeName,
    pub record: Option<&'a FolderRecord>,
    /// Its data is there, and is no copy under way.
    pub is_whole: bool,
    /// The allocation that last had it may still write to it.
    pub is_in_use: bool,
    pub volume: Option<&'a Volume>,
}

/// A report is a patch of the Volume's status.
pub enum FolderStep {
    /// Make the folder unless it is there, give its record this identity and no copy, and decide again.
    Own(UnlistedFolder),
    /// It is in use here, and all is well.
    Measure,
    /// Have the node that it is moving to come for it.
    Invite,
    /// Copy it from its node, prove the copy, and report the phase `Creating`.
    Receive,
    Report(Value),
    /// Erase it once it is not in use, and then report.
    Erase(Option<Value>),
    /// It is this node's, and is not here or out of date.
    Missing,
    /// It is another node's, and this copy is no older.
    KeepRival,
    Nothing,
}

impl LocalFolder<'_> {
    pub fn next_step(self) -> FolderStep {
        let Self { here, record, .. } = self;
        let Some((volume, (folder, is))) = self.volume.and_then(|one| Some((one, one.folder()?))) else {
            // Its source keeps the data until this node has taken the copy into use.
            let is_copy = record.is_some_and(|record| record.copy.is_some());
            return if is_copy {
                FolderStep::Erase(None)
            } else {
                FolderStep::Nothing
            };
        };
        let is_deleted = volume.metadata.deletion_timestamp.is_some();
        let is_outdated = record.is_none_or(|record| record.copy.is_some() || record.identity.moves < is.moves);
        let is_newer = record.is_some_and(|record| record.identity.moves > is.moves);
        if is.node == *here && is_deleted {
            FolderStep::Erase(Some(json!({"phase": VolumePhase::Deleted})))
        } else if is.node == *here {
            self.keep(volume, is.moves)
        } else if !is_outdated && folder.node == *here && !is_deleted && is_newer {
            // The store was restored to the middle of a move that has ended since.
            FolderStep::Report(json!({"phase": VolumePhase::Creating}))
        } else if !is_outdated {
            FolderStep::KeepRival
        } else if folder.node == *here && !is_deleted {
            FolderStep::Receive
        } else if is_deleted || (volume.status.phase == VolumePhase::Ready && volume.status.message.is_empty()) {
            let others = Vec::from_iter(is.left_on.iter().filter(|node| *node != here));
            FolderStep::Erase((others.len() < is.left_on.len()).then(|| json!({"folder": {"leftOn": others}})))
        } else {
            FolderStep::Nothing
        }
    }

    /// This is the volume's node.
    fn keep(self, volume: &Volume, listed_moves: u32) -> FolderStep {
        let moves = self.record.map_or(listed_moves, |record| record.identity.moves);
        let is_here = match self.record {
            None => volume.status.phase == VolumePhase::Pending,
            // Once the volume is Ready, another machine of this name has taken its own copy into use.
            Some(FolderRecord { copy: Some(copy), .. }) => {
                copy.is_proven && moves == listed_moves && volume.status.phase == VolumePhase::Creating
            }
            Some(_) => self.is_whole && moves >= listed_moves,
        };
        let identity = identity_of(volume, moves);
        if !is_here {
            FolderStep::Missing
        } else if self
            .record
            .is_none_or(|record| record.copy.is_some() || record.identity != identity)
        {
            FolderStep::Own(identity)
        } else if volume.destination().is_some() {
            FolderStep::Invite
        } else if volume.status.phase != VolumePhase::Ready
            || !volume.status.message.is_empty()
            || moves != listed_moves
        {
            FolderStep::Report(json!({"phase": VolumePhase::Ready, "message": null, "folder": {"moves": moves}}))
        } else {
            FolderStep::Measure
        }
    }

    /// Why the allocation cannot have the folder yet. One that has had it needs nothing from the cluster.
    pub fn obstacle_for(self, allocation: Uid) -> Option<String> {
        let record = self.record.filter(|record| self.is_whole && record.copy.is_none());
        if record.is_some_and(|record| record.user == allocation) {
            return None;
        }
        let Some(volume) = self.volume else {
            return Some("the cluster has not listed it for this node".into());
        };
        let is_here = volume.folder().is_some_and(|(_, is)| {
            is.node == *self.here && record.is_some_and(|record| record.identity.moves >= is.moves)
        });
        if volume.metadata.deletion_timestamp.is_some() {
            Some("it is being deleted".into())
        } else if volume.is_moving() {
            Some("it is moving".into())
        } else if is_here && volume.status.phase == VolumePhase::Ready {
            self.is_in_use.then(|| "another allocation has it".into())
        } else if volume.status.message.is_empty() {
            Some("it is not ready".into())
        } else {
            Some(volume.status.message.clone())
        }
    }

    /// Why its files cannot be sent for the move of this generation, in words that follow the node's name. A task gets
    /// the folder again only under a later generation, and a copy that is proven for this one is then refused.
    pub fn obstacle_to_sending(self, generation: u64) -> Option<&'static str> {
        if self
            .volume
            .is_none_or(|volume| volume.metadata.generation != generation)
        {
            Some("has yet to hear of the move")
        } else if !self.is_whole {
            Some("does not have the data")
        } else {
            (self.is_in_use && !Bug::CopiesWhileInUse.is_planted()).then_some("is still stopping its allocation")
        }
    }
}

/// The record that a move of `volume` to this node must begin with, after any folder here is erased. None if the copy
/// that `record` has is for this very move, and so goes on.
pub fn new_copy(record: Option<&FolderRecord>, volume: &Volume) -> Option<FolderRecord> {
    let generation = volume.metadata.generation;
    let moves = volume.folder().map_or(0, |(_, is)| is.moves.saturating_add(1));
    let earlier = record
        .filter(|record| record.identity.moves == moves)
        .and_then(|record| record.copy);
    earlier
        .is_none_or(|copy| copy.generation != generation)
        .then(|| FolderRecord {
            identity: identity_of(volume, moves),
            copy: Some(CopyProgress {
                generation,
                ..CopyProgress::default()
            }),
            ..FolderRecord::default()
        })
}

/// Of the folders here, those that the cluster is not known to have a record of, or has on another node though this
/// copy is as recent. Nothing erases these.
pub fn unlisted_folders<'a>(
    here: &NodeName,
    records: impl IntoIterator<Item = &'a FolderRecord>,
    listed: impl IntoIterator<Item = &'a Volume>,
) -> Vec<UnlistedFolder> {
    let known = BTreeMap::from_iter(
        listed
            .into_iter()
            .filter_map(Volume::folder)
            .map(|(folder, is)| (folder.id, is)),
    );
    let is_unlisted = |one: &&UnlistedFolder| {
        known
            .get(&one.folder.id)
            .is_none_or(|is| is.node != *here && is.moves <= one.moves)
    };
    let whole = records
        .into_iter()
        .filter(|record| record.copy.is_none())
        .map(|record| &record.identity);
    whole.filter(is_unlisted).take(MOST_UNLISTED).cloned().collect()
}

fn identity_of(volume: &Volume, moves: u32) -> UnlistedFolder {
    let metadata = &volume.metadata;
    let folder = volume.spec.folder.as_deref().cloned().unwrap_or_default();
    UnlistedFolder {
        namespace: metadata.namespace.to_string(),
        name: metadata.name.to_string(),
        folder,
        moves,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_proven_copy_is_taken_into_use_only_if_no_other_was() {
        let here = NodeName::from("a");
        let record = FolderRecord {
            identity: UnlistedFolder {
                moves: 1,
                ..UnlistedFolder::default()
            },
            copy: Some(CopyProgress {
                is_proven: true,
                ..CopyProgress::default()
            }),
            ..FolderRecord::default()
        };
        for (phase, is_taken) in [("Creating", true), ("Ready", false)] {
            let status = json!({"phase": phase, "folder": {"node": "a", "moves": 1}});
            let volume: Volume =
                serde_json::from_value(json!({"spec": {"folder": {"node": "a"}}, "status": status})).unwrap();
            let folder = LocalFolder {
                here: &here,
                record: Some(&record),
                is_whole: false,
                is_in_use: false,
                volume: Some(&volume),
            };
            assert_eq!(matches!(folder.next_step(), FolderStep::Own(_)), is_taken, "{phase}");
        }
    }
}
