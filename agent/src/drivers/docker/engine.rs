//! The connection to Docker, and whether the node counts as having it.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use base64::Engine as _;
use base64::engine::general_purpose::{STANDARD, URL_SAFE};
use bollard::errors::Error;
use bollard::models::{ContainerCreateBody, ContainerInspectResponse, ContainerStateStatusEnum, ImageInspect};
use bollard::query_parameters::{CreateContainerOptions, KillContainerOptions, RemoveContainerOptions};
use bollard::{API_DEFAULT_VERSION, Docker};
use orch_supervisor::Signal;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::Instant;

use crate::causes::chain;
use crate::drivers::DriverError;
use crate::drivers::fingerprint::Presence;
use crate::drivers::silence::Silence;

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

/// What an engine says of itself. The default is for one that does not say.
#[derive(Clone, Default)]
pub(super) struct EngineInfo {
    pub folder: Option<PathBuf>,
    /// As Podman does.
    pub lacks_local_log: bool,
    /// Its containers run on while it is restarted.
    pub has_live_restore: bool,
}

pub(super) struct Engine {
    socket: PathBuf,
    client: Mutex<Option<Docker>>,
    /// Or when the agent started.
    answered_at: Mutex<Instant>,
    pub silence: Silence,
    pub info: Mutex<EngineInfo>,
    /// Unknown until it has answered, or been silent for longer than a blip.
    presence: Mutex<Presence>,
    presence_changes: watch::Sender<()>,
    /// Something may be left in the engine that should not be.
    needs_sweep: AtomicBool,
}

impl Engine {
    pub(super) fn new(socket: PathBuf, presence_changes: watch::Sender<()>) -> Self {
        Self {
            socket,
            client: Mutex::default(),
            answered_at: Mutex::new(Instant::now()),
            silence: Silence::default(),
            info: Mutex::default(),
            presence: Mutex::default(),
            presence_changes,
            needs_sweep: AtomicBool::new(true),
        }
    }

    pub(super) async fn refresh_info(&self) {
        let Ok(client) = self.client() else { return };
        let Ok(Ok(info)) = tokio::time::timeout(PROBE_DEADLINE, client.info()).await else {
            return;
        };
        let logs = info.plugins.and_then(|plugins| plugins.log);
        // Only Podman lacks it, and its containers are no children of its service.
        let lacks_local_log = logs.is_some_and(|all| all.iter().all(|name| name != "local"));
        *self.info.lock() = EngineInfo {
            folder: info.docker_root_dir.map(PathBuf::from),
            lacks_local_log,
            has_live_restore: lacks_local_log || info.live_restore_enabled == Some(true),
        };
    }

    pub(super) fn client(&self) -> Result<Docker, DriverError> {
        let silent = || DriverError::Unavailable(format!("Docker does not answer at {}", self.socket.display()));
        self.client.lock().clone().ok_or_else(silent)
    }

    pub(super) fn is_gone(&self) -> bool {
        self.presence() == Presence::Absent
    }

    pub(super) fn presence(&self) -> Presence {
        *self.presence.lock()
    }

    pub(super) fn request_sweep(&self) {
        self.needs_sweep.store(true, Ordering::Relaxed);
    }

    pub(super) fn take_sweep_request(&self) -> bool {
        self.needs_sweep.swap(false, Ordering::Relaxed)
    }

    /// Returns whether it answers. Each time it agrees on a version anew, as the engine may have been replaced.
    pub(super) async fn probe(&self) -> bool {
        let socket = self.socket.to_string_lossy();
        let greeting = async {
            Docker::connect_with_unix(&socket, CALL_DEADLINE.as_secs(), API_DEFAULT_VERSION)?
                .negotiate_version()
                .await
        };
        self.silence.asked();
        match tokio::time::timeout(PROBE_DEADLINE, greeting)
            .await
            .unwrap_or(Err(Error::RequestTimeoutError))
        {
            Ok(client) => {
                *self.answered_at.lock() = Instant::now();
                self.silence.answered();
                *self.client.lock() = Some(client.with_request_modifier(with_url_safe_login));
                self.set_presence(Presence::Present);
                true
            }
            Err(error) => {
                let is_certain = self.answered_at.lock().elapsed() > LONGEST_BLIP;
                if is_certain && self.set_presence(Presence::Absent) {
                    tracing::info!(
                        "this node takes no containers until Docker answers at {socket}: {}",
                        chain(&error)
                    );
                }
                false
            }
        }
    }

    /// Returns whether that is a change.
    fn set_presence(&self, presence: Presence) -> bool {
        let has_changed = std::mem::replace(&mut *self.presence.lock(), presence) != presence;
        if has_changed {
            self.presence_changes.send_replace(());
        }
        has_changed
    }

    /// Whether a mount that the agent makes is one that the engine sees.
    pub(super) async fn shares_our_mounts(&self) -> bool {
        self.pid()
            .await
            .is_some_and(|pid| shares_namespace(pid, "mnt") == Some(true))
    }

    /// Whether its addresses are the agent's. Only root may look, but an agent in a container sees no engine at all.
    pub(super) async fn shares_our_network(&self) -> bool {
        self.pid()
            .await
            .is_some_and(|pid| shares_namespace(pid, "net") != Some(false))
    }

    /// Whether a container's pid means the same to the agent.
    pub(super) async fn shares_our_processes(&self) -> Result<bool, DriverError> {
        let pid = self
            .peer()
            .await
            .ok_or(DriverError::Unavailable("Docker does not answer".into()))?
            .pid();
        Ok(pid.is_some_and(|pid| pid > 0 && shares_namespace(pid, "pid") == Some(true)))
    }

    async fn pid(&self) -> Option<i32> {
        self.peer().await?.pid().filter(|pid| *pid > 0)
    }

    async fn peer(&self) -> Option<tokio::net::unix::UCred> {
        let connecting = tokio::time::timeout(PROBE_DEADLINE, tokio::net::UnixStream::connect(&self.socket));
        connecting.await.ok()?.ok()?.peer_cred().ok()
    }

    pub(super) async fn image(&self, name: &str) -> Result<Option<ImageInspect>, DriverError> {
        match self.client()?.inspect_image(name).await {
            Err(error) if status(&error) == Some(NOT_FOUND) => Ok(None),
            outcome => Ok(Some(outcome?)),
        }
    }

    /// One that exists is no error.
    pub(super) async fn create(&self, name: &str, body: ContainerCreateBody) -> Result<(), DriverError> {
        let options = CreateContainerOptions {
            name: Some(name.into()),
            ..CreateContainerOptions::default()
        };
        match self.client()?.create_container(Some(options), body).await {
            Err(error) if status(&error) == Some(CONFLICT) => Ok(()),
            // Podman has no code of its own for a name that is taken.
            Err(error) if status(&error).is_none() || self.condition_of(name).await? == Condition::Absent => {
                Err(error.into())
            }
            _ => Ok(()),
        }
    }

    /// None if there is no such container.
    pub(super) async fn inspect(&self, container: &str) -> Result<Option<ContainerInspectResponse>, DriverError> {
        match self.client()?.inspect_container(container, None).await {
            Err(error) if status(&error) == Some(NOT_FOUND) => Ok(None),
            found => Ok(Some(found?)),
        }
    }

    pub(super) async fn condition_of(&self, container: &str) -> Result<Condition, DriverError> {
        let Some(found) = self.inspect(container).await? else {
            return Ok(Condition::Absent);
        };
        let state = found.state.unwrap_or_default();
        Ok(if state.running == Some(true) {
            Condition::Running { pid: state.pid }
        } else {
            Condition::Stopped
        })
    }

    pub(super) async fn signal(&self, container: &str, signal: Signal) -> Result<(), DriverError> {
        let options = KillContainerOptions {
            signal: signal.number().to_string(),
        };
        match self.client()?.kill_container(container, Some(options)).await {
            Err(error) if matches!(status(&error), Some(NOT_FOUND | CONFLICT)) => Err(DriverError::NotRunning),
            outcome => Ok(outcome?),
        }
    }

    /// Kills it if need be. One that does not exist is no error.
    pub(super) async fn remove(&self, container: &str) -> Result<(), DriverError> {
        let options = RemoveContainerOptions {
            v: true,
            force: true,
            link: false,
        };
        match self.client()?.remove_container(container, Some(options)).await {
            Err(error) if status(&error) == Some(NOT_FOUND) => Ok(()),
            Err(error) if status(&error) == Some(CONFLICT) => Err(DriverError::Unavailable(error.to_string())),
            outcome => Ok(outcome?),
        }
    }
}

/// Docker reads a login in the URL-safe alphabet of base64, and drops one that it cannot read. bollard writes the other.
fn with_url_safe_login<B>(mut request: http::Request<B>) -> http::Request<B> {
    if let Some(login) = request.headers_mut().get_mut("x-registry-auth")
        && let Ok(json) = STANDARD.decode(login.as_bytes())
        && let Ok(mended) = URL_SAFE.encode(json).try_into()
    {
        *login = mended;
    }
    request
}

fn shares_namespace(pid: i32, kind: &str) -> Option<bool> {
    let namespace = |process: &str| std::fs::read_link(format!("/proc/{process}/ns/{kind}")).ok();
    Some(namespace(&pid.to_string())? == namespace("self")?)
}

pub(super) fn has_started(found: &ContainerInspectResponse) -> bool {
    found
        .state
        .as_ref()
        .is_some_and(|state| state.status != Some(ContainerStateStatusEnum::CREATED))
}

pub(super) fn status(error: &Error) -> Option<u16> {
    if let Error::DockerResponseServerError { status_code, .. } = error {
        Some(*status_code)
    } else {
        None
    }
}

impl From<Error> for DriverError {
    fn from(error: Error) -> Self {
        match error {
            Error::DockerResponseServerError {
                status_code: 502..=504,
                message,
            } => Self::Unavailable(format!("Docker does not answer: {message}")),
            Error::DockerResponseServerError { message, .. } | Error::DockerStreamError { error: message } => {
                Self::Failed(message.trim().into())
            }
            Error::RequestTimeoutError
            | Error::IOError { .. }
            | Error::HyperResponseError { .. }
            | Error::HyperLegacyError { .. } => Self::Unavailable(format!("Docker does not answer: {}", chain(&error))),
            // That says nothing against the task. Podman passes through states that Docker has no word for.
            Error::JsonDataError { .. } => Self::Unavailable(format!("Docker's answer cannot be read: {error}")),
            error => Self::Failed(chain(&error)),
        }
    }
}
