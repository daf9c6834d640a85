//! Tells the index of shared names of the changes that concern it.

use std::sync::Arc;

use orch_api::{JobVersion, Kind, Namespace, ObjectKey};
use orch_service_discovery::NameIndex;

use crate::change::Transition;
use crate::entry::Entry;

/// `stored` finds objects as they are after the change.
pub(crate) fn update_names<'a>(
    names: &mut NameIndex,
    Transition { after, deleted, .. }: &Transition,
    stored: impl Fn(Kind, &ObjectKey) -> Option<&'a Arc<Entry>>,
) {
    let update_job = |names: &mut NameIndex, key: &ObjectKey| {
        let is_kept = |name: &str| stored(Kind::JobVersion, &ObjectKey::new(&key.namespace, name)).is_some();
        names.update_job(key, || stored(Kind::Job, key)?.decoded(), is_kept);
    };
    match after.kind {
        Kind::Job => update_job(names, &after.key),
        Kind::JobVersion if NameIndex::may_have_names(&after.json) => {
            let Some(version) = after.decoded::<JobVersion>() else {
                return;
            };
            if *deleted {
                names.remove_version(&version);
            } else {
                names.add_version(&version, after.version);
            }
            update_job(names, &version.job_key());
        }
        Kind::Namespace => {
            let namespace = if *deleted { None } else { after.decoded::<Namespace>() };
            names.update_namespace(&after.key.name, namespace.as_ref());
        }
        _ => {}
    }
}
