//! What DNS answers from. A cluster that was rebuilt empty knows nothing of what runs, so its silence removes no name.

use orch_api::{ObjectKey, Uid};
use orch_client::Update;

use super::Catalog;

#[derive(Default)]
pub(super) struct Directory {
    /// Unset if the last release stored it.
    pub cluster_id: Uid,
    pub present: Catalog,
    pub former: Option<FormerCluster>,
}

/// The cluster that the node was in before.
pub(super) struct FormerCluster {
    pub cluster_id: Uid,
    /// Those of its services that the present one has never offered.
    pub catalog: Catalog,
}

impl Directory {
    /// `replaced` are the clusters whose work `cluster_id` has inherited.
    pub(super) fn apply(
        &mut self,
        update: Update,
        cluster_id: Uid,
        replaced: &[Uid],
        runs_work_of: impl Fn(Uid) -> bool,
    ) {
        let is_ours = |other: Uid| other == cluster_id || other.is_unset() || replaced.contains(&other);
        let earlier = std::mem::replace(&mut self.cluster_id, cluster_id);
        if !is_ours(earlier) && self.former.is_none() {
            self.former = Some(FormerCluster {
                cluster_id: earlier,
                catalog: std::mem::take(&mut self.present),
            });
        }
        self.present.apply(update);
        let has_moved_on = |former: Uid| !self.present.is_empty() && !runs_work_of(former);
        self.former
            .take_if(|former| is_ours(former.cluster_id) || has_moved_on(former.cluster_id));
        if let Some(former) = &mut self.former {
            former.catalog.yield_to(&self.present);
        }
    }

    pub(super) fn catalog_with(&self, service: &ObjectKey) -> &Catalog {
        self.former
            .as_ref()
            .map(|former| &former.catalog)
            .filter(|former| former.has(service))
            .unwrap_or(&self.present)
    }
}

#[cfg(test)]
mod tests {
    use orch_api::{Endpoint, ObjectMeta, ServiceInstance};
    use orch_client::Change;

    use super::*;

    #[test]
    fn a_name_lasts_until_the_cluster_that_gave_it_or_its_heir_takes_it_back() {
        let [old, new] = [1, 2].map(Uid::from_random_bits);
        let listing = |names: &[&str]| {
            let endpoint = |name: &&str| {
                let services = vec![ServiceInstance {
                    name: (*name).into(),
                    ..Default::default()
                }];
                let metadata = ObjectMeta::named(ObjectKey::new("default", name));
                Change::Put(
                    Endpoint {
                        metadata,
                        services,
                        ..Default::default()
                    }
                    .into(),
                )
            };
            Update {
                reset: true,
                changes: names.iter().map(endpoint).collect(),
                ..Update::default()
            }
        };
        for (case, lists, cluster_id, replaced, runs_old_work, has_db) in [
            ("its own cluster has none", &[&[][..]][..], old, &[][..], true, false),
            ("an empty cluster", &[&[]], new, &[], false, true),
            ("another, while the old work runs", &[&["web"]], new, &[], true, true),
            ("another, once that has gone", &[&["web"]], new, &[], false, false),
            ("another that had the name too", &[&["db"], &[]], new, &[], true, false),
            ("its heir", &[&[]], new, &[old], true, false),
        ] {
            let mut directory = Directory::default();
            let db = ObjectKey::new("default", "db");
            directory.apply(listing(&["db"]), old, &[], |_| true);
            for names in lists {
                directory.apply(listing(names), cluster_id, replaced, |_| runs_old_work);
            }
            assert_eq!(
                directory.catalog_with(&db).instances(&db).count(),
                usize::from(has_db),
                "{case}"
            );
        }
    }
}
