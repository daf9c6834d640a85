//! Follows the API's stream of records and questions, for ever.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use orch_api::Reason;
use orch_api::wire::ingress::{Message, Reply, path_of};
use orch_backoff::Backoff;
use orch_client::{Client, ClientError, Request};
use tokio::task::JoinSet;

use super::knowledge::Control;

pub(crate) async fn follow(control: Arc<Control>, client: Client) {
    // A server counts on a proxy that it has lost being back within a second.
    let mut backoff = Backoff::new(Duration::from_millis(20), Duration::from_millis(500));
    let mut last_complaint = String::new();
    loop {
        let outcome = follow_one_stream(&control, &client).await;
        if control.is_connected.swap(false, Relaxed) {
            backoff.reset();
            last_complaint.clear();
        }
        if let Err(error) = &outcome
            && matches!(error.reason(), Some(Reason::Unauthorized | Reason::Forbidden))
        {
            *control.refusal.lock() = Some(error.to_string());
        }
        if let Err(error) = outcome
            && std::mem::replace(&mut last_complaint, error.to_string()) != last_complaint
        {
            tracing::warn!(%error, "cannot hear of changes, and goes on with the routes that it has");
        }
        backoff.wait().await;
    }
}

async fn follow_one_stream(control: &Arc<Control>, client: &Client) -> Result<(), ClientError> {
    let mut stream = client.send(Request::get(path_of("ingress"))).await?;
    *control.refusal.lock() = None;
    let mut answering = JoinSet::new();
    let mut enlisting = JoinSet::new();
    while let Some(line) = stream.line().await? {
        match serde_json::from_slice(&line).map_err(|error| ClientError::Malformed(error.to_string()))? {
            Message::Update(update) => {
                control.apply(update);
                if !control.is_connected.swap(true, Relaxed) {
                    tracing::info!("has the routes from the API");
                }
                enlisting.try_join_next();
                if enlisting.is_empty() && control.unenlisted_place().is_some() {
                    enlisting.spawn(enlist(control.clone(), client.clone()));
                }
            }
            Message::Question(id, question) => {
                while answering.try_join_next().is_some() {}
                let (control, client) = (control.clone(), client.clone());
                answering.spawn(async move {
                    let answer = control.answer(question).await;
                    reply(&client, Reply::Answer(id, answer.into())).await;
                });
            }
        }
    }
    Ok(())
}

async fn enlist(control: Arc<Control>, client: Client) {
    let mut backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(30));
    while let Some(place) = control.unenlisted_place() {
        reply(&client, Reply::Enlist(place.node, place.namespace)).await;
        backoff.wait().await;
    }
}

async fn reply(client: &Client, reply: Reply) {
    let request = Request::post(path_of("ingress")).json(&reply).repeatable();
    if let Err(error) = client.send(request).await {
        tracing::warn!(%error, "cannot reply to the API");
    }
}
