//! Checks that several kinds share.

use std::collections::BTreeSet;
use std::fmt::Display;

use crate::syntax::{climbs, is_label_key, is_label_value, is_name};
use crate::{Cause, ConditionType, Conditions, KindInfo, ObjectMeta};

/// Collects what is wrong with an object.
#[derive(Debug, Default)]
pub struct Problems(pub(crate) Vec<Cause>);

impl Problems {
    /// More than this helps nobody, and would let a small request draw a huge answer.
    const MOST: usize = 20;

    pub(crate) fn add(&mut self, field: impl Display, message: impl Display) {
        if self.0.len() < Self::MOST {
            self.0.push(Cause {
                field: field.to_string(),
                message: message.to_string(),
            });
        }
    }

    pub(crate) fn require(&mut self, is_valid: bool, field: impl Display, message: impl Display) {
        if !is_valid {
            self.add(field, message);
        }
    }

    pub(crate) fn name(&mut self, field: impl Display, name: &str, longest: usize, punctuation: &str) {
        if name.is_empty() {
            self.add(field, "is required");
        } else if name.len() > longest {
            self.add(field, format_args!("must be at most {longest} characters"));
        } else if !is_name(name, longest, punctuation) {
            let rule = "must start and end with a lower-case letter or digit, and hold only those and";
            self.add(field, format_args!("{name:?} {rule} {punctuation:?}"));
        }
    }

    /// Checks the names of a list's entries, which must also differ.
    pub(crate) fn names<'a>(&mut self, list: &str, names: impl Iterator<Item = &'a str>) {
        let mut seen = BTreeSet::new();
        for (index, name) in names.enumerate() {
            self.name(format_args!("{list}[{index}].name"), name, 63, "-");
            self.require(
                seen.insert(name),
                format_args!("{list}[{index}].name"),
                format_args!("{name:?} is used twice"),
            );
        }
    }

    /// The entries of a list with their paths, unless it is longer than any real one.
    pub(crate) fn each<'a, T>(&mut self, parent: &str, field: &str, list: &'a [T]) -> Vec<(String, &'a T)> {
        const LONGEST: usize = 256;
        if list.len() > LONGEST {
            self.add(
                format_args!("{parent}.{field}"),
                format_args!("may have at most {LONGEST} entries"),
            );
            return Vec::new();
        }
        list.iter()
            .enumerate()
            .map(|(index, entry)| (format!("{parent}.{field}[{index}]"), entry))
            .collect()
    }

    pub(crate) fn one_of(&mut self, field: &str, given: &[bool], choices: &str) {
        let count = given.iter().filter(|is_given| **is_given).count();
        self.require(count == 1, field, format_args!("must have exactly one of {choices}"));
    }

    /// Checks a name that must be one of those declared elsewhere in the group.
    pub(crate) fn reference<'a>(&mut self, field: impl Display, name: &str, known: impl Iterator<Item = &'a str>) {
        let known: Vec<_> = known.collect();
        let choices = if known.is_empty() {
            "none".into()
        } else {
            known.join(", ")
        };
        if name.is_empty() {
            self.add(field, format_args!("is required; the group has: {choices}"));
        } else if !known.contains(&name) {
            self.add(field, format_args!("{name:?} is unknown; the group has: {choices}"));
        }
    }

    /// Checks a path that must stay within the folder that it starts from.
    pub(crate) fn inner_path(&mut self, field: impl Display, path: &str) {
        self.require(
            !path.starts_with('/') && !climbs(path),
            field,
            "must be a relative path without ..",
        );
    }

    /// The keys of a Secret or a ConfigMap may become file names.
    pub(crate) fn data_keys<'a>(&mut self, field: &str, keys: impl Iterator<Item = &'a String>) {
        for key in keys {
            let is_plain = key
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.'));
            let is_valid = is_plain && (1..=253).contains(&key.len()) && !matches!(key.as_str(), "." | "..");
            self.require(
                is_valid,
                field,
                format_args!("key {key:?} must be up to 253 letters, digits, '-', '_' or '.'"),
            );
        }
    }

    pub(crate) fn conditions(&mut self, conditions: &Conditions, old: &Conditions) {
        let is_invented =
            |r#type: &ConditionType| matches!(r#type, ConditionType::Other(_)) && old.get(r#type.clone()).is_none();
        let has_invented = conditions.0.iter().any(|condition| is_invented(&condition.r#type));
        self.require(!has_invented, "status.conditions", "has an unknown type");
    }

    pub(crate) fn metadata(&mut self, metadata: &ObjectMeta, kind: &KindInfo) {
        self.name("metadata.name", &metadata.name, kind.longest_name, "-.");
        if kind.namespaced && !metadata.namespace.is_empty() {
            self.name("metadata.namespace", &metadata.namespace, 63, "-.");
        }
        for (key, value) in metadata.labels.iter() {
            self.require(
                is_label_key(key),
                "metadata.labels",
                format_args!("key {key:?} {KEY_RULE}"),
            );
            self.require(
                is_label_value(value),
                "metadata.labels",
                format_args!("value {value:?} {VALUE_RULE}"),
            );
        }
        for (key, _) in metadata.annotations.iter() {
            self.require(
                is_label_key(key),
                "metadata.annotations",
                format_args!("key {key:?} {KEY_RULE}"),
            );
        }
    }
}

const KEY_RULE: &str =
    "must be up to 63 letters, digits, '-', '_' or '.', after an optional prefix such as example.com/";
const VALUE_RULE: &str = "must be up to 63 letters, digits, '-', '_' or '.', with a letter or digit at each end";
