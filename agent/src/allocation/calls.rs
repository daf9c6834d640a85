//! Makes the calls that a runner waits for.

use orch_agent_core::{Call, CallError};
use orch_api::Uid;

use super::services::Services;
use crate::causes::chain;
use crate::drivers::DriverError;
use crate::templates::erase_secrets;

pub(super) async fn make(services: &Services, allocation: Uid, call: Call) -> Result<(), CallError> {
    let Services { drivers, folders, .. } = services;
    let failed = |error: std::io::Error| CallError::Failed(error.to_string());
    match call {
        Call::Stop { attempt, policy } => drivers.stop(&attempt, policy).await.map_err(of_driver),
        Call::Signal { attempt, signal } => drivers.signal(&attempt, signal).await.map_err(of_driver),
        Call::EraseSecrets(erasure) => erase_secrets(folders, allocation, erasure).await.map_err(failed),
        Call::Release { has_plugins } => {
            if has_plugins {
                services.volumes.plugins.remove_sockets(allocation).await;
            }
            drivers.release(allocation).await.map_err(of_driver)
        }
        Call::RemoveFolder => folders.remove(allocation).await.map(drop).map_err(failed),
        Call::Forget(attempts) => {
            for attempt in attempts {
                drivers.forget(&attempt).await;
            }
            Ok(())
        }
    }
}

fn of_driver(error: DriverError) -> CallError {
    match error {
        DriverError::NotRunning => CallError::NotRunning,
        error if error.is_transient() => CallError::Unavailable(chain(&error)),
        error => CallError::Failed(chain(&error)),
    }
}
