//! Whether a store is the one that a data folder served, or the beginning of a move or a restore. No I/O.

use std::fmt;

use orch_api::Uid;
use orch_store::Version;

use super::{Address, Record, Service};

#[derive(Debug, thiserror::Error)]
#[error(
    "this data folder last served the cluster {cluster_id}{place}, and {address} {objection}; start with the --etcd and \
     --region that it had, or, if this store is the one that you want, once with --switch-store"
)]
pub struct WrongStore {
    cluster_id: Uid,
    place: String,
    address: String,
    objection: Objection,
}

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
enum Objection {
    #[error("is empty")]
    Empty,
    #[error("holds another cluster, {0}")]
    OtherCluster(Uid),
    #[error("holds an outdated copy of it")]
    Outdated,
}

pub(super) enum Memory {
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

impl Memory {
    pub(super) fn judge(&self, address: &Address, found: Option<&Found>) -> Result<(), WrongStore> {
        let (cluster_id, place) = match self {
            Self::Recorded(Record { last, .. }) => (last.cluster_id, format!(" from {}", last.address)),
            Self::Inferred { cluster_id, .. } => (*cluster_id, String::new()),
        };
        let refusal = |objection| WrongStore { cluster_id, place, address: address.to_string(), objection };
        self.objection(address, found).map(refusal).map_or(Ok(()), Err)
    }

    fn objection(&self, address: &Address, found: Option<&Found>) -> Option<Objection> {
        match self {
            Self::Recorded(Record { last, left, .. }) => {
                let is_return = |left: &Service| {
                    found.is_some_and(|found| found.continues(left.cluster_id))
                        && left.objection(address, found).is_none()
                };
                last.objection(address, found).filter(|_| !left.as_ref().is_some_and(is_return))
            }
            // An embedded file that is missing or behind is what a forgotten --etcd looks like.
            Self::Inferred { cluster_id, seen } => match found {
                Some(found) if found.continues(*cluster_id) => {
                    (address.is_embedded() && found.latest < *seen).then_some(Objection::Outdated)
                }
                _ => objection_to_new(found, !address.is_embedded()),
            },
        }
    }
}

impl Service {
    fn objection(&self, address: &Address, found: Option<&Found>) -> Option<Objection> {
        match found {
            // In the same place, an earlier state is a backup that was put back. Elsewhere, it is what a move left.
            Some(found) if found.continues(self.cluster_id) => {
                let is_left_behind = found.epoch_base.0 < self.epoch_base && !address.is_same_place(&self.address);
                is_left_behind.then_some(Objection::Outdated)
            }
            // A forgotten flag begins no move.
            _ => {
                let forgets_etcd = address.is_embedded() && !self.address.is_embedded();
                objection_to_new(found, !forgets_etcd && address.region == self.address.region)
            }
        }
    }
}

/// A cluster without jobs counts as an empty store: the first server of a move makes one, and the others must follow.
fn objection_to_new(found: Option<&Found>, may_begin_here: bool) -> Option<Objection> {
    match found {
        Some(found) if found.has_jobs || !may_begin_here => Some(Objection::OtherCluster(found.cluster_id)),
        None if !may_begin_here => Some(Objection::Empty),
        _ => None,
    }
}

impl Found {
    fn continues(&self, cluster_id: Uid) -> bool {
        self.cluster_id == cluster_id || self.replaced_clusters.contains(&cluster_id)
    }
}

impl Address {
    pub(super) fn is_embedded(&self) -> bool {
        self.etcd.is_empty()
    }

    fn is_same_place(&self, other: &Self) -> bool {
        let shares_a_member = self.etcd.iter().any(|endpoint| other.etcd.contains(endpoint));
        self.region == other.region && (shares_a_member || (self.is_embedded() && other.is_embedded()))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        if self.is_embedded() {
            write!(formatter, "the embedded store (region {})", self.region)
        } else {
            write!(formatter, "etcd at {} (region {})", self.etcd.join(","), self.region)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Objection::{Empty, OtherCluster, Outdated};
    use super::*;

    const OURS: u128 = 1;
    const THEIRS: u128 = 2;
    const EPOCH: u64 = 1000;

    /// Members, separated by commas, and perhaps `/REGION`.
    fn at(text: &str) -> Address {
        let (etcd, region) = text.split_once('/').unwrap_or((text, "default"));
        Address { etcd: etcd.split_terminator(',').map(String::from).collect(), region: region.into() }
    }

    fn cluster(id: u128, epoch_base: u64, has_jobs: bool) -> Option<Found> {
        let (cluster_id, latest) = (Uid::from_random_bits(id), Version(epoch_base + 10));
        Some(Found { cluster_id, replaced_clusters: Vec::new(), epoch_base: Version(epoch_base), latest, has_jobs })
    }

    fn service(address: &str, id: u128) -> Service {
        Service { address: at(address), cluster_id: Uid::from_random_bits(id), epoch_base: EPOCH }
    }

    #[test]
    fn only_the_same_store_a_move_or_a_restore_is_accepted() {
        let other = Some(OtherCluster(Uid::from_random_bits(THEIRS)));
        let replaced_clusters = vec![Uid::from_random_bits(OURS)];
        let heir = cluster(THEIRS, EPOCH + 1, true).map(|found| Found { replaced_clusters, ..found });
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
        for (case, was, is, found, objection) in cases {
            let memory = Memory::Recorded(Record { format: 1, last: service(was, OURS), left: None });
            assert_eq!(memory.objection(&at(is), found.as_ref()), objection, "{case}");
        }
    }

    #[test]
    fn a_move_that_has_only_begun_can_be_called_off() {
        let memory = Memory::Recorded(Record { format: 1, last: service("a", THEIRS), left: Some(service("", OURS)) });
        assert_eq!(memory.objection(&at(""), cluster(OURS, EPOCH, true).as_ref()), None);
        assert_eq!(memory.objection(&at(""), None), Some(Empty));
    }

    #[test]
    fn a_folder_of_the_first_release_is_judged_by_its_highest_version() {
        let memory = Memory::Inferred { cluster_id: Uid::from_random_bits(OURS), seen: Version(EPOCH + 10) };
        let other = Some(OtherCluster(Uid::from_random_bits(THEIRS)));
        for (case, is, found, objection) in [
            ("an upgrade", "", cluster(OURS, EPOCH, true), None),
            ("an upgrade on etcd", "a", cluster(OURS, EPOCH, true), None),
            ("a move", "a", None, None),
            ("--etcd is forgotten", "", None, Some(Empty)),
            ("and an old file is there", "", cluster(OURS, EPOCH - 1, true), Some(Outdated)),
            ("another cluster's etcd", "a", cluster(THEIRS, EPOCH, true), other),
        ] {
            assert_eq!(memory.objection(&at(is), found.as_ref()), objection, "{case}");
        }
    }
}
