//! Runs an allocation's checks, and probes its new ports.

use std::net::SocketAddr;
use std::time::Duration;

use orch_agent_core::{CheckMonitor, Event, TaskId};
use orch_api::{Check, Task, Time};
use tokio::net::TcpStream;
use tokio::time::{Instant, sleep_until, timeout};

use super::context::Context;
use super::network;
use super::probe::{self, ProbeError};
use crate::causes::chain;

const PORT_PATIENCE: Duration = Duration::from_secs(2);

pub(super) async fn repeat(context: Context, check: usize, task: usize, id: TaskId, mut monitor: CheckMonitor) {
    let check = &context.group().checks[check];
    // The wall clock may be set while the grace lasts.
    let first_at = Time::now();
    let first = Instant::now();
    loop {
        let began = Instant::now();
        // Boxed, so that a check at rest takes little memory.
        let result = Box::pin(run_once(&context, check, task, &id)).await;
        let probed = monitor.probed(check, result, first_at + first.elapsed());
        for event in probed.events {
            context.send(event);
        }
        sleep_until(began + probed.pause).await;
    }
}

async fn run_once(context: &Context, check: &Check, task: usize, id: &TaskId) -> Result<(), String> {
    if !check.command.is_empty() {
        return context.examine(task, id, &check.command, check.timeout.0).await;
    }
    let scope = context.scope(Some(context.task(task)));
    let address = scope
        .address(&check.port)
        .ok_or_else(|| format!("the port {} has no address", check.port))?;
    let probing = async {
        let Some(mut http) = check.http.clone() else {
            return probe::tcp(
                connect(context, &check.port, address).await?,
                is_proxied(context, context.task(task), address),
            )
            .await;
        };
        http.path = scope.fill(&http.path);
        for value in http.headers.values_mut() {
            value.0 = scope.fill(&value.0);
        }
        probe::http(connect(context, &check.port, address).await?, address, &http).await
    };
    let result = timeout(check.timeout.0, probing)
        .await
        .map_err(|_| format!("no answer within {}", check.timeout))?;
    result.map_err(|error| chain(&error))
}

/// `published` is where others reach the port.
async fn connect(context: &Context, port: &str, published: SocketAddr) -> Result<TcpStream, ProbeError> {
    let (address, outcome) = match network::own_address(context, port) {
        Some(own) => (own, context.services.network.connect(own).await),
        None => (published, TcpStream::connect(published).await),
    };
    outcome.map_err(|source| ProbeError::Connect { address, source })
}

/// Only on loopback does Docker's proxy, and not the kernel, carry the connection.
fn is_proxied(context: &Context, task: &Task, address: SocketAddr) -> bool {
    let has_address = context.services.network.address_of(context.uid()).is_some();
    context.group().isolates_network_of(task) && !has_address && address.ip().is_loopback()
}

/// Tells when a service may be found at its new port: once that takes connections, or if the old one takes none either.
pub(super) async fn probe_new_port(context: Context, service: String, old: String) {
    let answers = async |port: &str| {
        let Some(address) = context.scope(None).address(port) else {
            return false;
        };
        let is_proxied = context
            .group()
            .tasks
            .iter()
            .any(|task| is_proxied(&context, task, address));
        let probing = async { probe::tcp(connect(&context, port, address).await?, is_proxied).await };
        timeout(PORT_PATIENCE, probing).await.is_ok_and(|result| result.is_ok())
    };
    for new in context.group().services.iter().filter(|one| one.name == service) {
        while !answers(&new.port).await && answers(&old).await {
            tokio::time::sleep(PORT_PATIENCE).await;
        }
    }
    context.send(Event::NewPortAnswers { service });
}
