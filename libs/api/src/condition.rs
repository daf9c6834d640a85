//! Conditions: what is true of an object, and why.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Text, Time};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ConditionType {
    /// A node takes work; a job runs all that it should; a member does its job.
    Ready,
    /// A job cannot go on until someone acts.
    Stalled,
    /// Every instance of a batch job succeeded.
    Complete,
    /// A batch job ended, and an instance failed for good.
    Failed,
    /// A node's heartbeats arrive.
    Heard,
    /// Nothing is left on a node that has `spec.drain`. Until then, the message says what is.
    Drained,
    /// One that a later release added. It takes nothing from the meaning of the others, and is kept as it is.
    #[serde(untagged)]
    #[schemars(skip)]
    Other(Text),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ConditionStatus {
    True,
    False,
}

/// One fact about an object.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(deny_unknown_fields)]
pub struct Condition {
    pub r#type: ConditionType,
    pub status: ConditionStatus,
    /// One word, for programs.
    #[serde(default)]
    pub reason: String,
    /// A sentence, for people.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// When `status` last changed.
    #[serde(default)]
    pub last_transition_time: Time,
}

impl Condition {
    /// The reason where an object has a value that this build does not know.
    pub(crate) const UNREADABLE: &str = "Unreadable";
}

/// At most one condition of each type.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Conditions(pub Vec<Condition>);

impl Conditions {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn get(&self, r#type: ConditionType) -> Option<&Condition> {
        self.0.iter().find(|condition| condition.r#type == r#type)
    }

    pub fn is_true(&self, r#type: ConditionType) -> bool {
        self.get(r#type)
            .is_some_and(|condition| condition.status == ConditionStatus::True)
    }

    /// Keeps the transition time unless the status changes, so that saying the same again changes nothing.
    pub fn set(&mut self, r#type: ConditionType, is_true: bool, reason: &str, message: impl Into<String>, now: Time) {
        let status = if is_true {
            ConditionStatus::True
        } else {
            ConditionStatus::False
        };
        let unchanged = self.get(r#type.clone()).filter(|old| old.status == status);
        let last_transition_time = unchanged.map_or(now.whole_seconds(), |old| old.last_transition_time);
        let new = Condition {
            r#type,
            status,
            reason: reason.into(),
            message: message.into(),
            last_transition_time,
        };
        match self.0.iter_mut().find(|condition| condition.r#type == new.r#type) {
            Some(old) => *old = new,
            None => self.0.push(new),
        }
    }

    pub fn remove(&mut self, r#type: ConditionType) {
        self.0.retain(|condition| condition.r#type != r#type);
    }
}
