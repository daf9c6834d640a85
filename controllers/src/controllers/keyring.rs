//! Advances the cluster's version, and says when keys are made, wrapped anew and retired. It never sees a key or a
//! Secret: the API server does that part, in the same transaction.

use std::time::Duration;

use orch_api::wire::Write;
use orch_api::{Cluster, Keyring, Kind, Member, Object, ObjectMeta};

use crate::cache::Cache;
use crate::controller::{Change, Context, Controller, Decision};
use crate::queue::{Queue, Subject};

/// Leaves the store to others between two passes of a rotation.
const PAUSE: Duration = Duration::from_millis(20);

pub(super) struct KeyringController;

impl Controller for KeyringController {
    fn on_change(&mut self, change: &Change, queue: &mut Queue) {
        let due_at = match change.object {
            Object::Keyring(keyring) if keyring.status.keys.len() > 1 => change.now + PAUSE,
            Object::Keyring(_) | Object::Cluster(_) | Object::Member(_) => change.now,
            _ => return,
        };
        queue.add((Kind::Cluster, Cluster::key()), due_at);
    }

    fn reconcile(&mut self, _: &Subject, context: &mut Context) -> Decision {
        let mut decision = Decision::default();
        let Some(cluster) = context.cache.get::<Cluster>(&Cluster::key()) else {
            return decision;
        };
        advance_version(cluster, context, &mut decision);
        if cluster.status.version.as_ref() >= Some(Kind::Keyring.info().since) {
            decision
                .transactions
                .extend(next_keyring(context.cache).map(|write| vec![write]));
        }
        decision
    }
}

fn advance_version(cluster: &Cluster, context: &Context, decision: &mut Decision) {
    let lowest = context.cache.all::<Member>().map(|member| &member.spec.version).min();
    let is_set = cluster.status.version.is_some();
    if lowest <= cluster.status.version.as_ref() || (is_set && cluster.spec.hold) {
        return;
    }
    // After an outage or a restore, members need a moment to show themselves again.
    let wait = (context.healthy_window.since + Member::SILENT_AFTER).saturating_sub(context.healthy_window.until);
    if is_set && !wait.is_zero() {
        return decision.requeue_within(wait.max(Duration::from_millis(250)));
    }
    let mut advanced = cluster.clone();
    advanced.status.version = lowest.cloned();
    decision.write(Write::update_status(&advanced));
}

fn next_keyring(cache: &Cache) -> Option<Write> {
    let Some(keyring) = cache.get::<Keyring>(&Keyring::key()) else {
        return Some(Write::create(&Keyring {
            metadata: ObjectMeta::named(Keyring::key()),
            ..Keyring::default()
        }));
    };
    let mut next = keyring.clone();
    if let Some(shared) = newest_shared_wrapping_key(cache) {
        next.status.wrapping_key.clone_from(shared);
    }
    next.status.active_key = keyring.status.active_key.max(keyring.spec.wanted_key).max(1);
    next.status.passes += u64::from(keyring.status.keys.len() > 1);
    (next != *keyring && !next.status.wrapping_key.is_empty()).then(|| Write::update_status(&next))
}

/// A wrapping key is used only once every server has it, one that is merely restarting included.
fn newest_shared_wrapping_key(cache: &Cache) -> Option<&String> {
    let servers: Vec<_> = cache
        .all::<Member>()
        .filter(|member| member.spec.component == Member::API_SERVER)
        .collect();
    let is_shared = |key: &&String| servers.iter().all(|server| server.spec.wrapping_keys.contains(key));
    servers.first()?.spec.wrapping_keys.iter().find(is_shared)
}

#[cfg(test)]
mod tests {
    use orch_api::{ControllerName, MemberSpec, ObjectKey};

    use super::*;
    use crate::testing::Harness;

    fn harness(version: Option<&str>, is_held: bool, servers: &[(&str, &str)]) -> Harness {
        let mut harness = Harness::new(ControllerName::Keyring);
        let mut cluster = Cluster {
            metadata: ObjectMeta::named(Cluster::key()),
            ..Cluster::default()
        };
        cluster.spec.hold = is_held;
        cluster.status.version = version.map(|version| version.parse().unwrap());
        harness.put(cluster);
        for (index, (version, wrapping_keys)) in servers.iter().enumerate() {
            let spec = MemberSpec {
                component: Member::API_SERVER.into(),
                version: version.parse().unwrap(),
                wrapping_keys: wrapping_keys.split(' ').map(Into::into).collect(),
                ..MemberSpec::default()
            };
            harness.put(Member {
                metadata: ObjectMeta::named(ObjectKey::global(&index.to_string())),
                spec,
                ..Member::default()
            });
        }
        harness
    }

    #[test]
    fn the_version_follows_the_oldest_member_and_gates_the_first_key() {
        for (case, before, is_held, members, second, after, has_key) in [
            ("a new cluster", None, false, ["0.1.0", "0.1.0"], 0, "0.1.0", true),
            ("half upgraded", None, false, ["0.1.0", "0.0.9"], 99, "0.0.9", false),
            ("upgraded", Some("0.0.9"), false, ["0.10.0", "0.2.0"], 15, "0.2.0", true),
            (
                "members may yet show themselves",
                Some("0.0.9"),
                false,
                ["0.1.0", "0.1.0"],
                14,
                "0.0.9",
                false,
            ),
            ("held", Some("0.0.9"), true, ["0.1.0", "0.1.0"], 99, "0.0.9", false),
            (
                "never back",
                Some("0.2.0"),
                false,
                ["0.1.0", "0.1.0"],
                99,
                "0.2.0",
                true,
            ),
        ] {
            let mut harness = harness(before, is_held, &members.map(|version| (version, "a")));
            harness.run_at(second);
            let cluster: &Cluster = harness.cache.get(&Cluster::key()).unwrap();
            assert_eq!(cluster.status.version, after.parse().ok(), "{case}");
            let active = harness
                .cache
                .get::<Keyring>(&Keyring::key())
                .map(|keyring| keyring.status.active_key);
            assert_eq!(active, has_key.then_some(1), "{case}");
        }
    }

    #[test]
    fn a_wrapping_key_is_used_only_once_every_server_has_it() {
        for (files, used) in [
            (["new old", "old"], "old"),
            (["old", "new old"], "old"),
            (["new old", "new"], "new"),
        ] {
            let mut harness = harness(None, false, &files.map(|keys| ("0.1.0", keys)));
            harness.run_at(0);
            assert_eq!(
                harness
                    .cache
                    .get::<Keyring>(&Keyring::key())
                    .unwrap()
                    .status
                    .wrapping_key,
                used
            );
        }
    }
}
