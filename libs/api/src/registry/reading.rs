//! Reads an object that a later build may have written.

use std::fmt;

use serde_json::Value;

use super::decode::LenientlyDecoded;
use crate::releases::Finding;
use crate::{Codec, Condition, ConditionType, Object};

#[derive(Clone)]
pub struct Reading {
    /// Without what is unknown. If that is a value, a job or a node says so in its `Ready` condition.
    pub object: Object,
    pub unknown: Option<Unknown>,
}

/// The first thing in an object that this build does not know.
#[derive(Clone, Debug, PartialEq)]
pub enum Unknown {
    /// A field or a condition. The rest means what it says.
    Extra { field: String },
    /// A default stands in for it, so nothing may be done to the object, or on its word.
    Value { field: String, value: String },
}

impl fmt::Display for Unknown {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Extra { field } => write!(formatter, "{field:.200} is unknown"),
            Self::Value { field, value } => write!(formatter, "{field:.200} has the unknown value \"{value:.60}\""),
        }
    }
}

impl Codec {
    /// Reads an object that a server has accepted. It fails only on damage.
    pub fn read(&self, json: &[u8]) -> serde_json::Result<Reading> {
        let error = match (self.decode_leniently)(json) {
            Ok(LenientlyDecoded { object, unknown_field }) => {
                let unknown = unknown_field
                    .or_else(|| unknown_condition(&object))
                    .map(|field| Unknown::Extra { field });
                return Ok(Reading { object, unknown });
            }
            Err(error) => error,
        };
        let mut known = serde_json::from_slice(json)?;
        let unknown = self.remove_unknown(&mut known).ok_or(error)?;
        let mut object = (self.decode_leniently)(known.to_string().as_bytes())?.object;
        // Nothing keeps its status true any more, so nobody may be told that it is ready.
        let since = object.metadata().creation_timestamp.unwrap_or_default();
        match &mut object {
            Object::Job(job) => job.set_aside(&unknown.to_string(), since),
            Object::Node(node) => node.status.conditions.set(
                ConditionType::Ready,
                false,
                Condition::UNREADABLE,
                unknown.to_string(),
                since,
            ),
            _ => {}
        }
        Ok(Reading {
            object,
            unknown: Some(unknown),
        })
    }

    /// Takes out the fields and values that this build does not know, and returns the first of those values.
    fn remove_unknown(&self, json: &mut Value) -> Option<Unknown> {
        let mut first = None;
        self.outline().sift(json, &mut |Finding { path, value, mark }| {
            if let (Some(value), None, None) = (value, mark, &first) {
                first = Some(Unknown::Value {
                    field: path.into(),
                    value: value.into(),
                });
            }
            mark.is_some()
        });
        first
    }
}

fn unknown_condition(object: &Object) -> Option<String> {
    let conditions = match object {
        Object::Job(job) => &job.status.conditions,
        Object::Node(node) => &node.status.conditions,
        _ => return None,
    };
    conditions.0.iter().find_map(|condition| match &condition.r#type {
        ConditionType::Other(name) => Some(format!("the condition {name}")),
        _ => None,
    })
}
