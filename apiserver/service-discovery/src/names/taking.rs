//! Refuses a job that asks for another namespace's name.

use orch_api::{Cause, Identity, Job, Kind, Status, Text};

use crate::names::index::{NameIndex, names_of};
use crate::names::name::Name;
use crate::names::record::{Record, annotate};
use crate::names::shared::SharedNames;

const MOST_CAUSES: usize = 10;

/// The names that the writes of one transaction take, with their namespaces.
#[derive(Default)]
pub struct TakenNames(Vec<(Text, Name)>);

impl TakenNames {
    /// For a job whose spec is new. Returns whether its claims change, so that it must not race another namespace.
    pub fn take(&mut self, index: &NameIndex, caller: &Identity, new: &mut Job) -> Result<bool, Status> {
        let key = new.metadata.key();
        let shared = &*index.shared;
        let namespace = key.namespace.as_str();
        let names = names_of(&key, &new.spec);
        let had = Vec::from_iter(index.of(&key));
        let mut causes = Vec::new();
        // A launch has the names of its periodic job, and a conflict that is stored already strands no job.
        if !matches!(caller, Identity::Controller(_)) {
            for (name, paths) in &names {
                let is_new = !had.contains(&name) || !paths.is_subset(&shared.paths_of(namespace, name));
                if is_new && !matches!(name, Name::Element(_)) {
                    causes.extend(self.obstacle(shared, namespace, name));
                }
            }
            // A wildcard within another's would take hosts from it.
            for (_, route) in new.spec.groups.iter().flat_map(|group| group.routes(&key)) {
                if route.is_wildcard() && causes.is_empty() && !had.contains(&&Name::of_route(&route)) {
                    causes.extend(self.obstacle(shared, namespace, &Name::Host(route.host)));
                }
            }
        }
        if !causes.is_empty() {
            let cause = |message| Cause {
                field: "spec.groups".into(),
                message,
            };
            return Err(Status::invalid(
                Kind::Job,
                &key.name,
                causes.into_iter().take(MOST_CAUSES).map(cause).collect(),
            ));
        }
        let outcome = |name: &Name| Some((name.to_string(), shared.outcome(namespace, name)?));
        let record = Record(names.keys().chain(had.iter().copied()).filter_map(outcome).collect());
        let has_changed = record != Record::of(new) || names.keys().any(|name| !had.contains(&name));
        let text = Some(record.0)
            .filter(|record| !record.is_empty())
            .map(|it| serde_json::json!(it).to_string());
        annotate(&mut new.metadata, text.as_deref());
        self.0
            .extend(names.into_keys().map(|name| (key.namespace.clone(), name)));
        Ok(has_changed)
    }

    fn obstacle(&self, shared: &SharedNames, namespace: &str, name: &Name) -> Option<String> {
        let advice = match name {
            Name::Plugin(_) => "choose another id, or delete the plugin there".into(),
            Name::IngressPort(_) => "choose another".into(),
            _ => format!(
                "route another, or have an administrator share it with the annotation {} on this namespace",
                SharedNames::SHARED_HOSTS
            ),
        };
        if let Some(blocker) = shared.blockers(namespace, name).first() {
            return Some(format!("{}; {advice}", blocker.explain(name)));
        }
        if shared.is_exempt(namespace, name) {
            return None;
        }
        let is_in_the_way = |(other, held): &&(Text, Name)| {
            other != namespace && name.clashes_with(held) && !shared.is_exempt(other, held)
        };
        let (other, _) = self.0.iter().find(is_in_the_way)?;
        Some(format!(
            "{name} conflicts with what the namespace {other} takes in the same transaction"
        ))
    }
}
