//! Has a driver start a task.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::future::OptionFuture;
use orch_agent_core::{Attempt, Event, Launch, LaunchOutcome, task_id};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::context::Context;
use super::{launch, network};
use crate::causes::chain;

const DRIVER_RETRY: Duration = Duration::from_millis(250);
const UNDO_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) async fn run(
    context: Context,
    order: Launch,
    environment: BTreeMap<String, String>,
    called_off: CancellationToken,
) {
    let drivers = &context.services.drivers;
    let task = context.task(order.task);
    let given_up = async {
        let _ = timeout(order.limit, called_off.cancelled()).await;
        OptionFuture::from(order.patience.map(sleep)).await
    };
    let answer = tokio::select! {
        outcome = start(&context, &order, environment) => Some(outcome),
        Some(()) = given_up => None,
    };
    let outcome = match answer {
        Some(Ok(attempt)) => LaunchOutcome::Started {
            runtime_id: drivers.inspect(&attempt.id).runtime_id,
            attempt,
        },
        Some(Err(cause)) => LaunchOutcome::Failed(cause),
        None => {
            let _ = timeout(
                UNDO_TIMEOUT,
                drivers.undo_start(&task_id(context.uid(), &task.name, order.attempt)),
            )
            .await;
            LaunchOutcome::GivenUp
        }
    };
    context.send(Event::Launched {
        task: order.task,
        outcome,
    });
}

/// Returns only when it is certain whether the task started.
async fn start(context: &Context, order: &Launch, environment: BTreeMap<String, String>) -> Result<Attempt, String> {
    let mut launch = launch::describe(context, order.task, order.attempt, environment).await?;
    let pinned = (!order.image.is_empty()).then(|| orch_api::Task {
        image: order.image.clone(),
        ..launch.task.clone()
    });
    launch.task = pinned.as_ref().unwrap_or(launch.task);
    loop {
        let outcome = match network::attach(context, &launch).await {
            Ok(given) => {
                launch.service_network = given;
                context.services.drivers.start(&launch).await
            }
            Err(error) => Err(error),
        };
        match outcome {
            Err(error) if error.is_transient() => context.send(Event::Progress {
                task: order.task,
                line: error.to_string(),
            }),
            outcome => return outcome.map_err(|error| chain(&error)),
        }
        sleep(DRIVER_RETRY).await;
    }
}
