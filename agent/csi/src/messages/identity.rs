//! What a plugin says of itself.

use prost::Message;

/// Any request or response of which orch uses no field.
#[derive(Clone, PartialEq, Message)]
pub struct Empty {}

#[derive(Clone, PartialEq, Message)]
pub struct GetPluginInfoRequest {}

#[derive(Clone, PartialEq, Message)]
pub struct GetPluginInfoResponse {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(string, tag = "2")]
    pub vendor_version: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct GetPluginCapabilitiesRequest {}

#[derive(Clone, PartialEq, Message)]
pub struct ControllerGetCapabilitiesRequest {}

#[derive(Clone, PartialEq, Message)]
pub struct NodeGetCapabilitiesRequest {}

/// The three lists of capabilities have one shape.
#[derive(Clone, PartialEq, Message)]
pub struct Capabilities {
    #[prost(message, repeated, tag = "1")]
    pub capabilities: Vec<Capability>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Capability {
    #[prost(message, optional, tag = "1")]
    pub rpc: Option<CapabilityType>,
}

#[derive(Clone, PartialEq, Message)]
pub struct CapabilityType {
    #[prost(int32, tag = "1")]
    pub number: i32,
}

#[derive(Clone, PartialEq, Message)]
pub struct ProbeRequest {}

#[derive(Clone, PartialEq, Message)]
pub struct ProbeResponse {
    #[prost(message, optional, tag = "1")]
    pub ready: Option<BoolValue>,
}

#[derive(Clone, PartialEq, Message)]
pub struct BoolValue {
    #[prost(bool, tag = "1")]
    pub value: bool,
}

impl Capabilities {
    pub(crate) const CONTROLLER_SERVICE: i32 = 1;
    pub(crate) const VOLUME_ACCESSIBILITY_CONSTRAINTS: i32 = 2;
    pub(crate) const CREATE_DELETE_VOLUME: i32 = 1;
    pub(crate) const PUBLISH_UNPUBLISH_VOLUME: i32 = 2;
    pub(crate) const PUBLISH_READONLY: i32 = 8;
    pub(crate) const CONTROLLER_SINGLE_NODE_MULTI_WRITER: i32 = 13;
    pub(crate) const STAGE_UNSTAGE_VOLUME: i32 = 1;
    pub(crate) const NODE_SINGLE_NODE_MULTI_WRITER: i32 = 5;

    pub(crate) fn of(numbers: &[i32]) -> Self {
        let capability = |number: &i32| Capability {
            rpc: Some(CapabilityType { number: *number }),
        };
        Self {
            capabilities: numbers.iter().map(capability).collect(),
        }
    }

    pub(crate) fn has(&self, number: i32) -> bool {
        self.capabilities
            .iter()
            .any(|capability| capability.rpc == Some(CapabilityType { number }))
    }
}
