//! Finds the allocation and the task that a call is about.

use orch_api::{Allocation, JobVersion, Kind, Reason, Status, Task, Verb};

use super::dialer::Callee;
use crate::reader::Reader;
use crate::request::{RequestContext, Target};

pub(super) struct Subject {
    pub(super) allocation: Allocation,
    pub(super) tasks: Vec<Task>,
}

impl Subject {
    pub(super) async fn find(
        reader: &Reader,
        context: &RequestContext,
        target: &Target,
        verb: Verb,
    ) -> Result<Self, Status> {
        context.caller.authorize_afresh(target.access(verb)).await?;
        let state = reader.state();
        let allocation: Allocation = state
            .object(&target.key)
            .ok_or_else(|| Status::not_found(target.kind, &target.key.name))?;
        let version: JobVersion = state.object(&allocation.version_key()).unwrap_or_default();
        let group = version.spec.template.group(&allocation.spec.group);
        Ok(Self {
            tasks: group.map(|group| group.tasks.clone()).unwrap_or_default(),
            allocation,
        })
    }

    pub(super) fn callee(&self) -> Callee {
        Callee {
            name: self.allocation.spec.node_name.to_string(),
            uid: self.allocation.spec.node_uid,
        }
    }

    /// The task that the query names, if it names one.
    pub(super) fn named_task(&self, context: &RequestContext) -> Result<Option<String>, Status> {
        match context.query.text("task") {
            "" => Ok(None),
            named if self.tasks.iter().any(|task| task.name == named) => Ok(Some(named.into())),
            named => Err(self.unclear(&format!("has no task {named:?}"))),
        }
    }

    /// The task that the query names, or else the only main task.
    pub(super) fn one_task(&self, context: &RequestContext) -> Result<String, Status> {
        let main: Vec<_> = self.tasks.iter().filter(|task| task.lifecycle.is_none()).collect();
        match (self.named_task(context)?, &main[..]) {
            (Some(named), _) => Ok(named),
            (None, [only]) => Ok(only.name.to_string()),
            (None, _) => Err(self.unclear("needs a task to be named")),
        }
    }

    fn unclear(&self, predicate: &str) -> Status {
        let names: Vec<_> = self.tasks.iter().map(|task| task.name.as_str()).collect();
        let predicate = format!("{predicate}; it has {}", names.join(", "));
        Status::about(
            Reason::BadRequest,
            Kind::Allocation,
            &self.allocation.metadata.name,
            &predicate,
        )
    }
}
