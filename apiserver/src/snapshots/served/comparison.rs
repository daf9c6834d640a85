//! Whether a store is the one that a data folder served, or the beginning of a move or a restore. No I/O.

use orch_api::Uid;
use orch_store::Version;

use super::record::{Address, Binding, Record};

#[derive(Debug, thiserror::Error)]
#[error(
    "this data folder last served the cluster {cluster_id}{place}, and {address} {mismatch}; start with the --etcd and \
     --region that it had, or, if this store is the one that you want, once with --switch-store"
)]
pub struct WrongStore {
    cluster_id: Uid,
    place: String,
    address: String,
    mismatch: Mismatch,
}

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
enum Mismatch {
    #[error("is empty")]
    Empty,
    #[error("holds another cluster, {0}")]
    OtherCluster(Uid),
    #[error("holds an outdated copy of it")]
    Outdated,
}

pub(super) enum Expected {
    Recorded(Record),
    /// The first release noted no store, but only how far its cluster had come.
    Inferred {
        cluster_id: Uid,
        seen: Version,
    },
}

/// The cluster that a store holds.
pub(super) struct Found {
    pub cluster_id: Uid,
    pub replaced_clusters: Vec<Uid>,
    pub epoch_base: Version,
    pub latest: Version,
    pub has_jobs: bool,
}

impl Expected {
    pub(super) fn check(&self, address: &Address, found: Option<&Found>) -> Result<(), WrongStore> {
        let (cluster_id, place) = match self {
            Self::Recorded(Record { last, .. }) => (last.cluster_id, format!(" from {}", last.address)),
            Self::Inferred { cluster_id, .. } => (*cluster_id, String::new()),
        };
        let refusal = |mismatch| WrongStore {
            cluster_id,
            place,
            address: address.to_string(),
            mismatch,
        };
        self.mismatch(address, found).map(refusal).map_or(Ok(()), Err)
    }

    fn mismatch(&self, address: &Address, found: Option<&Found>) -> Option<Mismatch> {
        match self {
            Self::Recorded(Record { last, left, .. }) => {
                let is_return = |left: &Binding| {
                    found.is_some_and(|found| found.continues(left.cluster_id))
                        && mismatch_with(left, address, found).is_none()
                };
                if left.as_ref().is_some_and(is_return) {
                    None
                } else {
                    mismatch_with(last, address, found)
                }
            }
            // An embedded file that is missing or behind is what a forgotten --etcd looks like.
            Self::Inferred { cluster_id, seen } => match found {
                Some(found) if found.continues(*cluster_id) => {
                    (address.is_embedded() && found.latest < *seen).then_some(Mismatch::Outdated)
                }
                _ => mismatch_to_new(found, !address.is_embedded()),
            },
        }
    }
}

fn mismatch_with(binding: &Binding, address: &Address, found: Option<&Found>) -> Option<Mismatch> {
    match found {
        // In the same place, an earlier state is a backup that was put back. Elsewhere, it is what a move left.
        Some(found) if found.continues(binding.cluster_id) => {
            let is_left_behind = found.epoch_base.0 < binding.epoch_base && !address.is_same_place(&binding.address);
            is_left_behind.then_some(Mismatch::Outdated)
        }
        // A forgotten flag begins no move.
        _ => {
            let forgets_etcd = address.is_embedded() && !binding.address.is_embedded();
            mismatch_to_new(found, !forgets_etcd && address.region == binding.address.region)
        }
    }
}

/// A cluster without jobs counts as an empty store: the first server of a move makes one, and the others must follow.
fn mismatch_to_new(found: Option<&Found>, may_begin_here: bool) -> Option<Mismatch> {
    match found {
        Some(found) if found.has_jobs || !may_begin_here => Some(Mismatch::OtherCluster(found.cluster_id)),
        None if !may_begin_here => Some(Mismatch::Empty),
        _ => None,
    }
}

impl Found {
    fn continues(&self, cluster_id: Uid) -> bool {
        self.cluster_id == cluster_id || self.replaced_clusters.contains(&cluster_id)
    }
}

#[cfg(test)]
mod tests {
    use super::Mismatch::{Empty, OtherCluster, Outdated};
    use super::*;

    const OURS: u128 = 1;
    const THEIRS: u128 = 2;
    const EPOCH: u64 = 1000;

    /// Members, separated by commas, and perhaps `/REGION`.
    fn at(text: &str) -> Address {
        let (etcd, region) = text.split_once('/').unwrap_or((text, "default"));
        Address {
            etcd: etcd.split_terminator(',').map(String::from).collect(),
            region: region.into(),
        }
    }

    fn cluster(id: u128, epoch_base: u64, has_jobs: bool) -> Option<Found> {
        let cluster_id = Uid::from_random_bits(id);
        let latest = Version(epoch_base + 10);
        Some(Found {
            cluster_id,
            replaced_clusters: Vec::new(),
            epoch_base: Version(epoch_base),
            latest,
            has_jobs,
        })
    }

    fn binding(address: &str, id: u128) -> Binding {
        Binding {
            address: at(address),
            cluster_id: Uid::from_random_bits(id),
            epoch_base: EPOCH,
        }
    }

    #[test]
    fn only_the_same_store_a_move_or_a_restore_is_accepted() {
        let other = Some(OtherCluster(Uid::from_random_bits(THEIRS)));
        let replaced_clusters = vec![Uid::from_random_bits(OURS)];
        let heir = cluster(THEIRS, EPOCH + 1, true).map(|found| Found {
            replaced_clusters,
            ..found
        });
        #[rustfmt::skip]
        let cases = [
            ("a restart",                        "",    "",     cluster(OURS, EPOCH, true),     None),
            ("the embedded file is gone",        "",    "",     None,                           None),
            ("an old embedded file is put back", "",    "",     cluster(OURS, EPOCH - 1, true), None),
            ("another cluster's file",           "",    "",     cluster(THEIRS, EPOCH, true),   other),
            ("a move to etcd begins",            "",    "a",    None,                           None),
            ("other servers finished the move",  "",    "a",    cluster(OURS, EPOCH + 1, true), None),
            ("the etcd that it moved away from", "",    "a",    cluster(OURS, EPOCH - 1, true), Some(Outdated)),
            ("--etcd is forgotten",              "a",   "",     None,                           Some(Empty)),
            ("and an old file is there",         "a",   "",     cluster(OURS, EPOCH - 1, true), Some(Outdated)),
            ("or an unused one",                 "a",   "",     cluster(THEIRS, EPOCH, false),  other),
            ("--region is forgotten",            "a/x", "a",    None,                           Some(Empty)),
            ("another region's cluster",         "a",   "a/x",  cluster(THEIRS, EPOCH, true),   other),
            ("every endpoint has changed",       "a,b", "c",    cluster(OURS, EPOCH, true),     None),
            ("an old backup of etcd",            "a,b", "b,c",  cluster(OURS, EPOCH - 1, true), None),
            ("the etcd before this one",         "a",   "b",    cluster(OURS, EPOCH - 1, true), Some(Outdated)),
            ("etcd was lost",                    "a",   "a",    None,                           None),
            ("another server came first",        "a",   "b",    cluster(THEIRS, EPOCH, false),  None),
            ("another cluster's etcd",           "a",   "b",    cluster(THEIRS, EPOCH, true),   other),
            ("a restore changed the id",         "a",   "a",    heir,                           None),
        ];
        for (case, was, is, found, mismatch) in cases {
            let expected = Expected::Recorded(Record {
                format: 1,
                last: binding(was, OURS),
                left: None,
            });
            assert_eq!(expected.mismatch(&at(is), found.as_ref()), mismatch, "{case}");
        }
    }

    #[test]
    fn a_move_that_has_only_begun_can_be_called_off() {
        let expected = Expected::Recorded(Record {
            format: 1,
            last: binding("a", THEIRS),
            left: Some(binding("", OURS)),
        });
        assert_eq!(expected.mismatch(&at(""), cluster(OURS, EPOCH, true).as_ref()), None);
        assert_eq!(expected.mismatch(&at(""), None), Some(Empty));
    }

    #[test]
    fn a_folder_of_the_first_release_is_checked_by_its_highest_version() {
        let expected = Expected::Inferred {
            cluster_id: Uid::from_random_bits(OURS),
            seen: Version(EPOCH + 10),
        };
        let other = Some(OtherCluster(Uid::from_random_bits(THEIRS)));
        for (case, is, found, mismatch) in [
            ("an upgrade", "", cluster(OURS, EPOCH, true), None),
            ("an upgrade on etcd", "a", cluster(OURS, EPOCH, true), None),
            ("a move", "a", None, None),
            ("--etcd is forgotten", "", None, Some(Empty)),
            (
                "and an old file is there",
                "",
                cluster(OURS, EPOCH - 1, true),
                Some(Outdated),
            ),
            ("another cluster's etcd", "a", cluster(THEIRS, EPOCH, true), other),
        ] {
            assert_eq!(expected.mismatch(&at(is), found.as_ref()), mismatch, "{case}");
        }
    }
}
