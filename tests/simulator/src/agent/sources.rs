//! What an agent knows of the secrets, config maps and services that its tasks read.

use std::collections::BTreeMap;
use std::time::Duration;

use orch_agent_core::inputs::SteadyInstances;
use orch_api::{Allocation, Identity, Input, Kind, ObjectKey, Phase, Text, Verb};
use orch_authorization::{Access, authorize};

use crate::control_plane::Store;

#[derive(Clone, PartialEq)]
pub(super) enum Reading {
    Loading,
    Absent,
    Value(String, Input),
    /// The ports of a service's instances. `steady` are those of the [`SteadyInstances`].
    Instances {
        healthy: Vec<u16>,
        steady: Vec<u16>,
    },
}

#[derive(Default)]
pub(super) struct Sources {
    /// A service has the kind Endpoint.
    readings: BTreeMap<(Kind, ObjectKey), Reading>,
    services: BTreeMap<ObjectKey, SteadyInstances<u16>>,
    /// Rises with each change to a reading.
    pub(super) changes: u64,
    /// When to read them all again.
    pub(super) due_at: Option<Duration>,
}

impl Sources {
    /// Asking begins a watch.
    pub(super) fn read(&mut self, kind: Kind, key: ObjectKey) -> Reading {
        let reading = self.readings.entry((kind, key)).or_insert_with(|| {
            self.due_at = Some(Duration::ZERO);
            Reading::Loading
        });
        reading.clone()
    }

    pub(super) fn note_change(&mut self, kind: Kind) {
        let is_read = match kind {
            Kind::Secret | Kind::ConfigMap => !self.readings.is_empty(),
            Kind::Allocation => !self.services.is_empty() || self.readings.values().any(|one| *one == Reading::Loading),
            _ => false,
        };
        if is_read {
            self.due_at = Some(Duration::ZERO);
        }
    }

    /// Returns whether a reading has changed.
    pub(super) fn refresh(&mut self, store: &Store, node: &Identity, now: Duration) -> bool {
        if self.due_at.take_if(|at| *at <= now).is_none() {
            return false;
        }
        let before = self.changes;
        for ((kind, key), reading) in &mut self.readings {
            let access = Access {
                verb: Verb::Watch,
                kind: *kind,
                subresource: "",
                key,
            };
            if *reading == Reading::Loading && authorize(&store.state, node, access).is_err() {
                continue;
            }
            let new = if *kind == Kind::Endpoint {
                let steady = self.services.entry(key.clone()).or_default();
                let healthy = instances_of(store, key);
                steady.update(healthy.clone(), now);
                self.due_at = self.due_at.into_iter().chain(steady.changes_at(now)).min();
                Reading::Instances {
                    healthy: healthy.into_values().flatten().collect(),
                    steady: steady.instances(now).copied().collect(),
                }
            } else {
                store
                    .input(*kind, key)
                    .map_or(Reading::Absent, |(value, input)| Reading::Value(value, input))
            };
            self.changes += u64::from(*reading != new);
            *reading = new;
        }
        self.changes > before
    }
}

fn instances_of(store: &Store, service: &ObjectKey) -> BTreeMap<Text, Vec<u16>> {
    let mut found = BTreeMap::<_, Vec<_>>::new();
    let nearby = store
        .all::<Allocation>()
        .filter(|one| one.metadata.namespace == service.namespace);
    for one in nearby.filter(|one| one.is_wanted() && one.status.phase == Phase::Running) {
        for instance in one
            .status
            .services
            .iter()
            .filter(|instance| instance.name == service.name)
        {
            found.entry(one.metadata.name.clone()).or_default().push(instance.port);
        }
    }
    found
}
