//! The steps of `orchctl login`. Whoever takes them has no credential yet.

use std::sync::Arc;

use axum::Extension;
use axum::extract::State;
use orch_api::wire::sign_on::{CALLBACK_PATH, Offer, Step};
use orch_api::{Reason, Status};

use crate::limits::Connection;
use crate::request::LimitedBody;
use crate::response::{Reply, json};
use crate::sign_on::{Flow, Program};

const BODY_BYTES: usize = 32 << 10;
const LOOPBACK: &str = "http://127.0.0.1:";

pub(crate) async fn offer(State(flow): State<Arc<Flow>>, Extension(connection): Extension<Arc<Connection>>) -> Reply {
    let providers = flow.offered_afresh(connection.peer.ip()).await?;
    Ok(json(&Offer { providers }))
}

pub(crate) async fn step(
    State(flow): State<Arc<Flow>>,
    Extension(connection): Extension<Arc<Connection>>,
    body: LimitedBody<BODY_BYTES>,
) -> Reply {
    let from = connection.peer.ip();
    let step = serde_json::from_slice(&body.bytes().await?);
    let step = step.map_err(|_| Status::new(Reason::BadRequest, "the body is not a step of a sign-in"))?;
    Ok(match step {
        Step::Begin { provider, port } => {
            let redirect_uri = format!("{LOOPBACK}{port}{CALLBACK_PATH}");
            json(&flow.begin(&provider, redirect_uri, Program::CommandLine, from).await?)
        }
        // The client's secret is not lent to whoever has found a code that was meant for the console.
        Step::Finish { attempt, .. } if !is_of_command_line(&attempt.redirect_uri) => {
            return Err(Status::new(Reason::BadRequest, "the sign-in was not begun here").into());
        }
        Step::Finish { attempt, answer } => json(&flow.finish(&attempt, &answer, from).await?.tokens),
        Step::Refresh {
            provider,
            refresh_token,
        } => json(&flow.refresh(&provider, &refresh_token, from).await?.tokens),
        Step::Revoke {
            provider,
            refresh_token,
        } => json(&flow.revoke(&provider, &refresh_token, from).await?),
    })
}

fn is_of_command_line(redirect_uri: &str) -> bool {
    let port = redirect_uri
        .strip_prefix(LOOPBACK)
        .and_then(|rest| rest.strip_suffix(CALLBACK_PATH));
    port.is_some_and(|port| port.parse::<u16>().is_ok())
}
