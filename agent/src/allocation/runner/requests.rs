//! Carries out what a user asks of the allocation.

use orch_api::{EventType, TaskState, Time};
use orch_supervisor::TaskId;

use super::Runner;
use crate::allocation::halt::Purpose;
use crate::allocation::launch;
use crate::allocation::orders::{Order, OrderError, Request};
use crate::allocation::task::TaskRecord;

impl Runner {
    pub(super) async fn answer(&mut self, request: Request) {
        if request.is_abandoned() {
            return;
        }
        self.collect_exits();
        match request {
            Request::Find(task, reply) => drop(reply.send(self.find(&task))),
            Request::Order(task, order, reply) => drop(reply.send(self.obey(task.as_deref(), order).await)),
        }
    }

    fn find(&self, name: &str) -> Result<TaskId, OrderError> {
        let tasks = self.choose(Some(name), |task| task.is(TaskState::Running))?;
        Ok(self.record.process_id(tasks[0]))
    }

    async fn obey(&mut self, name: Option<&str>, order: Order) -> Result<(), OrderError> {
        match order {
            Order::Signal(signal) => {
                let signal = launch::signal(signal);
                for index in self.choose(name, |task| task.is(TaskState::Running))? {
                    self.agent.drivers.signal(&self.record.process_id(index), signal).await?;
                    self.tell_of(index, EventType::Normal, "Signalled", &format!("was sent {signal} on request"));
                }
            }
            Order::Restart if self.record.ending.is_some() => return Err(OrderError::Ending),
            Order::Restart => {
                let now = Time::now();
                for index in self.choose(name, |task| task.is(TaskState::Running) || task.due.is_some())? {
                    self.halt(index, Purpose::Restart, now);
                    // One that waits for its restart need wait no longer.
                    self.record.tasks[index].due.iter_mut().for_each(|due| *due = now);
                }
            }
        }
        Ok(())
    }

    /// The named task, or the main tasks and sidecars. Never empty.
    fn choose(&self, name: Option<&str>, is_fit: fn(&TaskRecord) -> bool) -> Result<Vec<usize>, OrderError> {
        let tasks = &self.record.tasks;
        let is_meant = |task: &TaskRecord| name.map_or(task.is_lasting(), |name| task.status.name == name);
        let chosen: Vec<_> =
            (0..tasks.len()).filter(|index| is_meant(&tasks[*index]) && is_fit(&tasks[*index])).collect();
        match name {
            _ if !chosen.is_empty() => Ok(chosen),
            None => Err(OrderError::NothingRunning),
            Some(name) if tasks.is_empty() || tasks.iter().any(is_meant) => {
                Err(OrderError::TaskNotRunning(name.into()))
            }
            Some(name) => Err(OrderError::UnknownTask(name.into())),
        }
    }
}
