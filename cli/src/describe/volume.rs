//! Where a volume is, and what it waits for.

use orch_api::Volume;

use super::page::Page;

pub(super) fn describe(page: &mut Page, volume: &Volume) {
    let Volume { spec, status, .. } = volume;
    page.field("Status", volume.display_status());
    page.field("Message", &status.message);
    if let Some((folder, is)) = volume.folder() {
        page.field("Kind", folder.describe());
        page.field(
            "Instance",
            format_args!(
                "{} of the group {} of the job {}",
                folder.index, folder.group, folder.job
            ),
        );
        page.field("Node", &is.node);
        page.fields("Moving to", volume.destination().map(ToString::to_string));
        page.fields("Old copies on", is.left_on.iter().map(ToString::to_string));
        page.fields("Size", is.size.map(|size| size.approximate()));
        return page.field("Id", folder.id);
    }
    page.field("Plugin", &spec.plugin);
    page.field("Id", &status.external_id);
    page.fields(
        "Capacity",
        status.capacity.or(spec.capacity).map(|size| size.approximate()),
    );
    page.field("Access", format_args!("{:?}", spec.access_mode));
    page.field("Reclaim", format!("{:?}", spec.reclaim).to_lowercase());
    page.field("Secret", &spec.secret);
    let places = status
        .topology
        .iter()
        .map(|place| Vec::from_iter(place.iter().map(|(key, value)| format!("{key}={value}"))));
    page.fields("Topology", places.map(|segments| segments.join(",")));
    page.fields(
        "Call",
        status
            .call
            .iter()
            .map(|call| format!("{}, made by {}", call.step, call.caller.name)),
    );

    let claims = status.claims.iter().map(|claim| {
        let access = if claim.read_only { "read" } else { "write" };
        [
            claim.allocation.clone(),
            claim.node.name.to_string(),
            access.into(),
            format!("{:?}", claim.state),
        ]
    });
    page.table("Claims", ["ALLOCATION", "NODE", "ACCESS", "STATE"], claims.collect());
    let attachments = status
        .attachments
        .iter()
        .map(|one| [one.node.name.to_string(), format!("{:?}", one.state)]);
    page.table("Attachments", ["NODE", "STATE"], attachments.collect());
    let failures = status.failures.iter().map(|failure| {
        let next_try = failure
            .next_try
            .map_or("after a change".into(), |at| at.whole_seconds().to_string());
        [
            failure.step.to_string(),
            failure.attempts.to_string(),
            next_try,
            failure.last_error.clone(),
        ]
    });
    page.table(
        "Failing steps",
        ["STEP", "ATTEMPTS", "NEXT TRY", "LAST ERROR"],
        failures.collect(),
    );
}
