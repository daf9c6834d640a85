//! Why a command failed, and what to do next.

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;

use orch_api::Reason;
use orch_client::{ClientError, KubeconfigError, TunnelError};
use orch_diagnosis::refusal;

use crate::text;

/// May take several lines, one for each thing that is wrong.
#[derive(Debug, thiserror::Error)]
pub enum CliError {
    /// The arguments make no sense together.
    #[error("{0}")]
    Usage(String),
    #[error("no cluster is configured{}", .0.as_ref().map(|path| format!(": {} does not exist", path.display())).unwrap_or_default())]
    NoKubeconfig(Option<PathBuf>),
    #[error(transparent)]
    Kubeconfig(#[from] KubeconfigError),
    #[error("cannot read {}: {cause}", path.display())]
    Read { path: PathBuf, cause: io::Error },
    #[error("cannot write {}: {cause}", path.display())]
    Write { path: PathBuf, cause: io::Error },
    #[error("cannot use {}: {cause}", path.display())]
    Snapshot {
        path: PathBuf,
        cause: orch_snapshot::SnapshotError,
    },
    #[error(transparent)]
    Chart(#[from] orch_chart_renderer::ChartError),
    #[error("another command has taken over the release {0:?}; see `orchctl chart history`")]
    Overtaken(String),
    #[error(transparent)]
    Randomness(#[from] orch_credentials::NoRandomness),
    #[error("no objects in {0}")]
    NoObjects(String),
    /// The input is bad, so nothing was changed.
    #[error(transparent)]
    Manifests(#[from] orch_manifest_parser::Problems),
    #[error(transparent)]
    Api(#[from] ClientError),
    #[error("{what} not found; list what there is with `{list_command}`")]
    NotFound { what: String, list_command: String },
    /// A failure that concerns one object of several.
    #[error("{object}: {cause}")]
    About { object: String, cause: Box<CliError> },
    #[error("{cause}\nstopped after {applied} of {total} objects; it is safe to apply the same files again")]
    PartlyApplied {
        applied: usize,
        total: usize,
        cause: Box<CliError>,
    },
    /// What was waited for did not happen.
    #[error("{0}")]
    Unmet(String),
    #[error("{0}")]
    NoLogs(String),
    /// An exit code that means something, such as that of the command that `exec` ran.
    #[error("{}", cause.as_ref().map(ToString::to_string).unwrap_or_default())]
    Exit { code: u8, cause: Option<Box<CliError>> },
    #[error("cannot listen on {address}: {cause}")]
    Listen { address: SocketAddr, cause: io::Error },
    #[error(transparent)]
    Tunnel(#[from] TunnelError),
    #[error("cannot write the output: {0}")]
    Output(#[from] io::Error),
    #[error("cannot start: {0}")]
    Runtime(io::Error),
    #[error("{}", .0.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n"))]
    Several(Vec<CliError>),
}

impl CliError {
    pub(crate) fn usage(message: impl Into<String>) -> Self {
        Self::Usage(message.into())
    }

    pub(crate) fn about(object: impl ToString, cause: impl Into<CliError>) -> Self {
        Self::About {
            object: object.to_string(),
            cause: Box::new(cause.into()),
        }
    }

    pub(crate) fn is_absence(&self) -> bool {
        matches!(self, Self::NotFound { .. })
            || matches!(self, Self::Api(error) if error.reason() == Some(Reason::NotFound))
    }

    /// An error, unless there are none.
    pub(crate) fn check(mut errors: Vec<CliError>) -> Result<(), CliError> {
        if errors.len() > 1 {
            Err(Self::Several(errors))
        } else {
            errors.pop().map_or(Ok(()), Err)
        }
    }

    /// A manifest that would mend it comes last, and bare, so that it can be applied as it is.
    pub(crate) fn print(&self) {
        let (words, manifests) = refusal::split(&self.to_string());
        for line in words.lines() {
            text::note(format_args!("error: {line}"));
        }
        for line in self.advice().into_iter().chain(manifests.lines()) {
            text::note(line);
        }
    }

    pub(crate) fn advice(&self) -> Option<&'static str> {
        Some(match self {
            Self::NoKubeconfig(_) | Self::Kubeconfig(_) => {
                "Start a cluster with `orch dev`, or give a server's admin.kubeconfig in --kubeconfig or $ORCH_KUBECONFIG."
            }
            Self::Listen { cause, .. } if cause.kind() == io::ErrorKind::AddrInUse => {
                "Give another port, or 0 for a free one."
            }
            Self::Manifests(_) => "Nothing was changed.",
            Self::NoObjects(_) => "Manifests in a folder end in .yaml, .yml or .json. `orchctl init` prints one.",
            Self::Api(ClientError::Unreachable(_)) => {
                "Check that the server is running, and that --kubeconfig or $ORCH_KUBECONFIG names the right cluster."
            }
            Self::Api(error) => match error.reason() {
                Some(Reason::Unauthorized) => {
                    "The kubeconfig may be old, or for another cluster. Get a fresh one from an administrator, or run \
                     `orchctl login`."
                }
                Some(Reason::Forbidden) => {
                    "Check the namespace (-n), or ask an administrator for a role that allows it."
                }
                Some(Reason::NodeUnreachable) => "Check the node with `orchctl get nodes -o wide`.",
                _ if error.is_transient() => "Try again; if this lasts, read the server's log.",
                _ => return None,
            },
            Self::About { cause, .. } | Self::PartlyApplied { cause, .. } => return cause.advice(),
            Self::Exit { cause, .. } => return cause.as_ref()?.advice(),
            Self::Several(errors) => return errors.iter().find_map(Self::advice),
            _ => return None,
        })
    }
}
