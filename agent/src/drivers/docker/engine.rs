//! The connection to Docker, and whether the node counts as having it.

use std::path::PathBuf;
use std::time::Duration;

use bollard::errors::Error;
use bollard::query_parameters::{KillContainerOptions, RemoveContainerOptions};
use bollard::{API_DEFAULT_VERSION, Docker};
use orch_supervisor::Signal;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::Instant;

use crate::drivers::DriverError;
use crate::error::chain;

/// Until the answer to a call begins. Making a container from a large image can take most of it.
const CALL_DEADLINE: Duration = Duration::from_secs(120);
const PROBE_DEADLINE: Duration = Duration::from_secs(10);
/// An engine that is away for less, as when it is restarted, changes nothing about the node.
const LONGEST_BLIP: Duration = Duration::from_secs(60);

pub(super) const NOT_FOUND: u16 = 404;
pub(super) const CONFLICT: u16 = 409;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Condition {
    Absent,
    Stopped,
    Running { pid: Option<i64> },
}

pub(super) struct Engine {
    socket: PathBuf,
    client: Mutex<Option<Docker>>,
    /// Or when the agent started.
    heard_at: Mutex<Instant>,
    /// None until it has answered, or been silent for longer than a blip.
    pub presence: watch::Sender<Option<bool>>,
}

impl Engine {
    pub(super) fn new(socket: PathBuf) -> Self {
        Self { socket, client: Mutex::new(None), heard_at: Mutex::new(Instant::now()), presence: Default::default() }
    }

    pub(super) fn client(&self) -> Result<Docker, DriverError> {
        let silent = || DriverError::Unavailable(format!("Docker does not answer at {}", self.socket.display()));
        self.client.lock().clone().ok_or_else(silent)
    }

    pub(super) fn is_gone(&self) -> bool {
        *self.presence.borrow() == Some(false)
    }

    /// Returns whether it answers. Each time it agrees on a version anew, as the engine may have been replaced.
    pub(super) async fn probe(&self) -> bool {
        let socket = self.socket.to_string_lossy();
        let greeting = async {
            Docker::connect_with_unix(&socket, CALL_DEADLINE.as_secs(), API_DEFAULT_VERSION)?.negotiate_version().await
        };
        let outcome = tokio::time::timeout(PROBE_DEADLINE, greeting).await.unwrap_or(Err(Error::RequestTimeoutError));
        if outcome.is_ok() {
            *self.heard_at.lock() = Instant::now();
        }
        let is_present = outcome.is_ok();
        if let Ok(client) = &outcome {
            *self.client.lock() = Some(client.clone());
        }
        let is_certain = is_present || self.heard_at.lock().elapsed() > LONGEST_BLIP;
        let is_news = is_certain && self.presence.send_if_modified(|was| was.replace(is_present) != Some(is_present));
        if let (Err(error), true) = (&outcome, is_news) {
            tracing::info!("this node takes no containers until Docker answers at {socket}: {}", chain(error));
        }
        is_present
    }

    /// Whether a mount that the agent makes is one that the engine sees.
    pub(super) async fn shares_our_mounts(&self) -> bool {
        self.pid().await.is_some_and(|pid| shares_namespace(pid, "mnt") == Some(true))
    }

    /// Whether its addresses are the agent's. Only root may look, but an agent in a container sees no engine at all.
    pub(super) async fn shares_our_network(&self) -> bool {
        self.pid().await.is_some_and(|pid| shares_namespace(pid, "net") != Some(false))
    }

    async fn pid(&self) -> Option<i32> {
        let connecting = tokio::time::timeout(PROBE_DEADLINE, tokio::net::UnixStream::connect(&self.socket));
        connecting.await.ok()?.ok()?.peer_cred().ok()?.pid().filter(|pid| *pid > 0)
    }

    pub(super) async fn condition_of(&self, container: &str) -> Result<Condition, DriverError> {
        let state = match self.client()?.inspect_container(container, None).await {
            Err(error) if status(&error) == Some(NOT_FOUND) => return Ok(Condition::Absent),
            found => found?.state.unwrap_or_default(),
        };
        Ok(if state.running == Some(true) { Condition::Running { pid: state.pid } } else { Condition::Stopped })
    }

    pub(super) async fn signal(&self, container: &str, signal: Signal) -> Result<(), DriverError> {
        let options = KillContainerOptions { signal: signal.number().to_string() };
        match self.client()?.kill_container(container, Some(options)).await {
            Err(error) if matches!(status(&error), Some(NOT_FOUND | CONFLICT)) => Err(DriverError::NotRunning),
            outcome => Ok(outcome?),
        }
    }

    /// Kills it if need be. One that does not exist is no error.
    pub(super) async fn remove(&self, container: &str) -> Result<(), DriverError> {
        let options = RemoveContainerOptions { v: true, force: true, link: false };
        match self.client()?.remove_container(container, Some(options)).await {
            Err(error) if status(&error) == Some(NOT_FOUND) => Ok(()),
            Err(error) if status(&error) == Some(CONFLICT) => Err(DriverError::Unavailable(error.to_string())),
            outcome => Ok(outcome?),
        }
    }
}

fn shares_namespace(pid: i32, kind: &str) -> Option<bool> {
    let namespace = |process: &str| std::fs::read_link(format!("/proc/{process}/ns/{kind}")).ok();
    Some(namespace(&pid.to_string())? == namespace("self")?)
}

pub(super) fn status(error: &Error) -> Option<u16> {
    if let Error::DockerResponseServerError { status_code, .. } = error { Some(*status_code) } else { None }
}

impl From<Error> for DriverError {
    fn from(error: Error) -> Self {
        match error {
            Error::DockerResponseServerError { status_code: 502..=504, message } => {
                Self::Unavailable(format!("Docker does not answer: {message}"))
            }
            Error::DockerResponseServerError { message, .. } | Error::DockerStreamError { error: message } => {
                Self::Failed(message.trim().into())
            }
            Error::RequestTimeoutError
            | Error::IOError { .. }
            | Error::HyperResponseError { .. }
            | Error::HyperLegacyError { .. } => Self::Unavailable(format!("Docker does not answer: {}", chain(&error))),
            error => Self::Failed(chain(&error)),
        }
    }
}
