//! What a task may be given just now.

use std::collections::{BTreeMap, BTreeSet};

use orch_api::{Binary, Bug};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::errand::Query;
use crate::inputs::Values;

/// Tells apart the tokens and answers of a task, even those of two wallets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct Serial(pub u64);

/// A token or an answer. It has no `Debug`, so that none is logged.
#[derive(Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Credential {
    /// None if it never runs out.
    pub serial: Option<Serial>,
    /// The token, or the id of the lease.
    pub handle: String,
    pub data: serde_json::Value,
}

/// An entry that is absent is on its way, and an error says why it does not come.
#[derive(Clone, Default, PartialEq)]
pub struct Offer {
    pub token: Option<Result<Credential, String>>,
    pub answers: BTreeMap<Query, Result<Credential, String>>,
    /// All that a task may go on using while it waits for its turn.
    pub sound: BTreeSet<Serial>,
}

impl Offer {
    /// For the token if there is no `query`.
    pub(super) fn get(&self, query: Option<&Query>) -> Option<&Result<Credential, String>> {
        query.map_or(self.token.as_ref(), |query| self.answers.get(query))
    }

    /// What a template is given: from `kept` if it can be. That is noted in `values`. None while it is on its way.
    pub fn give(
        &self,
        query: Option<&Query>,
        kept: &Values,
        values: &mut Values,
    ) -> Option<Result<Credential, String>> {
        let key = format!("vault/{}", json!(query));
        let kept = kept
            .get(&key)
            .and_then(|json| serde_json::from_slice(&json.as_ref()?.0).ok());
        let given = match &kept {
            Some(kept) => Ok(self.in_place_of(kept, query).clone()),
            None => self.get(query)?.clone(),
        };
        if let Ok(credential) = &given {
            values.insert(key, Some(Binary(json!(credential).to_string().into())));
        }
        Some(given)
    }

    /// What a task that has `kept` goes on with until its turn: the same, unless that is running out and has a successor.
    pub(super) fn in_place_of<'a>(&'a self, kept: &'a Credential, query: Option<&Query>) -> &'a Credential {
        match (kept.serial, self.get(query)) {
            (Some(serial), Some(Ok(successor)))
                if !self.sound.contains(&serial) || Bug::CredentialsSkipTheirTurn.is_planted() =>
            {
                successor
            }
            _ => kept,
        }
    }
}
