//! Tells a container's own end from a stop by the engine. Both can leave the exit code 0.
//!
//! Only the engine's events say which it was, and it keeps the last few of those in memory.

use std::collections::HashMap;
use std::sync::atomic::Ordering;
use std::time::Duration;

use bollard::models::EventMessage;
use bollard::query_parameters::EventsOptions;
use futures::StreamExt;
use jiff::Timestamp;
use orch_supervisor::{Exit, Outcome, Signal, StoppedBy};

use crate::drivers::DriverError;
use crate::drivers::docker::containers::Container;
use crate::drivers::docker::engine::Engine;
use crate::drivers::docker::record::Record;

const EVENTS_KEPT: usize = 256;
const PATIENCE: Duration = Duration::from_secs(10);

/// `was_left_running` if this agent saw it run until the engine went away.
pub(super) async fn explain(
    engine: &Engine,
    container: &Container,
    exit: Exit,
    was_left_running: bool,
) -> Result<Exit, DriverError> {
    let record = container.record();
    if record.stopping.is_some() || exit.outcome == Outcome::Lost || exit.out_of_memory {
        return Ok(exit);
    }
    let interrupted = Exit {
        stopped_by: Some(StoppedBy::Supervisor),
        ..exit
    };
    let Some(before) = events_until(engine, exit.finished_at).await? else {
        return Ok(exit);
    };
    if before.iter().any(|event| is_stop_of(&record, event)) && !container.was_signalled.load(Ordering::Relaxed) {
        return Ok(interrupted);
    }
    if !before.is_empty() || !container.has_gap.load(Ordering::Relaxed) || engine.info.lock().has_live_restore {
        return Ok(exit);
    }
    // It remembers nothing from before the end. Unless newer events have pushed that out, it has restarted since.
    let has_restarted = events_until(engine, Timestamp::now())
        .await?
        .is_some_and(|all| all.len() < EVENTS_KEPT);
    Ok(if !has_restarted {
        exit
    } else if was_left_running {
        interrupted
    } else {
        Exit {
            is_unseen: exit.outcome == Outcome::Exited(0),
            ..exit
        }
    })
}

/// None if the engine does not tell.
async fn events_until(engine: &Engine, until: Timestamp) -> Result<Option<Vec<EventMessage>>, DriverError> {
    let until = format!("{}.{:09}", until.as_second(), until.subsec_nanosecond());
    let options = EventsOptions {
        since: Some("1".into()),
        until: Some(until),
        filters: Some(HashMap::new()),
    };
    let events = engine.client()?.events(Some(options)).collect::<Vec<_>>();
    let Ok(events) = tokio::time::timeout(PATIENCE, events).await else {
        return Ok(None);
    };
    match events.into_iter().collect::<Result<_, _>>().map_err(DriverError::from) {
        Err(error) if error.is_transient() => Err(error),
        outcome => Ok(outcome.ok()),
    }
}

/// `docker stop` begins with the container's stop signal. Any other signal is no request to end.
fn is_stop_of(record: &Record, event: &EventMessage) -> bool {
    let Some(actor) = event.actor.as_ref().filter(|actor| actor.id == record.container) else {
        return false;
    };
    let signal = actor
        .attributes
        .as_ref()
        .and_then(|all| all.get("signal")?.parse::<Signal>().ok());
    event.action.as_deref() == Some("kill") && signal == Some(record.stop.signal)
}
