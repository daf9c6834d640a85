//! Refuses a job that asks for another namespace's name.

use std::collections::BTreeMap;

use orch_api::{Cause, Identity, Job, Kind, Object, ObjectMeta, Status};

use super::{Holdings, Name, Standing, names_of};
use crate::{Admitted, State};

/// A fence that names the namespace whose turn it is to take names. The jobs of one namespace need not wait for each
/// other, so it moves only when the turn passes.
const TURN: &str = "_names-turn";
/// A fence that moves with each name that is taken, so that whoever takes the turn has seen them all.
const TAKEN: &str = "_names";
const ANNOTATION: &str = "orch.dev/contested-names";
const MOST_CAUSES: usize = 10;

/// Of the names that another namespace also asks for, whether the job's own has them. The server writes it into the
/// job with each change, so that nothing which the job goes through, such as a stop, passes a name on.
#[derive(Default, PartialEq)]
pub(super) struct Record(BTreeMap<String, bool>);

impl Record {
    pub(super) fn of(job: &Job) -> Self {
        let text = job.metadata.annotations.get(ANNOTATION);
        Self(text.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default())
    }

    pub(super) fn has(&self, name: &Name) -> Option<bool> {
        self.0.get(&name.to_string()).copied()
    }
}

fn annotate(metadata: &mut ObjectMeta, record: Option<&str>) {
    if metadata.annotations.get(ANNOTATION) != record {
        let others = metadata.annotations.iter().filter(|(key, _)| *key != ANNOTATION);
        metadata.annotations = others.chain(record.map(|record| (ANNOTATION, record))).collect();
    }
}

/// No caller can set the record, or drop it.
pub(crate) fn keep_record(old: Option<&Object>, new: &mut Object) {
    if let Object::Job(job) = new {
        annotate(&mut job.metadata, old.and_then(|old| old.metadata().annotations.get(ANNOTATION)));
    }
}

impl Admitted {
    pub(crate) fn take_names(
        &mut self,
        state: &State,
        caller: &Identity,
        old: Option<&Job>,
        new: &mut Job,
    ) -> Result<(), Status> {
        if old.is_some_and(|old| old.metadata.generation == new.metadata.generation) {
            return Ok(());
        }
        let (key, holdings) = (new.metadata.key(), &*state.names.holdings);
        let (namespace, names) = (key.namespace.as_str(), names_of(&key, &new.spec));
        let had = Vec::from_iter(state.names.of(&key));
        let mut causes = Vec::new();
        // A launch has the names of its periodic job, and a conflict that is stored already strands no job.
        for (name, paths) in names.iter().filter(|_| !matches!(caller, Identity::Controller(_))) {
            let is_new = !had.contains(&name) || !paths.is_subset(&holdings.paths_of(namespace, name));
            if is_new && !matches!(name, Name::Element(_)) {
                causes.extend(self.obstacle(holdings, namespace, name));
            }
        }
        if !causes.is_empty() {
            let cause = |message| Cause { field: "spec.groups".into(), message };
            return Err(Status::invalid(
                Kind::Job,
                &key.name,
                causes.into_iter().take(MOST_CAUSES).map(cause).collect(),
            ));
        }
        let outcome = |name: &Name| Some((name.to_string(), holdings.outcome(namespace, name)?));
        let record = Record(names.keys().chain(had.iter().copied()).filter_map(outcome).collect());
        if record != Record::of(new) || names.keys().any(|name| !had.contains(&name)) {
            self.take_turn(state, namespace);
        }
        let text = Some(record.0).filter(|record| !record.is_empty()).map(|it| serde_json::json!(it).to_string());
        annotate(&mut new.metadata, text.as_deref());
        self.taken.extend(names.into_keys().map(|name| (key.namespace.clone(), name)));
        Ok(())
    }

    fn obstacle(&self, holdings: &Holdings, namespace: &str, name: &Name) -> Option<String> {
        let advice = match name {
            Name::Plugin(_) => "choose another id, or delete the plugin there".into(),
            _ => format!(
                "route another, or have an administrator share it with the annotation {} on this namespace",
                Holdings::SHARED_HOSTS
            ),
        };
        let stored = holdings.rivals(namespace, name).first().map(|rival| format!("{}; {advice}", rival.explain(name)));
        stored.or_else(|| {
            let earlier = self.taken.iter().filter(|(other, held)| other != namespace && name.clashes_with(held));
            let mut earlier = earlier.filter(|(other, held)| !holdings.is_guest(other, held));
            let (other, _) = earlier.next().filter(|_| !holdings.is_guest(namespace, name))?;
            Some(format!("{name} conflicts with what the namespace {other} takes in the same transaction"))
        })
    }

    fn take_turn(&mut self, state: &State, namespace: &str) {
        self.depend_on_fence(state, TURN);
        if state.fence_note(TURN) != Some(namespace) {
            self.depend_on_fence(state, TAKEN);
            self.move_fence(TURN, namespace);
        }
        self.move_fence(TAKEN, namespace);
    }
}

impl Holdings {
    /// Whether the namespace has the name. None if that is plain without a record.
    fn outcome(&self, namespace: &str, name: &Name) -> Option<bool> {
        let is_element = matches!(name, Name::Element(_));
        let standing = self.own(namespace, name).map(|claim| claim.rank.standing).min();
        // An element keeps the name that it was given, so that nothing which meant the holder's ever reaches it.
        if is_element && standing == Some(Standing::Yields) {
            return Some(false);
        }
        let has_a_chance = |claim: &super::Claim| claim.rank.standing != Standing::Yields;
        match self.rivals(namespace, name).iter().any(|rival| !is_element || has_a_chance(rival.claim)) {
            true => Some(false),
            false => self.contenders(namespace, name).any(|other| has_a_chance(other.claim)).then_some(true),
        }
    }
}
