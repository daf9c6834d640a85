//! An Endpoint follows from its allocation alone, and changes in the same transaction.

use bytes::Bytes;
use orch_api::{Allocation, Endpoint, Kind, ObjectMeta, ServiceInstance, Status};
use orch_state::{encode, store_key};

use crate::disposition::Disposition;

/// None if the allocation's Endpoint, or its absence, stays as it is.
pub(crate) fn companion(
    old: &Allocation,
    new: &Allocation,
    disposition: Disposition,
) -> Result<Option<(String, Option<Bytes>)>, Status> {
    let services = if disposition == Disposition::Store {
        new.offered_services()
    } else {
        &[]
    };
    if services == old.offered_services() {
        return Ok(None);
    }
    let value = (!services.is_empty())
        .then(|| encode(&endpoint(new, services).into()))
        .transpose()?;
    Ok(Some((store_key(Kind::Endpoint, &new.metadata.key()), value)))
}

fn endpoint(Allocation { metadata, spec, .. }: &Allocation, services: &[ServiceInstance]) -> Endpoint {
    let names = services
        .iter()
        .map(|service| &service.name)
        .filter(|name| Endpoint::is_service_name(name));
    let labels = names.map(|name| (Endpoint::service_label(name), ""));
    Endpoint {
        metadata: ObjectMeta {
            uid: metadata.uid,
            creation_timestamp: metadata.creation_timestamp,
            labels: labels.chain([(Allocation::JOB_LABEL.into(), &*spec.job)]).collect(),
            ..ObjectMeta::named(metadata.key())
        },
        job: spec.job.clone(),
        node_name: spec.node_name.clone(),
        services: services.to_vec(),
        ..Endpoint::default()
    }
}
