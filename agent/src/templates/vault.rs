//! What one evaluation reads from Vault, and what a start is told of it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use orch_agent_core::inputs::{Blocker, Values};
use orch_agent_core::vault::Query;
use orch_api::{TaskVault, VaultSpec};
use orch_go_template::Value;

use super::files;
use super::subject::{InputError, Subject};
use crate::vault::{Access, Holder};

const MOST_QUERIES: usize = 100;

pub(super) struct VaultReader<'a> {
    holder: &'a Holder,
    /// As it was at one moment, so that all templates get the same credentials.
    access: Arc<Access>,
    asked: BTreeSet<Query>,
    unprintable: BTreeSet<Query>,
}

pub(super) fn query(path: &str, parameters: &[&str]) -> Result<Query, String> {
    let path = path.trim_matches('/');
    if path.len() > 1024 || path.split('/').any(|part| matches!(part, "" | "." | "..")) {
        return Err("takes a path such as secret/data/shop/db, with no empty part".into());
    }
    if !parameters.iter().all(|parameter| parameter.contains('=')) {
        return Err("takes NAME=value after the path".into());
    }
    let mut parameters = Vec::from_iter(parameters.iter().map(ToString::to_string));
    parameters.sort();
    Ok(Query {
        path: path.into(),
        parameters,
    })
}

impl<'a> VaultReader<'a> {
    pub(super) fn new(holder: &'a mut Holder) -> Self {
        Self {
            access: holder.access(),
            holder,
            asked: BTreeSet::new(),
            unprintable: BTreeSet::new(),
        }
    }

    /// The answer to `query`, or without one the token. It is taken from `kept` if it can be, and noted in `values`.
    pub(super) fn read(
        &mut self,
        query: Option<Query>,
        is_printable: bool,
        kept: &Values,
        values: &mut Values,
    ) -> Result<Value, Blocker> {
        if let Some(query) = &query {
            if self.asked.len() >= MOST_QUERIES && !self.asked.contains(query) {
                return Err(Blocker::Broken(format!(
                    "a task may read {MOST_QUERIES} paths from Vault"
                )));
            }
            self.asked.insert(query.clone());
            self.unprintable.extend((!is_printable).then(|| query.clone()));
        }
        let offer = &self.access.offer;
        let given = offer.give(query.as_ref(), kept, values);
        let given = given.ok_or_else(|| Blocker::Loading("waiting for Vault".into()))?;
        let credential = given.map_err(|cause| {
            Blocker::Missing(match (&offer.token, &query) {
                // Whatever keeps it from logging in is the cause of all else.
                (Some(Err(cause)), _) => format!("waiting for Vault: {cause}"),
                (_, Some(query)) if is_printable => format!("waiting for {:?} from Vault: {cause}", query.path),
                _ => {
                    "waiting for a computed path from Vault; why is not shown, since the path may hold a secret".into()
                }
            })
        })?;
        let handle = credential.handle.as_str().into();
        Ok(match query {
            Some(_) => Value::map([("Data", value_of(&credential.data)), ("LeaseID", handle)]),
            None => handle,
        })
    }

    /// Returns what keeps failing, if anything does.
    pub(super) fn finish(self, is_whole: bool) -> Option<String> {
        self.holder.want(self.asked, self.unprintable, is_whole);
        self.access.trouble.clone()
    }
}

/// Whole numbers stay whole, so that 1000000 is not printed as 1e+06.
fn value_of(json: &serde_json::Value) -> Value {
    match json {
        serde_json::Value::Array(items) => Value::list(items.iter().map(value_of)),
        serde_json::Value::Object(entries) => Value::map(entries.iter().map(|(key, value)| (key, value_of(value)))),
        _ => json.as_i64().map_or_else(|| json.into(), Value::Integer),
    }
}

/// What Vault's own clients read. It blocks.
pub(super) fn variables(subject: &Subject, spec: &VaultSpec) -> Result<BTreeMap<String, String>, InputError> {
    let mut variables = BTreeMap::from([("VAULT_ADDR".into(), spec.address.clone())]);
    if !spec.namespace.is_empty() {
        variables.insert("VAULT_NAMESPACE".into(), spec.namespace.clone());
    }
    if !spec.ca_certificate.is_empty() {
        files::write_own(subject, TaskVault::CA_FILE, spec.ca_certificate.clone())?;
        variables.insert("VAULT_CACERT".into(), subject.path_inside(TaskVault::CA_FILE));
    }
    Ok(variables)
}
