//! What an agent reads from the cluster with one credential.

use std::collections::BTreeMap;
use std::sync::Arc;

use orch_agent_core::node::attributes_of;
use orch_agent_core::{Arrival, Change, Fetch, Update, Version};
use orch_api::{Identity, JobVersion, Kind, Node, Object, Release, Resource, V0_1, Verb};
use orch_authorization::{Access, Audience, authorize};

use super::services::Surroundings;
use crate::control_plane::{ObjectChange, Store};
use crate::host::Credential;

pub(super) struct Session {
    pub(super) credential: Credential,
    pub(super) identity: Identity,
    /// How many commits its feed has seen. None makes it list again.
    cursor: Option<usize>,
    cluster_version: Release,
}

#[derive(Default)]
pub(super) struct News {
    pub(super) arrivals: Vec<Arrival>,
    pub(super) is_any: bool,
}

impl Session {
    pub(super) fn new(credential: Credential, around: &Surroundings) -> Self {
        let identity = Identity::Node {
            name: around.host.plan.node.clone(),
            uid: credential.node_uid,
        };
        Self {
            credential,
            identity,
            cursor: None,
            cluster_version: V0_1.clone(),
        }
    }

    /// Brings in the commits up to `cursor`, which is that of its server.
    pub(super) fn follow(
        &mut self,
        store: &Store,
        cursor: usize,
        cluster_version: &Release,
        around: &mut Surroundings,
    ) -> News {
        self.cursor.take_if(|own| store.is_restored_within(*own..cursor));
        let mut update = Update {
            reset: self.cursor.is_none(),
            ..Update::default()
        };
        let mut is_any = update.reset || self.cluster_version != *cluster_version;
        match self.cursor {
            Some(own) if own >= cursor => return News::default(),
            Some(own) => {
                for change in store.log[own..cursor].iter().flat_map(|commit| &commit.changes) {
                    is_any |= self.take(change, &mut update, around);
                }
            }
            None if cursor < store.log.len() => return News::default(),
            None => {
                around.services.volumes = Some(BTreeMap::new());
                around.services.sources.note_change(Kind::Secret);
                for object in [Kind::Node, Kind::Allocation, Kind::Volume]
                    .into_iter()
                    .flat_map(|kind| store.of_kind(kind))
                {
                    self.take(
                        &ObjectChange {
                            object: object.clone(),
                            before: None,
                            is_deleted: false,
                        },
                        &mut update,
                        around,
                    );
                }
            }
        }
        self.cursor = Some(cursor);
        if !is_any {
            return News::default();
        }
        self.cluster_version = cluster_version.clone();
        update.version = store.log[cursor - 1].version;
        // An older agent reports only what its release has.
        update.cluster_version = if around.host.plan.is_older {
            V0_1.clone()
        } else {
            cluster_version.clone()
        };
        let now = around.clocks().wall;
        News {
            arrivals: around.services.table.apply(update, self.credential.cluster_id, now),
            is_any,
        }
    }

    /// Returns whether the change is for this node.
    fn take(&self, change: &ObjectChange, update: &mut Update, around: &mut Surroundings) -> bool {
        around.services.sources.note_change(change.object.kind());
        let plan = &around.host.plan;
        let is_older = plan.is_older;
        fn shown<R: Resource>(object: &R, is_older: bool) -> R {
            if is_older {
                object.clone().within(&V0_1)
            } else {
                object.clone()
            }
        }
        match &*change.object {
            Object::Node(node) if node.metadata.name == *plan.node && change.is_deleted => {
                update.changes.push(Change::NodeDeleted)
            }
            Object::Node(node) if node.metadata.name == *plan.node && node.metadata.uid == self.credential.node_uid => {
                update_attributes(node, around);
                update.changes.push(shown(&**node, is_older).into());
            }
            Object::Allocation(one) if one.spec.node_uid == self.credential.node_uid => {
                let gone = Change::AllocationDeleted(one.metadata.uid);
                update.changes.push(if change.is_deleted {
                    gone
                } else {
                    shown(&**one, is_older).into()
                });
            }
            Object::Volume(volume) => {
                let listed = around.services.volumes.get_or_insert_default();
                if change.is_deleted || !volume.nodes().contains(&plan.node) {
                    return listed.remove(&volume.metadata.uid).is_some();
                }
                listed.insert(volume.metadata.uid, change.object.clone());
            }
            _ => return false,
        }
        true
    }

    /// Returns whether a fetch has come further.
    pub(super) fn fetch_versions(&self, store: &Store, around: &mut Surroundings) -> bool {
        let mut has_news = false;
        for (key, fetch) in around
            .services
            .versions
            .iter_mut()
            .filter(|(_, fetch)| !matches!(fetch, Fetch::Done(_)))
        {
            let access = Access {
                verb: Verb::Get,
                kind: Kind::JobVersion,
                subresource: "",
                key: &key.object,
            };
            let entry = authorize(&store.state, &self.identity, access)
                .ok()
                .and_then(|()| store.state.get(Kind::JobVersion, &key.object));
            let version = match entry {
                Some(entry) if around.host.plan.is_older => Audience::OlderAgent(V0_1.clone()).shown(entry).decoded(),
                Some(_) => store.get::<JobVersion>(&key.object).cloned(),
                None => None,
            };
            has_news |= version.is_some() || matches!(fetch, Fetch::UnderWay);
            *fetch = match version {
                Some(JobVersion { spec, .. }) => Fetch::Done(Arc::new(Version {
                    key: key.clone(),
                    spec: spec.template,
                })),
                None => Fetch::Failed(format!("cannot fetch the job version {}", key.object)),
            };
        }
        has_news
    }
}

fn update_attributes(node: &Node, around: &mut Surroundings) {
    let known = &mut around.host.folder.state.attributes;
    if let Some(node) = attributes_of(node)
        && **known != node
    {
        *known = Arc::new(node);
        around.services.table.wake_all();
    }
}
