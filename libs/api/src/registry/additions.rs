//! What an object uses that an earlier release does not have.

use serde_json::json;

use crate::{Addition, Kind, Object, Periodic, Release, Role, Rule};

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
        let later = kinds
            .into_iter()
            .filter(|(_, kind)| !kind.is_known_to(release))
            .map(|(field, kind)| Addition {
                since: kind.info().since.clone(),
                field,
                value: Some(kind.info().name.into()),
            });
        let mut additions: Vec<_> = later.collect();
        if self.kind().has_grown_since(release) {
            additions.extend(Addition::all_after(release, self.kind().outline(), json!(self)));
        }
        let groups = match self {
            // A launch is a copy of a stored job, whose text may have had such a form by chance.
            Self::Job(job) if job.metadata.labels.get(Periodic::LAUNCH_LABEL).is_none() => &job.spec.groups[..],
            _ => &[],
        };
        let in_texts = groups.iter().enumerate().filter_map(|(index, group)| {
            let addition = group.addition_in_texts().filter(|addition| addition.since > *release)?;
            Some(Addition {
                field: format!("spec.groups[{index}].{}", addition.field),
                ..addition
            })
        });
        additions.extend(in_texts);
        additions
    }
}

/// A server refuses to write a role that names a kind which it does not know.
fn kinds_named_by(role: &Role) -> impl Iterator<Item = (String, Kind)> {
    role.rules.iter().enumerate().flat_map(|(index, rule)| {
        let kinds = rule.resources.iter().filter_map(|resource| Rule::kind_of(resource));
        kinds.map(move |kind| (format!("rules[{index}].resources"), kind))
    })
}
