//! What callers ask of agents, through whichever server the agent is connected to.

mod archive;
mod exec;
mod logs;
mod orders;
mod reach;
mod websocket;

use orch_api::{Allocation, JobVersion, Reason, Status, Task, Verb};

pub(super) use self::archive::{get as archive, invite};
pub(super) use self::exec::{over_frames as exec_over_frames, over_websocket as exec_over_websocket};
pub(super) use self::logs::get as log;
pub(super) use self::orders::{allocation_usage, node_usage, restart, signal};
use self::reach::Callee;
use super::exchange::Exchange;
use super::target::Target;

/// The allocation that a call is about.
struct Subject {
    allocation: Allocation,
    tasks: Vec<Task>,
}

impl Subject {
    async fn find(exchange: &Exchange, target: &Target, verb: Verb) -> Result<Self, Status> {
        exchange.authorize_afresh(target.access(verb)).await?;
        let state = exchange.server.cache.read();
        let allocation: Allocation =
            state.object(&target.key).ok_or_else(|| Status::not_found(target.kind, &target.key.name))?;
        let version: JobVersion = state.object(&allocation.version_key()).unwrap_or_default();
        let group = version.spec.template.group(&allocation.spec.group);
        Ok(Self { tasks: group.map(|group| group.tasks.clone()).unwrap_or_default(), allocation })
    }

    fn callee(&self) -> Callee {
        Callee { name: self.allocation.spec.node_name.to_string(), uid: self.allocation.spec.node_uid }
    }

    /// The task that the query names, if it names one.
    fn named_task(&self, exchange: &Exchange) -> Result<Option<String>, Status> {
        match exchange.query.text("task") {
            "" => Ok(None),
            named if self.tasks.iter().any(|task| task.name == named) => Ok(Some(named.into())),
            named => Err(self.unclear(&format!("has no task {named:?}"))),
        }
    }

    /// The task that the query names, or else the only main task.
    fn one_task(&self, exchange: &Exchange) -> Result<String, Status> {
        let main: Vec<_> = self.tasks.iter().filter(|task| task.lifecycle.is_none()).collect();
        match (self.named_task(exchange)?, &main[..]) {
            (Some(named), _) => Ok(named),
            (None, [only]) => Ok(only.name.to_string()),
            (None, _) => Err(self.unclear("needs a task to be named")),
        }
    }

    fn unclear(&self, predicate: &str) -> Status {
        let names: Vec<_> = self.tasks.iter().map(|task| task.name.as_str()).collect();
        let predicate = format!("{predicate}; it has {}", names.join(", "));
        Status::about(Reason::BadRequest, orch_api::Kind::Allocation, &self.allocation.metadata.name, &predicate)
    }
}
