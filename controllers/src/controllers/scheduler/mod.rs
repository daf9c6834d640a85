//! Keeps each job's allocations in line with its spec. The choices themselves are in `orch_scheduling`.

mod readers;
mod reconciler;
mod restore_barrier;
mod traffic;
mod writes;

pub(super) use reconciler::Scheduler;
pub(super) use restore_barrier::RestoreBarrier;
