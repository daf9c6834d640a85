//! Turns writes into one store transaction, the same way for every kind.

use orch_api::wire::{Batch, Fence, Write};
use orch_api::{Bug, Identity, Kind, Lease, ObjectKey, Reason, Status};
use orch_authorization::{Access, authorize, is_own_record};
use orch_field_management::WriteOptions;
use orch_service_discovery::TakenNames;
use orch_state::{Admitted, Entry, State, fence_key};

use crate::context::Context;
use crate::object::refusal;
use crate::write::Admission;

pub fn admit(state: &State, context: &mut Context, writes: &[Write]) -> Result<Admitted, Status> {
    admit_with(state, context, writes, &WriteOptions::default())
}

pub fn admit_with(
    state: &State,
    context: &mut Context,
    writes: &[Write],
    options: &WriteOptions,
) -> Result<Admitted, Status> {
    if writes.len() > Batch::MAX_WRITES_PER_TRANSACTION {
        let message = format!(
            "a transaction may have at most {} writes",
            Batch::MAX_WRITES_PER_TRANSACTION
        );
        return Err(Status::new(Reason::RequestEntityTooLarge, message));
    }
    let mut admitted = Admitted::default();
    for write in writes {
        check_access(state, context, write)?;
    }
    if let Some(fence) = context.fence
        && !Bug::WritesAreUnfenced.is_planted()
    {
        check_fence(&mut admitted, state, fence)?;
    }
    let mut admission = Admission {
        state,
        context,
        options,
        is_only_write: writes.len() == 1,
        admitted,
        taken_names: TakenNames::default(),
    };
    for (index, write) in writes.iter().enumerate() {
        if writes[..index]
            .iter()
            .any(|earlier| (earlier.resource, &earlier.key) == (write.resource, &write.key))
        {
            return Err(refusal(
                Reason::BadRequest,
                write,
                "is written twice in one transaction",
            ));
        }
        admission.add(write)?;
    }
    Ok(admission.admitted)
}

fn check_access(state: &State, context: &Context, write: &Write) -> Result<(), Status> {
    let access = Access::of(write);
    authorize(state, context.caller, access)?;
    let info = write.resource.info();
    if !access.subresource.is_empty() && !info.has_status {
        return Err(refusal(Reason::NotFound, write, "has no status"));
    }
    if info.namespaced == write.key.namespace.is_empty() {
        let predicate = if info.namespaced {
            "needs a namespace"
        } else {
            "cannot have a namespace"
        };
        return Err(refusal(Reason::BadRequest, write, predicate));
    }
    if let Identity::Controller(name) = context.caller
        && !is_own_record(*name, access)
        && context.fence.is_none_or(|fence| fence.lease != name.as_str())
    {
        return Err(Status::new(
            Reason::Forbidden,
            format!("{} must send the term of its lease", context.caller),
        ));
    }
    Ok(())
}

fn check_fence(admitted: &mut Admitted, state: &State, fence: &Fence) -> Result<(), Status> {
    // This is asked for each of a batch's thousands of transactions, so the lease is not decoded.
    let is_held = |lease: &Entry| {
        lease.field(Lease::HOLDER_FIELD) == fence.holder && lease.field(Lease::TERM_FIELD).parse() == Ok(fence.term)
    };
    if !state
        .get(Kind::Lease, &ObjectKey::global(&fence.lease))
        .is_some_and(|lease| is_held(lease))
    {
        return Err(Status::about(
            Reason::Deposed,
            Kind::Lease,
            &fence.lease,
            &format!("has left term {}", fence.term),
        ));
    }
    admitted
        .conditions
        .insert(fence_key(&fence.lease), state.fence_version(&fence.lease));
    Ok(())
}
