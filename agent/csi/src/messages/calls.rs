//! Pairs each request with its method and its response.

use prost::Message;

use super::controller::*;
use super::identity::*;
use super::node::*;

/// A request, and where it goes.
pub trait Call: Message + Default + 'static {
    type Response: Message + Default + 'static;
    const PATH: &str;
    const NAME: &str;
}

macro_rules! calls {
    ($($service:ident.$method:ident($request:ty) -> $response:ty;)*) => {$(
        impl Call for $request {
            type Response = $response;
            const PATH: &str = concat!("/csi.v1.", stringify!($service), "/", stringify!($method));
            const NAME: &str = stringify!($method);
        }
    )*};
}

calls! {
    Identity.GetPluginInfo(GetPluginInfoRequest) -> GetPluginInfoResponse;
    Identity.GetPluginCapabilities(GetPluginCapabilitiesRequest) -> Capabilities;
    Identity.Probe(ProbeRequest) -> ProbeResponse;
    Controller.ControllerGetCapabilities(ControllerGetCapabilitiesRequest) -> Capabilities;
    Controller.CreateVolume(CreateVolumeRequest) -> CreateVolumeResponse;
    Controller.DeleteVolume(DeleteVolumeRequest) -> Empty;
    Controller.ControllerPublishVolume(ControllerPublishVolumeRequest) -> ControllerPublishVolumeResponse;
    Controller.ControllerUnpublishVolume(ControllerUnpublishVolumeRequest) -> Empty;
    Node.NodeGetCapabilities(NodeGetCapabilitiesRequest) -> Capabilities;
    Node.NodeGetInfo(NodeGetInfoRequest) -> NodeGetInfoResponse;
    Node.NodeStageVolume(NodeStageVolumeRequest) -> Empty;
    Node.NodeUnstageVolume(NodeUnstageVolumeRequest) -> Empty;
    Node.NodePublishVolume(NodePublishVolumeRequest) -> Empty;
    Node.NodeUnpublishVolume(NodeUnpublishVolumeRequest) -> Empty;
}
