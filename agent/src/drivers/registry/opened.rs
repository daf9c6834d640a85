//! The drivers that the agent has opened, and which of them a call is for.

use orch_api::Task;
use orch_supervisor::TaskId;

use super::registrations::title;
use crate::drivers::DriverError;
use crate::drivers::driver::{Driver, Registration};
use crate::drivers::fingerprint::Presence;

/// In the order of their registration.
#[derive(Default)]
pub(super) struct OpenDrivers(Vec<(&'static Registration, Box<dyn Driver>)>);

impl OpenDrivers {
    pub(super) fn add(&mut self, registration: &'static Registration, driver: Box<dyn Driver>) {
        self.0.push((registration, driver));
    }

    pub(super) fn registered(&self) -> impl Iterator<Item = (&'static Registration, &dyn Driver)> {
        self.0.iter().map(|(registration, driver)| (*registration, &**driver))
    }

    pub(super) fn all(&self) -> impl DoubleEndedIterator<Item = &dyn Driver> {
        self.0.iter().map(|(_, driver)| &**driver)
    }

    /// None if it is switched off.
    pub(super) fn of_task(&self, task: &Task) -> Option<&dyn Driver> {
        self.registered()
            .find(|(registration, _)| registration.name == task.driver())
            .map(|(_, driver)| driver)
    }

    /// The task's driver, unless the node is known to lack it.
    pub(super) fn usable_for(&self, task: &Task) -> Result<&dyn Driver, DriverError> {
        match self.of_task(task) {
            Some(driver) if driver.presence() != Presence::Absent => Ok(driver),
            _ => Err(DriverError::Forbidden(format!("this node has no {}", title(task)))),
        }
    }

    pub(super) fn of_attempt(&self, id: &TaskId) -> Result<&dyn Driver, DriverError> {
        self.all()
            .rfind(|driver| driver.owns(id))
            .ok_or(DriverError::NotRunning)
    }
}
