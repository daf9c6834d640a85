//! What an object uses that an earlier release does not have.

use std::fmt;

use serde_json::{Value, json};

use super::outline::{Finding, Mark, Outline};
use crate::{Group, JobType, Kind, Object, Periodic, Release, Role, Rule, V0_1, V0_2, VolumeSpec};

/// A use of a kind, a field or a value that came after the first release.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Addition {
    pub since: Release,
    /// Such as `spec.groups[0].count`.
    pub field: String,
    /// None if it is the field itself that is new.
    pub value: Option<String>,
}

impl fmt::Display for Addition {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.field)?;
        self.value.iter().try_for_each(|value| write!(formatter, ": {value}"))
    }
}

fn additions(kind: Kind, mut json: Value, counts: impl Fn(&Mark) -> bool) -> Vec<Addition> {
    let mut found = Vec::new();
    Outline::of(kind).sift(&mut json, &mut |Finding { path, value, mark }| {
        let Some(mark) = mark else { return true };
        let addition = || Addition { since: mark.since.clone(), field: path.into(), value: value.map(Into::into) };
        found.extend(counts(mark).then(addition));
        // What lies within a field of the control plane's is the control plane's too.
        counts(mark) || !mark.is_of_control_plane
    });
    found
}

/// Of several that are equally new, the first.
fn agent_need(kind: Kind, json: impl FnOnce() -> Value) -> Option<Addition> {
    let needs = additions(kind, kind.has_grown_since(&V0_1).then(json)?, |mark| !mark.is_of_control_plane);
    needs.into_iter().rev().max_by(|one, other| one.since.cmp(&other.since))
}

impl Kind {
    pub fn is_known_to(self, release: &Release) -> bool {
        self.info().since <= release.max(&V0_1)
    }

    /// Whether it has any field or value that came after `release`. It costs nothing for the present one.
    pub fn has_grown_since(self, release: &Release) -> bool {
        *release < Release::current() && Outline::of(self).newest > *release
    }

    /// Takes what came after `release` out of an object of this kind, or a merge patch for one.
    pub fn withhold(self, json: &mut Value, release: &Release) {
        if self.has_grown_since(release) {
            Outline::of(self).sift(json, &mut |found| found.mark.is_none_or(|mark| mark.since <= *release));
        }
    }
}

impl Object {
    /// What a member of that release would lose or choke on.
    pub fn additions_after(&self, release: &Release) -> Vec<Addition> {
        if *release >= Release::current() {
            return Vec::new();
        }
        let mut kinds = vec![("kind".into(), self.kind())];
        if let Self::Role(role) = self {
            kinds.extend(kinds_named_by(role));
        }
        let later = kinds.into_iter().filter(|(_, kind)| !kind.is_known_to(release)).map(|(field, kind)| Addition {
            since: kind.info().since.clone(),
            field,
            value: Some(kind.info().name.into()),
        });
        let is_later = |mark: &Mark| mark.since > *release;
        let within = self.kind().has_grown_since(release).then(|| additions(self.kind(), json!(self), is_later));
        let groups = match self {
            // A launch is a copy of a stored job, whose text may have had such a form by chance.
            Self::Job(job) if job.metadata.labels.get(Periodic::LAUNCH_LABEL).is_none() => &job.spec.groups[..],
            _ => &[],
        };
        let in_texts = groups.iter().enumerate().filter_map(|(index, group)| {
            let addition = group.addition_in_texts().filter(|addition| addition.since > *release)?;
            Some(Addition { field: format!("spec.groups[{index}].{}", addition.field), ..addition })
        });
        later.chain(within.into_iter().flatten()).chain(in_texts).collect()
    }
}

/// A server refuses to write a role that names a kind which it does not know.
fn kinds_named_by(role: &Role) -> impl Iterator<Item = (String, Kind)> {
    role.rules.iter().enumerate().flat_map(|(index, rule)| {
        let kinds = rule.resources.iter().filter_map(|resource| Rule::kind_of(resource));
        kinds.map(move |kind| (format!("rules[{index}].resources"), kind))
    })
}

impl Group {
    /// The newest thing that an agent must know in order to run this. None if any agent can.
    pub fn agent_need(&self, job_type: JobType) -> Option<Addition> {
        let need = agent_need(Kind::Job, || json!({"spec": {"type": job_type, "groups": [self]}}));
        let need = need.map(|need| Addition { field: need.field.trim_start_matches("spec.groups[0].").into(), ..need });
        need.or_else(|| self.addition_in_texts())
    }

    fn addition_in_texts(&self) -> Option<Addition> {
        self.field_with_newer_variable().map(|(field, form)| Addition {
            since: V0_2.clone(),
            field,
            value: Some(form.into()),
        })
    }
}

impl VolumeSpec {
    /// The newest thing that an agent must know in order to mount this. None if any agent can.
    pub fn agent_need(&self) -> Option<Addition> {
        agent_need(Kind::Volume, || json!({"spec": self}))
    }
}
