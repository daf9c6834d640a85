//! Calls to a plugin on its Unix socket.

use std::collections::BTreeMap;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::time::Duration;

use http::uri::PathAndQuery;
use hyper_util::rt::TokioIo;
use tokio::net::UnixStream;
use tonic::client::Grpc;
use tonic::transport::Endpoint;
use tonic::{Code, Request, Status};
use tonic_prost::ProstCodec;

use crate::CallError;
use crate::messages::*;

/// For the calls that only ask a plugin about itself.
const QUESTION_TIMEOUT: Duration = Duration::from_secs(5);
const LONGEST_MESSAGE: usize = 500;

/// Each call has a connection of its own, so a plugin that has restarted is reached at once.
#[derive(Clone, Debug)]
pub struct Plugin {
    socket: PathBuf,
}

/// Which of the controller's calls a plugin advertises.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ControllerFacts {
    pub creates: bool,
    pub attaches: bool,
    pub attaches_read_only: bool,
    /// Whether `CreateVolume` may be given a topology.
    pub has_topology: bool,
    /// Whether it knows the modes `SingleNodeSingleWriter` and `SingleNodeMultiWriter`.
    pub counts_writers: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NodeFacts {
    pub node_id: String,
    pub stages: bool,
    /// Whether a controller has to attach a volume first. None if the plugin has one, and does not say here.
    pub needs_attaching: Option<bool>,
    /// Whether it knows the modes `SingleNodeSingleWriter` and `SingleNodeMultiWriter`.
    pub counts_writers: bool,
    pub attach_limit: Option<u32>,
    pub topology: BTreeMap<String, String>,
}

impl Plugin {
    pub fn at(socket: impl Into<PathBuf>) -> Self {
        Self { socket: socket.into() }
    }

    /// The plugin is told the deadline too.
    pub async fn call<C: Call>(&self, request: C, timeout: Duration) -> Result<C::Response, CallError> {
        let exchange = async {
            let socket = self.socket.clone();
            let connector = tower::service_fn(move |_| connect(socket.clone()));
            let channel = Endpoint::from_static("http://localhost")
                .connect_with_connector(connector)
                .await;
            let mut grpc = Grpc::new(channel.map_err(unreachable)?);
            grpc.ready().await.map_err(unreachable)?;
            let mut request = Request::new(request);
            request.set_timeout(timeout);
            grpc.unary(request, PathAndQuery::from_static(C::PATH), ProstCodec::default())
                .await
        };
        let late = || Status::deadline_exceeded(format!("no answer within {timeout:?}"));
        let outcome = tokio::time::timeout(timeout, exchange)
            .await
            .unwrap_or_else(|_| Err(late()));
        outcome.map(tonic::Response::into_inner).map_err(|status| CallError {
            call: C::NAME,
            code: status.code(),
            message: status.message().chars().take(LONGEST_MESSAGE).collect(),
        })
    }

    /// Succeeds if the plugin is ready for calls.
    pub async fn probe(&self) -> Result<(), CallError> {
        match self.call(ProbeRequest {}, QUESTION_TIMEOUT).await?.ready {
            Some(BoolValue { value: false }) => Err(CallError {
                call: ProbeRequest::NAME,
                code: Code::Unavailable,
                message: "it is not ready".into(),
            }),
            _ => Ok(()),
        }
    }

    /// None if the plugin has no controller service.
    pub async fn controller_facts(&self) -> Result<Option<ControllerFacts>, CallError> {
        let services = self.call(GetPluginCapabilitiesRequest {}, QUESTION_TIMEOUT).await?;
        if !services.has(Capabilities::CONTROLLER_SERVICE) {
            return Ok(None);
        }
        // Each instance names the services of the plugin as a whole, also those that it does not serve.
        let calls = match self.call(ControllerGetCapabilitiesRequest {}, QUESTION_TIMEOUT).await {
            Err(error) if error.code == Code::Unimplemented => return Ok(None),
            outcome => outcome?,
        };
        Ok(Some(ControllerFacts {
            creates: calls.has(Capabilities::CREATE_DELETE_VOLUME),
            attaches: calls.has(Capabilities::PUBLISH_UNPUBLISH_VOLUME),
            attaches_read_only: calls.has(Capabilities::PUBLISH_READONLY),
            has_topology: services.has(Capabilities::VOLUME_ACCESSIBILITY_CONSTRAINTS),
            counts_writers: calls.has(Capabilities::CONTROLLER_SINGLE_NODE_MULTI_WRITER),
        }))
    }

    pub async fn node_facts(&self) -> Result<NodeFacts, CallError> {
        let services = self.call(GetPluginCapabilitiesRequest {}, QUESTION_TIMEOUT).await?;
        let calls = self.call(NodeGetCapabilitiesRequest {}, QUESTION_TIMEOUT).await?;
        // Only a plugin that attaches has to offer this one.
        let info = match self.call(NodeGetInfoRequest {}, QUESTION_TIMEOUT).await {
            Err(error) if error.code == Code::Unimplemented => NodeGetInfoResponse::default(),
            outcome => outcome?,
        };
        let needs_attaching = if services.has(Capabilities::CONTROLLER_SERVICE) {
            // An instance that is no controller may also say so with an error, or with an empty list.
            let answer = self
                .call(ControllerGetCapabilitiesRequest {}, QUESTION_TIMEOUT)
                .await
                .ok();
            let listed = answer.filter(|listed| !listed.capabilities.is_empty());
            listed.map(|listed| listed.has(Capabilities::PUBLISH_UNPUBLISH_VOLUME))
        } else {
            Some(false)
        };
        Ok(NodeFacts {
            node_id: info.node_id,
            stages: calls.has(Capabilities::STAGE_UNSTAGE_VOLUME),
            needs_attaching,
            counts_writers: calls.has(Capabilities::NODE_SINGLE_NODE_MULTI_WRITER),
            attach_limit: u32::try_from(info.max_volumes_per_node).ok().filter(|limit| *limit > 0),
            topology: info.accessible_topology.unwrap_or_default().segments,
        })
    }
}

/// A socket's address has room for only 107 bytes, so this goes through a descriptor of its folder.
async fn connect(socket: PathBuf) -> std::io::Result<TokioIo<UnixStream>> {
    let folder = std::fs::File::open(socket.parent().unwrap_or(Path::new(".")))?;
    let short =
        Path::new(&format!("/proc/self/fd/{}", folder.as_raw_fd())).join(socket.file_name().unwrap_or_default());
    UnixStream::connect(short).await.map(TokioIo::new)
}

fn unreachable(error: tonic::transport::Error) -> Status {
    let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
    Status::unavailable(format!("cannot reach the plugin: {}", causes.last().unwrap_or(&error)))
}
