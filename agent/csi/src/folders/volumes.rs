//! The eight calls of a volume's life. Each can be repeated, also after the plugin died in the middle of it.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::mount::{MountFlags, UnmountFlags, mount_bind, mount_remount, unmount};
use tonic::Status;

use super::storage::{Attachment, State, allowing_absence};
use super::{Plugin, faults};
use crate::messages::*;

type Answer<C> = Result<<C as Call>::Response, Status>;

impl Plugin {
    pub(super) fn node(&self) -> Result<&str, Status> {
        self.options
            .node_id
            .as_deref()
            .ok_or_else(|| Status::unimplemented("this plugin was started without --node-id"))
    }

    fn mode_of(&self, capability: Option<&VolumeCapability>) -> Result<Mode, Status> {
        let is_plain = capability.is_some_and(|capability| capability.mount == Some(MountVolume::default()));
        require(
            is_plain,
            Status::invalid_argument("a folder has no fsType, mount flags or block device"),
        )?;
        match capability
            .and_then(|capability| capability.access_mode.as_ref())
            .map(AccessMode::mode)
        {
            None | Some(Mode::Unknown) => Err(Status::invalid_argument("there is no access mode")),
            Some(Mode::SingleNodeSingleWriter | Mode::SingleNodeMultiWriter)
                if !faults::counts_writers(&self.options) =>
            {
                Err(Status::invalid_argument("SINGLE_NODE_MULTI_WRITER is not advertised"))
            }
            Some(mode) => Ok(mode),
        }
    }

    pub(super) fn create(&self, request: CreateVolumeRequest) -> Answer<CreateVolumeRequest> {
        self.mode_of(request.volume_capabilities.first())?;
        require(
            request.parameters.is_empty(),
            Status::invalid_argument("this plugin takes no parameters"),
        )?;
        let _turn = self.storage.lock()?;
        let id = request.name;
        if self.storage.find(&id)?.is_none() {
            let mut state = State::default();
            state.capacity_bytes = request.capacity_range.as_ref().map_or(0, |range| range.required_bytes);
            state.topology = request
                .accessibility_requirements
                .and_then(|wanted| Some(wanted.requisite.first()?.segments.clone()));
            self.storage.create(&id, state)?;
        }
        let State {
            capacity_bytes,
            topology,
            ..
        } = self.storage.get(&id)?;
        let is_enough = request
            .capacity_range
            .is_none_or(|range| range.required_bytes <= capacity_bytes);
        require(
            is_enough,
            Status::already_exists(format!("a smaller volume is named {id}")),
        )?;
        let accessible_topology = topology.into_iter().map(|segments| Topology { segments }).collect();
        Ok(CreateVolumeResponse {
            volume: Some(Volume {
                capacity_bytes,
                volume_id: id,
                accessible_topology,
                ..Volume::default()
            }),
        })
    }

    pub(super) fn delete(&self, request: DeleteVolumeRequest) -> Answer<DeleteVolumeRequest> {
        let _turn = self.storage.lock()?;
        let id = &request.volume_id;
        let is_free = self.storage.find(id)?.is_none_or(|state| state.attachments.is_empty());
        require(is_free, out_of_order(id, "is still attached"))?;
        self.storage.remove(id)?;
        Ok(Empty {})
    }

    pub(super) fn attach(&self, request: ControllerPublishVolumeRequest) -> Answer<ControllerPublishVolumeRequest> {
        let mode = self.mode_of(request.volume_capability.as_ref())?;
        let id = &request.volume_id;
        let node = request.node_id;
        require(
            !request.readonly,
            Status::invalid_argument("PUBLISH_READONLY is not advertised"),
        )?;
        let _turn = self.storage.lock()?;
        let mut state = self.storage.get(id)?;
        if !state.attachments.contains_key(&node) {
            let is_shared = matches!(
                mode,
                Mode::MultiNodeReaderOnly | Mode::MultiNodeSingleWriter | Mode::MultiNodeMultiWriter
            );
            require(
                is_shared || state.attachments.is_empty(),
                out_of_order(id, "is attached to another node"),
            )?;
            require(
                self.storage.has_room_on(&node)?,
                Status::resource_exhausted(format!("{node} is at its limit")),
            )?;
            state.attachments.insert(node.clone(), Attachment::default());
            self.storage.save(id, state)?;
        }
        Ok(ControllerPublishVolumeResponse {
            publish_context: [("attachedTo".into(), node)].into(),
        })
    }

    /// As a cloud does, it takes a volume away from a node that is switched off.
    pub(super) fn detach(&self, request: ControllerUnpublishVolumeRequest) -> Answer<ControllerUnpublishVolumeRequest> {
        let _turn = self.storage.lock()?;
        let id = &request.volume_id;
        let Some(mut state) = self.storage.find(id)? else {
            return Ok(Empty {});
        };
        let is_meant = |node: &String| request.node_id.is_empty() || *node == request.node_id;
        for (node, attachment) in state.attachments.extract_if(.., |node, _| is_meant(node)) {
            let is_unused = attachment.staged_at.is_none() || !self.storage.is_on(&node);
            require(is_unused, out_of_order(id, &format!("is still staged on {node}")))?;
        }
        self.storage.save(id, state)?;
        Ok(Empty {})
    }

    pub(super) fn stage(&self, request: NodeStageVolumeRequest) -> Answer<NodeStageVolumeRequest> {
        let node = self.node()?;
        let id = &request.volume_id;
        let path = &request.staging_target_path;
        self.mode_of(request.volume_capability.as_ref())?;
        let has_context = request
            .publish_context
            .get("attachedTo")
            .is_some_and(|attached_to| attached_to == node);
        require(
            has_context,
            Status::invalid_argument("the publish context is not that of this node"),
        )?;
        let _turn = self.storage.lock()?;
        let mut state = self.storage.get(id)?;
        let attachment = state
            .attachments
            .get_mut(node)
            .ok_or_else(|| out_of_order(id, "is not attached here"))?;
        let is_same = attachment.staged_at.get_or_insert(path.clone()) == path;
        require(
            is_same,
            Status::already_exists(format!("{id} is staged at another path")),
        )?;
        self.storage.save(id, state)?;
        bind(&self.storage.data(id)?, path.as_ref())?;
        Ok(Empty {})
    }

    pub(super) fn unstage(&self, request: NodeUnstageVolumeRequest) -> Answer<NodeUnstageVolumeRequest> {
        self.release(&request.volume_id, &request.staging_target_path, |attachment| {
            attachment.staged_at = None;
            require(
                attachment.published_at.is_empty(),
                out_of_order(&request.volume_id, "is still published"),
            )
        })
    }

    pub(super) fn publish(&self, request: NodePublishVolumeRequest) -> Answer<NodePublishVolumeRequest> {
        let node = self.node()?;
        let id = &request.volume_id;
        let target = Path::new(&request.target_path);
        let mode = self.mode_of(request.volume_capability.as_ref())?;
        let staging = &request.staging_target_path;
        let _turn = self.storage.lock()?;
        let mut state = self.storage.get(id)?;
        let is_staged = is_same_folder(&self.storage.data(id)?, staging.as_ref());
        let attachment = state
            .attachments
            .get_mut(node)
            .filter(|one| is_staged && one.staged_at.as_ref() == Some(staging));
        let published_at = &mut attachment
            .ok_or_else(|| out_of_order(id, "is not staged there"))?
            .published_at;
        published_at.insert(request.target_path.clone());
        let is_single = matches!(
            mode,
            Mode::SingleNodeWriter | Mode::SingleNodeSingleWriter | Mode::SingleNodeReaderOnly
        );
        require(
            !is_single || published_at.len() == 1,
            out_of_order(id, "is published at another path"),
        )?;
        self.storage.save(id, state)?;
        if !target.exists() {
            std::fs::create_dir(target)?;
        }
        bind(staging.as_ref(), target)?;
        if request.readonly || matches!(mode, Mode::SingleNodeReaderOnly | Mode::MultiNodeReaderOnly) {
            mount_remount(target, MountFlags::BIND | MountFlags::RDONLY, "").map_err(io::Error::from)?;
        }
        Ok(Empty {})
    }

    pub(super) fn unpublish(&self, request: NodeUnpublishVolumeRequest) -> Answer<NodeUnpublishVolumeRequest> {
        self.release(&request.volume_id, &request.target_path, |attachment| {
            attachment.published_at.remove(&request.target_path);
            Ok(())
        })?;
        allowing_absence(std::fs::remove_dir(&request.target_path))?;
        Ok(Empty {})
    }

    /// A node whose volume was taken away, or even deleted, can still clear away its mounts.
    fn release(
        &self,
        id: &str,
        path: &str,
        edit: impl FnOnce(&mut Attachment) -> Result<(), Status>,
    ) -> Result<Empty, Status> {
        let node = self.node()?;
        let _turn = self.storage.lock()?;
        let mut state = self.storage.find(id)?;
        state
            .as_mut()
            .and_then(|state| state.attachments.get_mut(node))
            .map_or(Ok(()), edit)?;
        match unmount(path, UnmountFlags::NOFOLLOW) {
            Ok(()) | Err(rustix::io::Errno::INVAL | rustix::io::Errno::NOENT) => {}
            Err(error) => return Err(Status::internal(format!("cannot unmount {path}: {error}"))),
        }
        state.map_or(Ok(()), |state| self.storage.save(id, state))?;
        Ok(Empty {})
    }
}

fn require(condition: bool, otherwise: Status) -> Result<(), Status> {
    if condition { Ok(()) } else { Err(otherwise) }
}

fn out_of_order(id: &str, predicate: &str) -> Status {
    Status::failed_precondition(format!("the volume {id} {predicate}"))
}

fn is_same_folder(one: &Path, other: &Path) -> bool {
    let identity = |path: &Path| path.metadata().ok().map(|metadata| (metadata.dev(), metadata.ino()));
    identity(one).is_some_and(|identity_of_one| Some(identity_of_one) == identity(other))
}

fn bind(source: &Path, target: &Path) -> Result<(), Status> {
    if is_same_folder(source, target) {
        return Ok(());
    }
    mount_bind(source, target).map_err(|error| Status::internal(format!("cannot mount {}: {error}", target.display())))
}
