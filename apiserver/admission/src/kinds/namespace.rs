//! The deletion of a Namespace.

use orch_api::{FieldSelector, Kind, Namespace, NamespacePhase, Reason, Status};
use orch_state::{Filter, State};

use crate::disposition::Disposition;
use crate::kinds::folders;

/// The first delete closes it. The garbage collector empties it, and deletes it again.
pub(crate) fn settle(state: &State, old: &Namespace, new: &mut Namespace) -> Result<Disposition, Status> {
    if old.metadata.deletion_timestamp.is_none() {
        folders::check_none_in(state, &new.metadata.name)?;
    }
    new.status.phase = NamespacePhase::Terminating;
    let has_any = |kind: &Kind| {
        state
            .select(&Filter::all(*kind).with(FieldSelector::NAMESPACE, &new.metadata.name))
            .next()
            .is_some()
    };
    if let Some(record) = state.unknown_kind_in(&new.metadata.name) {
        let predicate = format!("holds {record}, of a kind that this release does not know and so cannot delete");
        return Err(Status::about(
            Reason::Conflict,
            Kind::Namespace,
            &new.metadata.name,
            &predicate,
        ));
    }
    let is_empty = !Kind::ALL.iter().filter(|kind| kind.info().namespaced).any(has_any);
    Ok(if old.metadata.deletion_timestamp.is_some() && is_empty {
        Disposition::Remove
    } else {
        Disposition::Store
    })
}
