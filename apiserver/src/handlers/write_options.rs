//! What the query and the headers of a write ask for.

use orch_api::wire::Action;
use orch_api::{Identity, Reason, Status};
use orch_field_management::{PatchFormat, UnknownFields, WriteOptions};

use crate::request::{Query, RequestContext};

pub(super) const MERGE_PATCH: &str = "application/merge-patch+json";
pub(super) const STRATEGIC_PATCH: &str = "application/strategic-merge-patch+json";
const JSON_PATCH: &str = "application/json-patch+json";
const APPLY_PATCH: &str = "application/apply-patch+yaml";
const LONGEST_MANAGER: usize = 128;

pub(super) fn is_dry_run(value: &str) -> Result<bool, Status> {
    match value {
        "" => Ok(false),
        "All" => Ok(true),
        other => Err(Query::bad("dryRun", other)),
    }
}

pub(super) fn write_options(context: &RequestContext) -> Result<WriteOptions, Status> {
    let unknown_fields = match context.query.text("fieldValidation") {
        "" | "Strict" => UnknownFields::Refuse,
        "Warn" => UnknownFields::Warn,
        "Ignore" => UnknownFields::Ignore,
        other => return Err(Query::bad("fieldValidation", other)),
    };
    let named = context.query.text("fieldManager");
    if named.len() > LONGEST_MANAGER || named.contains(char::is_control) {
        return Err(Query::bad("fieldManager", named));
    }
    let program = context
        .header("user-agent")
        .split('/')
        .next()
        .filter(|name| name.len() <= LONGEST_MANAGER);
    let manager = [named, program.unwrap_or_default()]
        .into_iter()
        .find(|name| !name.is_empty());
    let is_own_part = matches!(
        context.caller.identity(),
        Identity::Node { .. } | Identity::Controller(_)
    );
    Ok(WriteOptions {
        manager: (!is_own_part).then(|| manager.unwrap_or("unknown").into()),
        record_from_creation: !named.is_empty(),
        unknown_fields,
        ..WriteOptions::default()
    })
}

pub(super) fn patch_format(context: &RequestContext, action: Action) -> Result<PatchFormat, Status> {
    let accepted = [MERGE_PATCH, STRATEGIC_PATCH, JSON_PATCH, APPLY_PATCH];
    let force = context.query.flag("force")?;
    let refuse = |message: &str| Err(Status::new(Reason::BadRequest, message));
    match context.media_type(if action == Action::PatchStatus {
        &accepted[..3]
    } else {
        &accepted
    })? {
        APPLY_PATCH if context.query.text("fieldManager").is_empty() => {
            refuse("an apply needs the parameter fieldManager")
        }
        APPLY_PATCH => Ok(PatchFormat::Apply { force }),
        _ if force => refuse("the parameter force is only for an apply"),
        JSON_PATCH => Ok(PatchFormat::Json),
        STRATEGIC_PATCH => Ok(PatchFormat::Strategic),
        _ => Ok(PatchFormat::Merge),
    }
}
