//! All of a volume's progress. Controllers decide each call and store it here, and an agent makes it.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use crate::kinds::prelude::*;
use crate::{Bytes, FolderStatus, NodeName};

fields! {
    pub struct VolumeStatus {
        pub phase: VolumePhase = VolumePhase::Pending,
        /// What it is doing or waiting for. Empty at rest.
        pub message: String,
        /// The plugin's id for it.
        pub external_id: String,
        pub capacity: Option<Bytes>,
        /// The plugin's volume context.
        pub context: BTreeMap<String, String>,
        /// A node must match one of these. Empty if any will do.
        pub topology: Vec<BTreeMap<String, String>>,
        /// Oldest first.
        pub claims: Vec<Claim>,
        pub attachments: Vec<Attachment>,
        /// The one call that is due or under way.
        pub call: Option<VolumeCall>,
        /// The steps that are still needed, and have failed.
        pub failures: Vec<StepFailure>,
        /// It was restored from a snapshot, and may since have moved to a node that is not listed here.
        pub unconfirmed: bool,
        #[schemars(extend("x-since" = V0_2))]
        pub folder: Option<Box<FolderStatus>>,
    }

    /// A node, and not a later one of the same name.
    pub struct NodeReference {
        pub name: NodeName,
        pub uid: Uid,
    }

    /// One allocation's use of the volume.
    pub struct Claim {
        pub allocation: String,
        pub allocation_uid: Uid,
        pub node: NodeReference,
        pub read_only: bool,
        pub state: ClaimState = ClaimState::Waiting,
    }

    /// How far the volume has come to one node.
    pub struct Attachment {
        pub node: NodeReference,
        pub state: AttachmentState = AttachmentState::Attaching,
        /// The plugin's id for the node. Empty if the plugin does not attach.
        pub node_id: String,
        /// The plugin's publish context.
        pub context: BTreeMap<String, String>,
        /// The boot of the node in which it was staged.
        pub boot: String,
    }

    /// One move, up or down.
    pub struct VolumeStep {
        pub operation: Operation = Operation::CreateVolume,
        /// The node that it is about. Without one, ControllerUnpublishVolume is about all.
        pub node: NodeReference,
        /// The allocation that it is about.
        pub allocation_uid: Uid,
    }

    /// One attempt at a step. The caller may set `begun` and `outcome`, and nothing else of the volume.
    pub struct VolumeCall {
        pub id: Uid,
        pub step: VolumeStep = VolumeStep::default(),
        /// The plugin's id for the step's node.
        pub node_id: String,
        /// The node whose agent makes the call.
        pub caller: NodeReference,
        /// The allocation of the plugin that gets it.
        pub plugin_allocation_uid: Uid,
        /// Stands for all that could make a failed call go otherwise: the spec, the secret and the plugins.
        pub cause: String,
        /// Stored before the call is made. Until then the call can be taken back.
        pub begun: bool,
        pub outcome: Option<CallOutcome>,
    }

    pub struct CallOutcome {
        /// Empty if it succeeded.
        pub error: String,
        /// The same call would fail again.
        pub is_final: bool,
        pub external_id: String,
        pub capacity: Option<Bytes>,
        /// The volume context or the publish context.
        pub context: BTreeMap<String, String>,
        pub topology: Vec<BTreeMap<String, String>>,
        /// The caller's boot.
        pub boot: String,
    }

    pub struct StepFailure {
        pub step: VolumeStep = VolumeStep::default(),
        pub attempts: u32,
        pub last_error: String,
        /// Absent after a final error.
        pub next_try: Option<Time>,
        /// That of the last call. When it changes, the step is tried at once.
        pub cause: String,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum VolumePhase {
    Pending,
    /// The plugin may or may not have created it. For a folder: its new node has yet to take the copy into use.
    Creating,
    Ready,
    Deleted,
}

/// A state that ends in -ing, other than `Waiting`, follows a call that may or may not have done its work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ClaimState {
    Waiting,
    Publishing,
    Published,
    Unpublishing,
}

/// A state that ends in -ing follows a call that may or may not have done its work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum AttachmentState {
    Attaching,
    Attached,
    Staging,
    Staged,
    Unstaging,
    Detaching,
}

impl AttachmentState {
    pub fn may_be_staged(self) -> bool {
        matches!(self, Self::Staging | Self::Staged | Self::Unstaging)
    }
}

/// The calls of the CSI specification, in the order of a volume's life.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum Operation {
    CreateVolume,
    ControllerPublishVolume,
    NodeStageVolume,
    NodePublishVolume,
    NodeUnpublishVolume,
    NodeUnstageVolume,
    ControllerUnpublishVolume,
    DeleteVolume,
}

impl Operation {
    pub fn is_teardown(self) -> bool {
        self >= Self::NodeUnpublishVolume
    }

    /// Whether only the plugin on the step's node can do it.
    pub fn is_local(self) -> bool {
        (Self::NodeStageVolume..=Self::NodeUnstageVolume).contains(&self)
    }
}

impl VolumeCall {
    /// Counted from before `begun` is stored.
    pub const TIMEOUT: Duration = Duration::from_secs(60);
}

impl fmt::Display for VolumeStep {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self.node.name.0.as_str() {
            "" => write!(formatter, "{:?}", self.operation),
            node => write!(formatter, "{:?} for {node}", self.operation),
        }
    }
}

impl VolumeStatus {
    pub fn attachment(&self, node: Uid) -> Option<&Attachment> {
        self.attachments.iter().find(|attachment| attachment.node.uid == node)
    }

    pub fn claim(&self, allocation: Uid) -> Option<&Claim> {
        self.claims.iter().find(|claim| claim.allocation_uid == allocation)
    }

    /// Has the mounts on a node made again, or removed, as they may be gone.
    pub fn doubt_mounts(&mut self, node: Uid) {
        for one in self.attachments.iter_mut().filter(|one| one.node.uid == node) {
            if one.state == AttachmentState::Staged {
                one.state = AttachmentState::Staging;
            }
        }
        for claim in self
            .claims
            .iter_mut()
            .filter(|one| one.node.uid == node && one.state == ClaimState::Published)
        {
            claim.state = ClaimState::Publishing;
        }
    }

    /// Records what the call did, or after an error may have done, and ends it.
    pub fn conclude_call(&mut self, outcome: CallOutcome) {
        use {AttachmentState::*, Operation::*};
        let Some(VolumeCall { step, node_id, .. }) = self.call.take() else {
            return;
        };
        let is_done = outcome.error.is_empty();
        let node = step.node.uid;
        if step.operation == ControllerPublishVolume && self.attachment(node).is_none() {
            self.attachments.push(Attachment {
                node: step.node.clone(),
                node_id,
                ..Attachment::default()
            });
        }
        let attachment = self.attachments.iter_mut().find(|one| one.node.uid == node);
        let claim = self
            .claims
            .iter_mut()
            .find(|one| one.allocation_uid == step.allocation_uid);
        match (step.operation, is_done, attachment, claim) {
            (CreateVolume, true, ..) => {
                self.phase = VolumePhase::Ready;
                self.external_id = outcome.external_id;
                self.capacity = outcome.capacity;
                self.context = outcome.context;
                self.topology = outcome.topology;
            }
            (CreateVolume, false, ..) if !outcome.is_final => self.phase = VolumePhase::Creating,
            (DeleteVolume, true, ..) => self.phase = VolumePhase::Deleted,
            (ControllerPublishVolume, true, Some(one), _) => {
                one.state = Attached;
                one.context = outcome.context;
            }
            (NodeStageVolume, true, Some(one), _) => {
                one.state = Staged;
                one.boot = outcome.boot;
            }
            (NodeStageVolume, false, Some(one), _) => one.state = Staging,
            (NodePublishVolume, true, _, Some(claim)) => claim.state = ClaimState::Published,
            (NodePublishVolume, false, _, Some(claim)) => claim.state = ClaimState::Publishing,
            (NodeUnpublishVolume, true, ..) => self.claims.retain(|one| one.allocation_uid != step.allocation_uid),
            (NodeUnpublishVolume, false, _, Some(claim)) => claim.state = ClaimState::Unpublishing,
            (NodeUnstageVolume, true, Some(one), _) => one.state = Attached,
            (NodeUnstageVolume, false, Some(one), _) => one.state = Unstaging,
            (ControllerUnpublishVolume, true, ..) if node.is_unset() => {
                self.attachments = Vec::new();
                self.unconfirmed = false;
                for claim in &mut self.claims {
                    claim.state = ClaimState::Waiting;
                }
            }
            (ControllerUnpublishVolume, true, ..) => self.attachments.retain(|one| one.node.uid != node),
            (ControllerUnpublishVolume, false, Some(one), _) => one.state = Detaching,
            _ => {}
        }
    }
}
