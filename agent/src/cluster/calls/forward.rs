//! Joins a port of an allocation to its caller.

use std::time::Duration;

use orch_api::wire::forward::Destination;
use orch_api::{Reason, Status, Uid};
use orch_client::{ClientError, Tunnel};
use tokio::net::TcpStream;
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::destinations::{ConnectError, Destinations};
use super::reply::Caller;

/// Half of the node's calls, so that a pool of connections leaves room for logs and commands.
const MOST_CONNECTIONS: usize = 128;
/// Shorter than a server waits for the answer.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);

pub(crate) struct Forwarder {
    destinations: Destinations,
    places: Semaphore,
}

impl Forwarder {
    pub(crate) fn new(destinations: Destinations) -> Self {
        Self {
            destinations,
            places: Semaphore::new(MOST_CONNECTIONS),
        }
    }

    pub(super) async fn serve(
        &self,
        caller: Caller,
        allocation: Uid,
        destination: Destination,
    ) -> Result<(), ClientError> {
        let Ok(_place) = self.places.try_acquire() else {
            let message = format!("the node already forwards {MOST_CONNECTIONS} connections");
            return caller.refuse(&Status::new(Reason::TooManyRequests, message)).await;
        };
        // Before the answer, so that a caller who is refused has sent nothing, and can try another instance.
        let socket = match self.connect(allocation, &destination).await {
            Ok(socket) => socket,
            Err(status) => return caller.refuse(&status).await,
        };
        let mut reply = caller.open_reply().await?;
        let output = &reply.output;
        let tunnel = Tunnel::new(|frame| output.send(frame));
        if let Err(error) = tunnel.carry_tcp(socket, &mut reply.input).await {
            tracing::debug!(%error, "a forwarded connection broke");
        }
        reply.finish().await
    }

    async fn connect(&self, allocation: Uid, destination: &Destination) -> Result<TcpStream, Status> {
        match timeout(CONNECT_TIMEOUT, self.destinations.connect(allocation, destination)).await {
            Ok(Ok(socket)) => Ok(socket),
            Ok(Err(error @ ConnectError::Undeclared(_))) => Err(Status::new(Reason::BadRequest, error.to_string())),
            Ok(Err(error)) => Err(Status::new(Reason::Conflict, error.to_string())),
            Err(_) => Err(Status::new(
                Reason::Conflict,
                format!("the {destination} took no connection within {CONNECT_TIMEOUT:?}"),
            )),
        }
    }
}
