//! Runs the errands of the certificates controller. Each stands alone, and reads the keys that it needs from the API.

mod advice;
mod failure;
mod keys;
mod order;
mod session;
mod transport;

use std::time::Duration;

use orch_api::wire::ingress::path_of;
use orch_api::{Certificate, Secret};
use orch_client::Client;

use self::session::Session;
use self::transport::Transport;
use super::errands::traffic;
use crate::errand::acme::{Answer, Failure, Fault, Request};

const TIMEOUT: Duration = Duration::from_secs(60);

pub(super) async fn run(client: &Client, request: Request) -> Result<Answer, Failure> {
    let answered = tokio::time::timeout(TIMEOUT, answer(client, request)).await;
    answered.unwrap_or_else(|_| Err(Failure::new(Fault::Passing, "there was no answer within a minute")))
}

async fn answer(client: &Client, request: Request) -> Result<Answer, Failure> {
    Ok(match request {
        Request::NewKey => Answer::Key(keys::generate()?),
        Request::Register(authority, email) => Answer::Account(session::register(client, &authority, &email).await?),
        Request::Read(host) => {
            let secret: Secret = client.get(&Certificate::secret_of(&host)).await?;
            Answer::Held(secret.metadata.resource_version, keys::held_in(&secret))
        }
        Request::Routes(job) => Answer::Overview(traffic(client, &job).await?),
        Request::Proxies => {
            let request = orch_client::Request::get(path_of("proxies"));
            Answer::Overview(client.send(request).await?.json().await?)
        }
        Request::Order {
            account,
            host,
            profile,
            replaces,
        } => {
            let key = keys::generate()?;
            let session = Session::resume(client, &account).await?;
            let url = order::begin(&session, host, &profile, replaces.as_deref()).await?;
            Answer::Ordered { url, key }
        }
        Request::Step {
            account,
            host,
            url,
            step,
        } => {
            let session = Session::resume(client, &account).await?;
            Answer::Progress(order::advance(client, &session, &host, url, step).await?)
        }
        Request::Advise(authority, id) => {
            let transport = Transport::to(&authority).await?;
            Answer::Advice(advice::ask(&transport, &authority.directory, &id).await?)
        }
    })
}
