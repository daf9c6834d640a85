//! What the query and the headers of a write ask for.

use orch_admission::{UnknownFields, WriteOptions};
use orch_api::{Identity, Status};

use super::exchange::Exchange;
use super::query::Query;
use crate::writer::Writer;

const LONGEST_MANAGER: usize = 128;

pub(super) fn is_dry_run(value: &str) -> Result<bool, Status> {
    match value {
        "" => Ok(false),
        "All" => Ok(true),
        other => Err(Query::bad("dryRun", other)),
    }
}

impl Exchange {
    pub(super) fn writer(&self) -> Result<Writer<'_>, Status> {
        let dry_run = is_dry_run(self.query.text("dryRun"))?;
        Ok(Writer { server: &self.server, caller: &self.caller, fence: None, dry_run })
    }

    pub(super) fn write_options(&self) -> Result<WriteOptions, Status> {
        let unknown_fields = match self.query.text("fieldValidation") {
            "" | "Strict" => UnknownFields::Refuse,
            "Warn" => UnknownFields::Warn,
            "Ignore" => UnknownFields::Ignore,
            other => return Err(Query::bad("fieldValidation", other)),
        };
        let named = self.query.text("fieldManager");
        if named.len() > LONGEST_MANAGER || named.contains(char::is_control) {
            return Err(Query::bad("fieldManager", named));
        }
        let program = self.header("user-agent").split('/').next().filter(|name| name.len() <= LONGEST_MANAGER);
        let manager = [named, program.unwrap_or_default()].into_iter().find(|name| !name.is_empty());
        let is_own_part = matches!(self.caller, Identity::Node { .. } | Identity::Controller(_));
        Ok(WriteOptions {
            manager: (!is_own_part).then(|| manager.unwrap_or("unknown").into()),
            record_from_creation: !named.is_empty(),
            unknown_fields,
            ..WriteOptions::default()
        })
    }
}
