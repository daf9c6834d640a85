//! What a node may do. No role adds to it.

use std::collections::{BTreeMap, BTreeSet};

use orch_api::{
    Allocation, Event, FieldSelector, Identity, JobVersion, Kind, Namespace, Node, Object, ObjectKey, Reason, Resource,
    Status, Text, Uid, Verb, Volume, VolumeCall,
};
use orch_state::{Entry, Filter, State};

use crate::access::Access;

pub(crate) struct NodeRights<'a> {
    pub(crate) state: &'a State,
    pub(crate) name: &'a str,
    pub(crate) uid: Uid,
}

impl NodeRights<'_> {
    pub(crate) fn allow(
        &self,
        Access {
            verb,
            kind,
            subresource,
            key,
        }: Access,
    ) -> bool {
        match (kind, subresource, verb) {
            // `Filter::visible_to` narrows these to the node's own.
            (Kind::Node | Kind::Allocation | Kind::Volume, "", Verb::List | Verb::Watch) => true,
            // Any task may look up any service.
            (Kind::Endpoint, "", Verb::List | Verb::Watch) => true,
            // It holds an address, and no credential.
            (Kind::Vault, "", Verb::List | Verb::Watch) => true,
            // `check_write` looks at what they are about.
            (Kind::Event, "", Verb::Create) => true,
            (Kind::Event, "", Verb::Patch) => self.state.object(key).is_none_or(|event| self.is_subject_of(&event)),
            (Kind::Node, "", Verb::Get | Verb::Patch)
            | (Kind::Node, "status", Verb::Patch)
            | (Kind::Node, "heartbeat" | "enrol", Verb::Create)
            | (Kind::Node, "calls" | "network", Verb::Get | Verb::Create) => key.name == self.name,
            // A report on an allocation that is gone should read "not found".
            (Kind::Allocation, "", Verb::Get)
            | (Kind::Allocation, "status", Verb::Patch)
            | (Kind::Allocation, "release" | "identity", Verb::Create) => {
                self.state.get(kind, key).is_none_or(|allocation| self.owns(allocation))
            }
            (Kind::Volume, "status", Verb::Patch) => self
                .state
                .object(key)
                .is_none_or(|volume| self.calls_for(&volume) || self.is_home_of(&volume)),
            (Kind::Volume, "archive", Verb::Create) => {
                self.state.object(key).is_some_and(|volume| self.is_home_of(&volume))
            }
            (Kind::Volume, "archive", Verb::Get) => self
                .state
                .object::<Volume>(key)
                .is_some_and(|one| one.destination().is_some_and(|to| to.0 == self.name)),
            (Kind::Secret, "", Verb::Get) if self.needs_volume_secret(key) => true,
            (Kind::JobVersion, "", Verb::Get) => self.needs_version(key),
            (Kind::Secret | Kind::ConfigMap, "", Verb::Get | Verb::Watch) => self.needs_input(kind, key),
            _ => false,
        }
    }

    fn owns(&self, allocation: &Entry) -> bool {
        allocation.field(Allocation::NODE_UID_FIELD) == self.uid.to_string()
    }

    fn allocations_in(&self, namespace: &str) -> Filter {
        let own = Filter::all(Kind::Allocation).visible_to(&Identity::Node {
            name: self.name.into(),
            uid: self.uid,
        });
        own.with(FieldSelector::NAMESPACE, namespace)
    }

    /// The present and next versions of unfinished allocations for which `is_wanted` is_home_of, each with the group.
    /// A node may have thousands, so only those that might match are decoded.
    fn users_of<'a>(
        &'a self,
        own: &'a Filter,
        mut is_wanted: impl FnMut(&str) -> bool + 'a,
    ) -> impl Iterator<Item = (Text, Text)> {
        self.state.select(own).flat_map(move |entry| {
            let may_match = is_wanted(entry.field("spec.jobVersion")) || mentions(entry, "\"nextVersion\"");
            let allocation = if may_match { entry.decoded::<Allocation>() } else { None };
            let spec = allocation
                .filter(|allocation| !allocation.status.phase.is_finished())
                .map(|it| it.spec);
            let versions = spec
                .iter()
                .flat_map(|spec| [&spec.job_version, &spec.next_version].map(|it| (it, &spec.group)));
            let wanted = versions.filter(|(version, _)| !version.is_empty() && is_wanted(version));
            wanted
                .map(|(version, group)| (version.clone(), group.clone()))
                .collect::<Vec<_>>()
        })
    }

    fn needs_version(&self, key: &ObjectKey) -> bool {
        let own = self.allocations_in(&key.namespace);
        // An allocation's name starts with its job's, so looking there first spares a walk over all that the node has.
        let job = self
            .state
            .get(Kind::JobVersion, key)
            .map_or("", |version| version.field("spec.job"));
        let likeliest = self
            .state
            .select_after(&own, &ObjectKey::new(&key.namespace, &format!("{job}-")));
        likeliest
            .chain(self.state.select(&own))
            .any(|allocation| allocation.field("spec.jobVersion") == key.name)
            || self.users_of(&own, |version| version == key.name).next().is_some()
    }

    /// The next version counts too, since its images are pulled with its secrets.
    fn needs_input(&self, kind: Kind, key: &ObjectKey) -> bool {
        let version_key = |name: &str| ObjectKey::new(&key.namespace, name);
        let own = self.allocations_in(&key.namespace);
        let mut searched = BTreeMap::new();
        let mut tried = BTreeSet::new();
        let may_refer = |version: &str| {
            let search = || {
                self.state
                    .get(Kind::JobVersion, &version_key(version))
                    .is_some_and(|it| mentions(it, &key.name))
            };
            *searched.entry(Text::from(version)).or_insert_with(search)
        };
        self.users_of(&own, may_refer)
            .filter(|user| tried.insert(user.clone()))
            .any(|(version, group)| {
                let version: JobVersion = self.state.object(&version_key(&version)).unwrap_or_default();
                version
                    .spec
                    .template
                    .group(&group)
                    .is_some_and(|group| group.refers_to(kind, &key.name))
            })
    }

    fn calls_for(&self, volume: &Volume) -> bool {
        volume
            .status
            .call
            .as_ref()
            .is_some_and(|call| call.caller.uid == self.uid)
    }

    /// Whether it has a local volume, had it, or is to get it.
    fn is_home_of(&self, volume: &Volume) -> bool {
        volume.folder().is_some_and(|(folder, _)| folder.is_local())
            && volume.nodes().iter().any(|node| node.0 == self.name)
    }

    fn needs_volume_secret(&self, key: &ObjectKey) -> bool {
        let near = Filter::all(Kind::Volume).with(FieldSelector::NAMESPACE, &key.namespace);
        let own = near.with(Volume::NODES_FIELD, self.name);
        let mut volumes = self.state.select(&own).filter_map(|entry| entry.decoded::<Volume>());
        !key.name.is_empty() && volumes.any(|volume| volume.spec.secret == key.name && self.calls_for(&volume))
    }

    fn is_subject_of(
        &self,
        Event {
            metadata,
            involved_object: subject,
            ..
        }: &Event,
    ) -> bool {
        if subject.kind == Node::INFO.name {
            return subject.name == self.name && metadata.namespace == Namespace::DEFAULT;
        }
        let allocation = self
            .state
            .get(Kind::Allocation, &ObjectKey::new(&metadata.namespace, &subject.name));
        subject.kind == Allocation::INFO.name
            && subject.namespace == metadata.namespace
            && allocation.is_some_and(|allocation| self.owns(allocation))
    }

    pub(crate) fn check_write(&self, old: Option<&Object>, new: &mut Object) -> Result<(), Status> {
        let kind = new.kind();
        let name = new.metadata().name.clone();
        let refusal = match (old, new) {
            (_, Object::Event(event)) if !self.is_subject_of(event) => {
                Some("is about neither this node nor one of its allocations".into())
            }
            (Some(Object::Volume(old)), Object::Volume(new)) if old.folder().is_none() && !is_report(old, new) => {
                Some("has fields that a node may not set".into())
            }
            (Some(Object::Node(old)), Object::Node(new)) => change_taints(old, new).err(),
            _ => None,
        };
        refusal.map_or(Ok(()), |predicate| {
            Err(Status::about(Reason::Forbidden, kind, &name, &predicate))
        })
    }
}

fn mentions(entry: &Entry, text: &str) -> bool {
    memchr::memmem::find(&entry.json, text.as_bytes()).is_some()
}

/// A node says only that it has begun its call, and how that ended.
fn is_report(old: &Volume, new: &Volume) -> bool {
    let (Some(was), Some(is)) = (&old.status.call, &new.status.call) else {
        return false;
    };
    let mut allowed = old.status.clone();
    allowed.call = Some(VolumeCall {
        begun: true,
        outcome: was.outcome.clone().or(is.outcome.clone()),
        ..was.clone()
    });
    allowed == new.status
}

/// A node may add taints and remove those that it added. The rest of its spec is the administrator's.
fn change_taints(old: &Node, new: &mut Node) -> Result<(), String> {
    fn reserved(Node { metadata, spec, .. }: &Node) -> impl PartialEq {
        (
            spec.unschedulable,
            spec.fenced_silence,
            &spec.drain,
            &spec.agent_taints,
            &metadata.finalizers,
            &metadata.owner_references,
        )
    }
    if reserved(old) != reserved(new) {
        return Err("has fields that a node may not set".into());
    }
    let was = &old.spec;
    let is = &mut new.spec;
    let mut removed = was.taints.iter().filter(|taint| !is.taints.contains(taint));
    if let Some(taint) = removed.find(|taint| !was.agent_taints.contains(&taint.key)) {
        return Err(format!(
            "has the taint {} from an administrator, and a node may not remove it",
            taint.key
        ));
    }
    let added = is.taints.iter().filter(|taint| !was.taints.contains(taint));
    is.agent_taints.extend(added.map(|taint| taint.key.clone()));
    Ok(())
}
