//! One restore, record by record.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bytes::Bytes;
use orch_api::{
    Cluster, CredentialsStatus, HeldKeys, Kind, Member, Object, OnRestore, Reason, Release, Resource, ResourceVersion,
    Restore, Status, Time, Uid, V0_1, V0_2,
};
use orch_encryption::{check_held_keys, check_wrapping_key};
use orch_state::{Entry, FENCES, Filter, State, encode, store_key, unknown};

use crate::credentials::LiveNodes;
use crate::grants::RestoredGrants;
use crate::objects::{KINDS_IN_DOUBT, put_in_doubt};
use crate::signing_keys::RestoredSigningKeys;

/// A member that was this far behind the others with its renewals is long gone.
const MEMBER_LIFETIME: Duration = Duration::from_secs(60);
const MAX_REPLACED_CLUSTERS: usize = 8;

/// One restore. Pass every record through [`Self::rewrite`], and then add [`Self::carried_over`].
pub struct Restoration {
    restore: Restore,
    members: Vec<Member>,
    live: Option<Cluster>,
    /// The live tokens and identity providers: whoever could use the live cluster still can afterwards.
    credentials: Vec<Arc<Entry>>,
    /// Whether the records are of the live cluster. They come in the order of their keys, so this is known in time.
    is_same_cluster: AtomicBool,
    grants: RestoredGrants,
    signing_keys: RestoredSigningKeys,
    nodes: LiveNodes,
    own_keys: Option<HeldKeys>,
}

impl Restoration {
    /// `live` is the cluster that is being replaced, as far as it is known.
    pub fn new(live: &State, id: Uid, now: Time, snapshot_taken_at: Option<Time>) -> Self {
        let lineage = |cluster: Cluster| {
            [
                vec![cluster.metadata.uid],
                cluster.status.restore.unwrap_or_default().replaced_clusters,
            ]
            .concat()
        };
        let replaced_clusters = live.object(&Cluster::key()).map(lineage).unwrap_or_default();
        let mut members = live.objects::<Member>();
        let renewed_at = |member: &Member| member.spec.renewed_at.unwrap_or_default();
        let newest = members.iter().map(renewed_at).max().unwrap_or_default();
        members.retain(|member| newest.since(renewed_at(member)) <= MEMBER_LIFETIME);
        Self {
            restore: Restore {
                id,
                at: now,
                snapshot_taken_at,
                replaced_clusters,
            },
            members,
            live: live.object(&Cluster::key()),
            credentials: [Kind::Token, Kind::IdentityProvider]
                .map(Filter::all)
                .iter()
                .flat_map(|all| live.select(all).cloned())
                .collect(),
            is_same_cluster: false.into(),
            grants: RestoredGrants::over(live),
            signing_keys: RestoredSigningKeys::over(live),
            nodes: LiveNodes::of(live),
            own_keys: None,
        }
    }

    /// For a snapshot, which may need a token key or a CA that the restoring server does not have.
    pub fn by_server_with(self, keys: HeldKeys) -> Self {
        Self {
            own_keys: Some(keys),
            ..self
        }
    }

    /// For one that saw the live cluster more lately than `earlier`, which the records were passed through.
    pub fn continuing(self, earlier: Self) -> Self {
        Self {
            is_same_cluster: earlier.is_same_cluster,
            grants: earlier.grants,
            signing_keys: self.signing_keys.continuing(earlier.signing_keys),
            ..self
        }
    }

    /// Refuses contents that a process which is running now could not read, or that would advance a cluster with `spec.hold`.
    pub fn check_version(&self, version: &Release) -> Result<(), Status> {
        let held_at = self
            .live
            .iter()
            .filter(|live| live.spec.hold)
            .find_map(|live| live.status.version.as_ref());
        if let Some(held_at) = held_at.filter(|held_at| *held_at < version) {
            let advice = "run `orchctl cluster release` to give up the way back";
            let message = format!("its cluster had version {version}, and this one is held at {held_at}; {advice}");
            return Err(Status::new(Reason::BadRequest, message));
        }
        let lagging = self.running_members().filter(|member| member.spec.version < *version);
        let names: Vec<_> = lagging
            .map(|member| format!("{} ({})", member.metadata.name, member.spec.version))
            .collect();
        if names.is_empty() {
            return Ok(());
        }
        let message = format!("its cluster had version {version}; first upgrade {}", names.join(", "));
        Err(Status::new(Reason::BadRequest, message))
    }

    /// What to store in place of a record, if anything. Kinds that need no change stay opaque.
    pub fn rewrite(&self, key: &str, value: Bytes) -> Result<Option<Bytes>, Status> {
        let folder = key.split_once('/').map_or(key, |(folder, _)| folder);
        let unreadable = |error| Status::new(Reason::BadRequest, format!("the record {key} is unreadable: {error}"));
        let kind = match Kind::from_plural(folder) {
            // With the leases go their fences, so no write that was decided before the restore can land after it.
            Some(kind) if kind.info().on_restore == OnRestore::Drop => return Ok(None),
            None if folder == FENCES => return Ok(None),
            Some(Kind::Keyring) if self.restore.snapshot_taken_at.is_some() => {
                let keyring = serde_json::from_slice(&value).map_err(unreadable)?;
                let lacking = self
                    .running_members()
                    .find_map(|member| check_wrapping_key(member, &keyring).err());
                return match lacking {
                    Some(status) => Err(Status::new(Reason::BadRequest, status.message)),
                    None => Ok(self.signing_keys.note(value)),
                };
            }
            Some(Kind::Keyring) => return Ok(self.signing_keys.note(value)),
            // A token that the cluster has since revoked must not come back, nor a provider that it no longer trusts.
            Some(kind @ (Kind::Token | Kind::IdentityProvider)) => {
                let is_live = |entry: &Arc<Entry>| store_key(entry.kind, &entry.key) == key;
                let is_outdated = self.is_same_cluster.load(Ordering::Relaxed) || self.credentials.iter().any(is_live);
                if is_outdated {
                    self.grants.drop_credential(kind, &value);
                }
                return Ok((!is_outdated).then_some(value));
            }
            Some(kind @ (Kind::RoleBinding | Kind::ClusterRoleBinding | Kind::Namespace)) => {
                return Ok(self.grants.note(kind, value));
            }
            Some(kind) if kind == Kind::Cluster || KINDS_IN_DOUBT.contains(&kind) => kind,
            _ => return Ok(Some(value)),
        };
        let reading = kind.read(&value).map_err(unreadable)?;
        let stored = reading
            .unknown
            .is_some()
            .then(|| Entry::new(reading.clone(), &value, ResourceVersion::default()));
        if stored.as_ref().is_some_and(|stored| unknown::check(stored).is_err()) {
            return Ok(Some(value));
        }
        let mut object = reading.object;
        if let Object::Node(node) = &mut object
            && self.is_same_cluster.load(Ordering::Relaxed)
        {
            self.nodes.keep_revoked(node, self.restore.at);
        }
        match &mut object {
            Object::Cluster(cluster) => {
                self.check_keys(&cluster.status.credentials)?;
                self.cluster(cluster);
            }
            other => put_in_doubt(other, &self.restore),
        }
        unknown::encode_over(&object, stored.as_ref()).map(Some)
    }

    /// The records of the live cluster that outlast the restore. Its members still hold back the cluster's version.
    pub fn carried_over(&self) -> Result<Vec<(String, Bytes)>, Status> {
        // The snapshot's version may be an earlier one, and each member soon writes the rest again.
        let member = |member: &Member| {
            let mut member = member.clone().within(&V0_1);
            member.metadata.resource_version = ResourceVersion::default();
            Ok((store_key(Kind::Member, &member.metadata.key()), encode(&member.into())?))
        };
        let grants = self
            .grants
            .settle(&self.credentials, self.is_same_cluster.load(Ordering::Relaxed));
        let keyring = self.signing_keys.settle(self.is_same_cluster.load(Ordering::Relaxed));
        self.members.iter().map(member).chain(grants).chain(keyring).collect()
    }

    fn running_members(&self) -> impl Iterator<Item = &Member> {
        self.members.iter().filter(|member| !member.spec.stopped)
    }

    /// Refuses a snapshot from after a rotation that a server's root key file does not have.
    fn check_keys(&self, restored: &CredentialsStatus) -> Result<(), Status> {
        let Some((live, own)) = self.live.as_ref().zip(self.own_keys.as_ref()) else {
            return Ok(());
        };
        let live = &live.status.credentials;
        let merged = live.merged(restored);
        if merged.active() == live.active() {
            return Ok(());
        }
        if let Some(key) = merged.lacking_in(own) {
            let message = format!("the snapshot needs the {key}, which this server's root key file lacks");
            return Err(Status::new(Reason::BadRequest, message));
        }
        // In a new cluster, a Member lists its keys only a moment after the cluster has got its version.
        let lacking = self
            .running_members()
            .filter(|member| member.spec.held_keys != HeldKeys::default())
            .find_map(|member| check_held_keys(member, &merged).err());
        lacking.map_or(Ok(()), |status| Err(Status::new(Reason::BadRequest, status.message)))
    }

    fn cluster(&self, cluster: &mut Cluster) {
        if let Some(live) = &self.live {
            self.is_same_cluster
                .store(live.metadata.uid == cluster.metadata.uid, Ordering::Relaxed);
            // Whoever restores in the middle of an upgrade still wants to be able to go back.
            cluster.spec.hold |= live.spec.hold;
            // The live join token stays good, and those that it replaced stay refused.
            let rotated_at = &mut cluster.status.join_token_rotated_at;
            *rotated_at = (*rotated_at)
                .min(Some(live.join_token_date()))
                .max(live.status.join_token_rotated_at);
            cluster.status.credentials = live.status.credentials.merged(&cluster.status.credentials);
        }
        // A server of the first release would accept what has been revoked.
        if cluster.status.credentials != CredentialsStatus::default() {
            cluster.status.version = cluster.status.version.take().max(Some(V0_2.clone()));
        }
        let credentials = self.credentials.iter().filter_map(|entry| entry.object().ok());
        let needed = credentials
            .flat_map(|object| object.additions_after(&V0_1))
            .map(|addition| addition.since)
            .max();
        cluster.status.version = cluster.status.version.take().max(needed);
        if self.signing_keys.has_live_keys() {
            cluster.status.version = cluster.status.version.take().max(Some(V0_2.clone()));
        }
        let earlier = cluster.status.restore.take().unwrap_or_default().replaced_clusters;
        let mut replaced_clusters = Vec::new();
        for id in self.restore.replaced_clusters.iter().chain(&earlier) {
            if *id != cluster.metadata.uid && !replaced_clusters.contains(id) {
                replaced_clusters.push(*id);
            }
        }
        replaced_clusters.truncate(MAX_REPLACED_CLUSTERS);
        cluster.status.restore = Some(Restore {
            replaced_clusters,
            ..self.restore.clone()
        });
    }
}

#[cfg(test)]
mod tests {
    use orch_api::{Allocation, Job, Liveness, Node, Phase};
    use orch_state::StoredChange;
    use serde_json::{Value, json};

    use super::*;

    fn restoration(live: &[(&str, Value)]) -> Restoration {
        let mut state = State::default();
        for (key, object) in live {
            state.apply(StoredChange::decode(key, Some(object.to_string().as_bytes()), ResourceVersion(7)).unwrap());
        }
        Restoration::new(&state, Uid::default(), Time::default(), None)
    }

    fn rewritten<R: orch_api::Resource>(restoration: &Restoration, key: &str, object: Value) -> R {
        serde_json::from_slice(&restoration.rewrite(key, object.to_string().into()).unwrap().unwrap()).unwrap()
    }

    #[test]
    fn what_spoke_of_old_processes_is_dropped_and_the_rest_stays_opaque() {
        for (key, is_kept) in [
            ("leases/scheduler", false),
            ("fences/scheduler", false),
            ("members/apiserver.a", false),
            ("heartbeatsummaries/apiserver.a.0", false),
            ("secrets/default/a", true),
            ("keyrings/keyring", true),
        ] {
            let value = Bytes::from_static(b"\x00 not JSON");
            assert_eq!(
                restoration(&[]).rewrite(key, value.clone()),
                Ok(is_kept.then_some(value)),
                "{key}"
            );
        }
    }

    #[test]
    fn a_node_that_had_yet_to_be_heard_must_report_too() {
        let node: Node = rewritten(&restoration(&[]), "nodes/n", json!({"spec": {"enrolment": "hash"}}));
        assert!(node.is_unaccounted_for());
    }

    #[test]
    fn nothing_is_shown_as_running_or_ready() {
        let restoration = restoration(&[]);
        for (was, is) in [
            (Phase::Pending, Phase::Unknown),
            (Phase::Running, Phase::Unknown),
            (Phase::Lost, Phase::Lost),
            (Phase::Succeeded, Phase::Succeeded),
        ] {
            let allocation: Allocation = rewritten(&restoration, "allocations/a/b", json!({"status": {"phase": was}}));
            assert_eq!(allocation.status.phase, is);
        }
        for (liveness, is_awaited) in [
            (Liveness::Heard, true),
            (Liveness::Held, true),
            (Liveness::Expired, false),
        ] {
            let mut node = Node::default();
            node.set_liveness(liveness, "", Time::default());
            node.status.strays_to_stop.push(Uid::default());
            let node: Node = rewritten(&restoration, "nodes/n", json!(node));
            assert_eq!(
                (node.is_unconfirmed(), node.liveness() == Liveness::Held),
                (is_awaited, is_awaited)
            );
            assert!(node.status.strays_to_stop.is_empty());
        }
        let job: Job = rewritten(&restoration, "jobs/a/b", json!({"status": {"running": 2}}));
        assert_eq!(job.status.running, 0);
    }

    #[test]
    fn a_held_version_and_the_rest_of_a_drain_outlast_the_restore() {
        let mut restoration = restoration(&[(
            "clusters/cluster",
            json!({"metadata": {"name": "cluster"}, "spec": {"hold": true}}),
        )]);
        assert!(
            rewritten::<Cluster>(&restoration, "clusters/cluster", json!({}))
                .spec
                .hold
        );
        let minute = |count: u64| Time::default() + Duration::from_secs(60 * count);
        restoration.restore.snapshot_taken_at = Some(minute(1));
        restoration.restore.at = minute(100);
        let node: Node = rewritten(
            &restoration,
            "nodes/n",
            json!({"spec": {"drain": {"deadline": minute(11)}}}),
        );
        assert_eq!(node.spec.drain.unwrap().deadline, Some(minute(110)));
    }

    #[test]
    fn live_members_are_carried_over_and_must_be_able_to_read_it() {
        let member = |name, version, minute| {
            let renewed_at = format!("2030-01-01T00:0{minute}:00Z");
            json!({"metadata": {"name": name}, "spec": {"version": version, "renewedAt": renewed_at}})
        };
        let restoration = restoration(&[
            ("members/a", member("a", "0.2.0", 5)),
            ("members/gone", member("gone", "0.1.0", 0)),
        ]);
        assert_eq!(
            Vec::from_iter(restoration.carried_over().unwrap().into_iter().map(|(key, _)| key)),
            ["members/a"]
        );
        assert_eq!(restoration.check_version(&"0.2.0".parse().unwrap()), Ok(()));
        assert!(
            restoration
                .check_version(&"0.3.0".parse().unwrap())
                .unwrap_err()
                .message
                .contains("a (0.2.0)")
        );
    }

    #[test]
    fn a_snapshot_cannot_take_a_held_cluster_past_its_version() {
        for (hold, snapshot, is_allowed) in [(true, "0.1.0", true), (true, "0.2.0", false), (false, "0.2.0", true)] {
            let cluster =
                json!({"metadata": {"name": "cluster"}, "spec": {"hold": hold}, "status": {"version": "0.1.0"}});
            let outcome = restoration(&[("clusters/cluster", cluster)]).check_version(&snapshot.parse().unwrap());
            assert_eq!(outcome.is_ok(), is_allowed, "{hold} {snapshot}");
        }
    }

    #[test]
    fn the_restored_cluster_keeps_its_id_and_answers_for_the_one_it_replaces() {
        let [ours, theirs] = [1, 2].map(Uid::from_random_bits);
        let cluster = |id| json!({"metadata": {"name": "cluster", "uid": id}});
        for (live, replaced) in [(ours, vec![]), (theirs, vec![theirs])] {
            let restoration = restoration(&[("clusters/cluster", cluster(live))]);
            let restored: Cluster = rewritten(&restoration, "clusters/cluster", cluster(ours));
            assert_eq!(
                (
                    restored.metadata.uid,
                    restored.status.restore.unwrap().replaced_clusters
                ),
                (ours, replaced)
            );
        }
    }
}
