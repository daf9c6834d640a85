//! Turns a volume's step into a request to a plugin.

use std::collections::BTreeMap;
use std::path::PathBuf;

use orch_api::{
    AccessMode, Bytes, CallOutcome, Kind, ObjectKey, Operation, Reason, Scalar, Secret, Uid, Volume, VolumeCall,
    VolumeSpec,
};
use orch_client::Request;
use orch_csi::messages::{self as csi, Call};
use tokio::time::Instant;

use super::mounts::VolumeMounts;
use super::node::Volumes;
use super::plugins::ServedPlugin;
use crate::session::{REQUEST_TIMEOUT, Session};

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub(super) struct Failure {
    pub message: String,
    pub is_final: bool,
}

impl Failure {
    fn transient(message: impl Into<String>) -> Self {
        Self {
            message: message.into(),
            is_final: false,
        }
    }
}

impl From<std::io::Error> for Failure {
    fn from(error: std::io::Error) -> Self {
        Self::transient(format!("cannot keep the volume's folders on the node: {error}"))
    }
}

pub(super) struct Caller<'a> {
    pub volumes: &'a Volumes,
    pub session: &'a Session,
    /// After it, the controllers may take the call for over.
    pub deadline: Instant,
}

impl Caller<'_> {
    pub(super) async fn make(&self, volume: &Volume, call: &VolumeCall) -> Result<CallOutcome, Failure> {
        let Volume {
            metadata, spec, status, ..
        } = volume;
        let step = &call.step;
        let volumes = self.volumes;
        let plugin = volumes.plugins.find(&spec.plugin, |plugin| {
            let serves = if step.operation.is_local() {
                plugin.node.is_some()
            } else {
                plugin.controller.is_some()
            };
            serves && plugin.allocation_uid == call.plugin_allocation_uid
        });
        let plugin = plugin.ok_or_else(|| Failure::transient(format!("the plugin {} has gone", spec.plugin)))?;
        let controller = plugin.status.controller.clone().unwrap_or_default();
        let volume_id = status.external_id.clone();
        let volume_context = status.context.clone();
        let node_id = call.node_id.clone();
        let publish_context = status
            .attachment(step.node.uid)
            .map(|one| one.context.clone())
            .unwrap_or_default();
        let counts_writers = if step.operation.is_local() {
            plugin.node_counts_writers
        } else {
            plugin.controller_counts_writers
        };
        let volume_capability = Some(capability(spec, counts_writers));
        let mounts = &volumes.mounts;
        let is_read_only = matches!(
            spec.access_mode,
            AccessMode::SingleNodeReaderOnly | AccessMode::MultiNodeReaderOnly
        );
        let mut record = mounts.get(metadata.uid).unwrap_or_else(|| VolumeMounts {
            key: metadata.key(),
            uid: metadata.uid,
            plugin: spec.plugin.clone(),
            external_id: volume_id.clone(),
            targets: BTreeMap::new(),
        });
        let staging_target_path = if stages(&plugin) {
            text(mounts.staging(&record))
        } else {
            String::new()
        };
        let needs_secrets = !matches!(
            step.operation,
            Operation::NodeUnpublishVolume | Operation::NodeUnstageVolume
        );
        let secrets = if needs_secrets {
            self.secrets(volume).await?
        } else {
            BTreeMap::new()
        };
        let mut outcome = CallOutcome {
            boot: volumes.boot.clone(),
            ..CallOutcome::default()
        };
        match step.operation {
            Operation::CreateVolume => return self.create(&plugin, volume, secrets).await,
            Operation::DeleteVolume => {
                self.send(&plugin, csi::DeleteVolumeRequest { volume_id, secrets })
                    .await?;
            }
            Operation::ControllerPublishVolume => {
                let readonly = is_read_only && controller.attaches_read_only;
                let request = csi::ControllerPublishVolumeRequest {
                    volume_id,
                    node_id,
                    volume_capability,
                    readonly,
                    secrets,
                    volume_context,
                };
                outcome.context = self.send(&plugin, request).await?.publish_context;
            }
            Operation::ControllerUnpublishVolume => {
                self.send(
                    &plugin,
                    csi::ControllerUnpublishVolumeRequest {
                        volume_id,
                        node_id,
                        secrets,
                    },
                )
                .await?;
            }
            Operation::NodeStageVolume => {
                mounts.save(&record).await?;
                if stages(&plugin) {
                    let request = csi::NodeStageVolumeRequest {
                        volume_id,
                        publish_context,
                        staging_target_path,
                        volume_capability,
                        secrets,
                        volume_context,
                    };
                    self.send(&plugin, request).await?;
                }
            }
            Operation::NodePublishVolume => {
                let is_second = !record.targets.contains_key(&step.allocation_uid) && !record.targets.is_empty();
                if is_second && spec.access_mode == AccessMode::SingleNodeMultiWriter && !counts_writers {
                    let cause = format!("the plugin {} does not offer SingleNodeMultiWriter", spec.plugin);
                    return Err(Failure::transient(format!("another allocation has it, and {cause}")));
                }
                record.targets.entry(step.allocation_uid).or_insert(false);
                mounts.save(&record).await?;
                let request = csi::NodePublishVolumeRequest {
                    target_path: text(mounts.target(&record, step.allocation_uid)),
                    readonly: is_read_only || status.claim(step.allocation_uid).is_some_and(|claim| claim.read_only),
                    volume_id,
                    publish_context,
                    staging_target_path,
                    volume_capability,
                    secrets,
                    volume_context,
                };
                self.send(&plugin, request).await?;
                record.targets.insert(step.allocation_uid, true);
                mounts.save(&record).await?;
            }
            Operation::NodeUnpublishVolume => self.unpublish(&mut record, step.allocation_uid).await?,
            Operation::NodeUnstageVolume => self.unstage(&mut record).await?,
        }
        Ok(outcome)
    }

    async fn create(
        &self,
        plugin: &ServedPlugin,
        Volume { metadata, spec, .. }: &Volume,
        secrets: BTreeMap<String, String>,
    ) -> Result<CallOutcome, Failure> {
        let wanted = (!spec.topology.is_empty()).then(|| {
            vec![csi::Topology {
                segments: plain(&spec.topology),
            }]
        });
        if wanted.is_some()
            && !plugin
                .status
                .controller
                .as_ref()
                .is_some_and(|service| service.has_topology)
        {
            return Err(Failure {
                message: format!("the plugin {} knows no topology", spec.plugin),
                is_final: true,
            });
        }
        let request = csi::CreateVolumeRequest {
            // The same for each attempt, and for no other volume.
            name: format!("orch-{}", metadata.uid),
            capacity_range: spec.capacity.map(|size| csi::CapacityRange {
                required_bytes: size.0.cast_signed(),
            }),
            volume_capabilities: vec![capability(spec, plugin.controller_counts_writers)],
            parameters: plain(&spec.parameters),
            secrets,
            accessibility_requirements: wanted.map(|requisite| csi::TopologyRequirement {
                preferred: requisite.clone(),
                requisite,
            }),
        };
        let made = self
            .send(plugin, request)
            .await?
            .volume
            .filter(|made| !made.volume_id.is_empty());
        let made = made.ok_or_else(|| Failure::transient("CreateVolume answered with no volume id"))?;
        Ok(CallOutcome {
            external_id: made.volume_id,
            capacity: u64::try_from(made.capacity_bytes)
                .ok()
                .filter(|bytes| *bytes > 0)
                .map(Bytes),
            context: made.volume_context,
            topology: made
                .accessible_topology
                .into_iter()
                .map(|topology| topology.segments)
                .collect(),
            ..CallOutcome::default()
        })
    }

    /// Whatever the cluster says, a volume is not taken from under tasks that run.
    pub(super) async fn unpublish(&self, record: &mut VolumeMounts, allocation: Uid) -> Result<(), Failure> {
        let mounts = &self.volumes.mounts;
        let is_known = record.targets.contains_key(&allocation);
        if is_known && self.volumes.table.lock().is_active(allocation) {
            return Err(Failure::transient("an allocation that has it mounted is still running"));
        }
        let volume_id = record.external_id.clone();
        let target_path = text(mounts.target(record, allocation));
        self.send(
            &self.node_plugin(record)?,
            csi::NodeUnpublishVolumeRequest { volume_id, target_path },
        )
        .await?;
        if record.targets.remove(&allocation).is_some() {
            mounts.save(record).await?;
        }
        Ok(())
    }

    pub(super) async fn unstage(&self, record: &mut VolumeMounts) -> Result<(), Failure> {
        for allocation in record.targets.clone().into_keys() {
            self.unpublish(record, allocation).await?;
        }
        let mounts = &self.volumes.mounts;
        let plugin = self.node_plugin(record)?;
        if stages(&plugin) {
            let volume_id = record.external_id.clone();
            let staging_target_path = text(mounts.staging(record));
            self.send(
                &plugin,
                csi::NodeUnstageVolumeRequest {
                    volume_id,
                    staging_target_path,
                },
            )
            .await?;
        }
        Ok(mounts.forget(record).await?)
    }

    fn node_plugin(&self, record: &VolumeMounts) -> Result<ServedPlugin, Failure> {
        let found = self
            .volumes
            .plugins
            .find(&record.plugin, |plugin| plugin.node.is_some());
        found.ok_or_else(|| Failure::transient(format!("the node has no healthy plugin {}", record.plugin)))
    }

    async fn send<C: Call>(&self, plugin: &ServedPlugin, request: C) -> Result<C::Response, Failure> {
        let left = self.deadline.saturating_duration_since(Instant::now());
        if left.is_zero() {
            return Err(Failure::transient(format!("no time was left for {}", C::NAME)));
        }
        let outcome = plugin.client.call(request, left).await;
        outcome.map_err(|error| Failure {
            message: format!("{:?}: {}", error.code, error.message),
            is_final: error.is_final(),
        })
    }

    async fn secrets(&self, Volume { metadata, spec, .. }: &Volume) -> Result<BTreeMap<String, String>, Failure> {
        let name = &spec.secret;
        if name.is_empty() {
            return Ok(BTreeMap::new());
        }
        let request = Request::get(Kind::Secret.path(&ObjectKey::new(&metadata.namespace, name)));
        let secret: Secret = self
            .session
            .ask(request.timeout(REQUEST_TIMEOUT))
            .await
            .map_err(|error| Failure {
                message: format!("cannot read the secret {name}: {error}"),
                is_final: error.reason() == Some(Reason::NotFound),
            })?;
        let as_text = |(key, value): (String, orch_api::Binary)| match String::from_utf8(value.0) {
            Ok(value) => Ok((key, value)),
            Err(_) => Err(Failure {
                message: format!("{key} of the secret {name} is not text"),
                is_final: true,
            }),
        };
        secret.data.into_iter().map(as_text).collect()
    }
}

fn stages(plugin: &ServedPlugin) -> bool {
    plugin.status.node.as_ref().is_some_and(|service| service.stages)
}

fn text(path: PathBuf) -> String {
    path.to_string_lossy().into_owned()
}

fn plain(map: &BTreeMap<String, Scalar>) -> BTreeMap<String, String> {
    map.iter().map(|(key, value)| (key.clone(), value.0.clone())).collect()
}

/// The two modes that count writers came late to CSI. A plugin that does not advertise them gets the one they refine.
fn capability(spec: &VolumeSpec, counts_writers: bool) -> csi::VolumeCapability {
    let mode = match spec.access_mode {
        AccessMode::SingleNodeSingleWriter | AccessMode::SingleNodeMultiWriter if !counts_writers => {
            csi::Mode::SingleNodeWriter
        }
        AccessMode::SingleNodeWriter => csi::Mode::SingleNodeWriter,
        AccessMode::SingleNodeSingleWriter => csi::Mode::SingleNodeSingleWriter,
        AccessMode::SingleNodeReaderOnly => csi::Mode::SingleNodeReaderOnly,
        AccessMode::SingleNodeMultiWriter => csi::Mode::SingleNodeMultiWriter,
        AccessMode::MultiNodeReaderOnly => csi::Mode::MultiNodeReaderOnly,
        AccessMode::MultiNodeSingleWriter => csi::Mode::MultiNodeSingleWriter,
        AccessMode::MultiNodeMultiWriter => csi::Mode::MultiNodeMultiWriter,
    };
    csi::VolumeCapability {
        mount: Some(csi::MountVolume {
            fs_type: spec.fs_type.clone(),
            mount_flags: spec.mount_flags.clone(),
        }),
        access_mode: Some(csi::AccessMode { mode: mode.into() }),
    }
}
