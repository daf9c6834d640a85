//! Routes each call, and answers those about the plugin itself.

use std::convert::Infallible;
use std::sync::Arc;

use hyper::body::Incoming;
use tonic::Status;
use tonic::body::Body;
use tonic::server::Grpc;
use tonic_prost::ProstCodec;

use super::{Plugin, faults};
use crate::messages::*;

pub(super) async fn answer(
    plugin: Arc<Plugin>,
    request: http::Request<Incoming>,
) -> Result<http::Response<Body>, Infallible> {
    let call = IncomingCall { plugin, request };
    Ok(match call.request.uri().path() {
        GetPluginInfoRequest::PATH => call.with(plugin_info).await,
        GetPluginCapabilitiesRequest::PATH => call.with(services).await,
        ProbeRequest::PATH => call.with(|_, _: ProbeRequest| Ok(ProbeResponse::default())).await,
        ControllerGetCapabilitiesRequest::PATH => call.with(controller_calls).await,
        NodeGetCapabilitiesRequest::PATH => call.with(node_calls).await,
        NodeGetInfoRequest::PATH => call.with(node_info).await,
        CreateVolumeRequest::PATH => call.with(Plugin::create).await,
        DeleteVolumeRequest::PATH => call.with(Plugin::delete).await,
        ControllerPublishVolumeRequest::PATH => call.with(Plugin::attach).await,
        ControllerUnpublishVolumeRequest::PATH => call.with(Plugin::detach).await,
        NodeStageVolumeRequest::PATH => call.with(Plugin::stage).await,
        NodeUnstageVolumeRequest::PATH => call.with(Plugin::unstage).await,
        NodePublishVolumeRequest::PATH => call.with(Plugin::publish).await,
        NodeUnpublishVolumeRequest::PATH => call.with(Plugin::unpublish).await,
        other => Status::unimplemented(other).into_http(),
    })
}

struct IncomingCall {
    plugin: Arc<Plugin>,
    request: http::Request<Incoming>,
}

impl IncomingCall {
    async fn with<C: Call>(self, handler: fn(&Plugin, C) -> Result<C::Response, Status>) -> http::Response<Body> {
        let service = tower::service_fn(|request: tonic::Request<C>| {
            let plugin = self.plugin.clone();
            async move {
                let work = move || faults::around(&plugin.options, C::NAME, || handler(&plugin, request.into_inner()));
                let outcome = tokio::task::spawn_blocking(work).await;
                outcome
                    .map_err(|error| Status::internal(error.to_string()))?
                    .map(tonic::Response::new)
            }
        });
        Grpc::new(ProstCodec::default()).unary(service, self.request).await
    }
}

fn plugin_info(_: &Plugin, _: GetPluginInfoRequest) -> Result<GetPluginInfoResponse, Status> {
    Ok(GetPluginInfoResponse {
        name: "folders.orch.dev".into(),
        vendor_version: env!("CARGO_PKG_VERSION").into(),
    })
}

fn services(_: &Plugin, _: GetPluginCapabilitiesRequest) -> Result<Capabilities, Status> {
    Ok(Capabilities::of(&[
        Capabilities::CONTROLLER_SERVICE,
        Capabilities::VOLUME_ACCESSIBILITY_CONSTRAINTS,
    ]))
}

fn controller_calls(plugin: &Plugin, _: ControllerGetCapabilitiesRequest) -> Result<Capabilities, Status> {
    let mut calls = vec![
        Capabilities::CREATE_DELETE_VOLUME,
        Capabilities::PUBLISH_UNPUBLISH_VOLUME,
    ];
    calls.extend(faults::counts_writers(&plugin.options).then_some(Capabilities::CONTROLLER_SINGLE_NODE_MULTI_WRITER));
    Ok(Capabilities::of(&calls))
}

fn node_calls(plugin: &Plugin, _: NodeGetCapabilitiesRequest) -> Result<Capabilities, Status> {
    let mut calls = vec![Capabilities::STAGE_UNSTAGE_VOLUME];
    calls.extend(faults::counts_writers(&plugin.options).then_some(Capabilities::NODE_SINGLE_NODE_MULTI_WRITER));
    plugin.node().map(|_| Capabilities::of(&calls))
}

fn node_info(plugin: &Plugin, _: NodeGetInfoRequest) -> Result<NodeGetInfoResponse, Status> {
    Ok(NodeGetInfoResponse {
        node_id: plugin.node()?.into(),
        max_volumes_per_node: plugin.options.attach_limit.unwrap_or(0).into(),
        accessible_topology: plugin.options.zone.clone().map(|zone| Topology {
            segments: [("zone".into(), zone)].into(),
        }),
    })
}
