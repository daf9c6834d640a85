//! The controllers, each in a module of its own.

mod certificates;
mod csi;
mod drain;
mod garbage_collector;
mod heartbeat_expiry;
mod keyring;
mod node_lifecycle;
mod periodic;
mod rescheduler;
mod scheduler;

use orch_api::ControllerName;

use crate::controller::Controller;

pub(crate) fn new_controller(name: ControllerName) -> Box<dyn Controller> {
    match name {
        ControllerName::Scheduler => Box::<scheduler::RestoreBarrier<scheduler::Scheduler>>::default(),
        ControllerName::HeartbeatExpiry => Box::<heartbeat_expiry::HeartbeatExpiry>::default(),
        ControllerName::NodeLifecycle => Box::<node_lifecycle::NodeLifecycle>::default(),
        ControllerName::Rescheduler => Box::new(rescheduler::Rescheduler),
        ControllerName::Drain => Box::<drain::Drainer>::default(),
        ControllerName::Periodic => Box::new(periodic::PeriodicController),
        ControllerName::CsiAttach => Box::new(csi::CsiController::new(csi::Direction::Attach)),
        ControllerName::CsiDetach => Box::new(csi::CsiController::new(csi::Direction::Detach)),
        ControllerName::Keyring => Box::new(keyring::KeyringController),
        ControllerName::GarbageCollector => Box::<garbage_collector::GarbageCollector>::default(),
        ControllerName::Certificates => Box::<certificates::Certificates>::default(),
    }
}
