//! A document as it was typed, with the line of each part.

use std::sync::Arc;

use serde_json::Value;

use crate::scalar;

/// Cheap to clone: an alias shares what its anchor holds.
#[derive(Clone, Debug)]
pub struct Node {
    pub line: usize,
    pub content: Content,
}

#[derive(Clone, Debug)]
pub enum Content {
    /// `plain` is false for text in quotes or in a block, which is never null or a merge key.
    Scalar {
        text: Arc<str>,
        plain: bool,
        tag: Option<Tag>,
    },
    List(Arc<[Node]>),
    /// Keys are distinct and merge keys are resolved, except in the dialect of Helm.
    Map(Arc<[Entry]>),
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub key: Arc<str>,
    pub is_key_plain: bool,
    pub line: usize,
    pub value: Node,
}

/// Such as `!!int`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tag {
    Text,
    Integer,
    Float,
    Boolean,
    Null,
    /// One of YAML's own that is ignored, such as `!!timestamp`.
    Other,
}

impl Node {
    /// Stands for a document that is not there.
    pub(super) fn null() -> Self {
        Self {
            line: 0,
            content: Content::Scalar {
                text: "".into(),
                plain: true,
                tag: None,
            },
        }
    }

    pub fn is_null(&self) -> bool {
        matches!(&self.content, Content::Scalar { text, plain: true, .. } if scalar::is_null(text))
    }

    pub fn text(&self) -> Option<&str> {
        match &self.content {
            Content::Scalar { text, .. } => Some(text),
            _ => None,
        }
    }

    /// What a scalar is under YAML 1.2, where no schema says.
    pub fn scalar(&self) -> Option<Value> {
        let Content::Scalar { text, plain, tag } = &self.content else {
            return None;
        };
        let is_typed = tag.map_or(*plain, |tag| !matches!(tag, Tag::Text | Tag::Other));
        let typed = if is_typed { scalar::in_yaml_1_2(text) } else { None };
        Some(typed.unwrap_or_else(|| (**text).into()))
    }

    pub fn items(&self) -> &[Node] {
        match &self.content {
            Content::List(items) => items,
            _ => &[],
        }
    }

    pub fn entries(&self) -> &[Entry] {
        match &self.content {
            Content::Map(entries) => entries,
            _ => &[],
        }
    }

    pub fn entry(&self, key: &str) -> Option<&Entry> {
        self.entries().iter().find(|entry| &*entry.key == key)
    }

    /// For messages that say what was found.
    pub fn describe(&self) -> String {
        match &self.content {
            Content::Scalar { text, .. } => format!("{text:?}"),
            Content::List(_) => "a list".into(),
            Content::Map(_) => "a map".into(),
        }
    }

    /// The line of a field such as `spec.groups[0].count` or, if it is absent, of the nearest thing around it.
    pub fn line_of(&self, field: &str) -> usize {
        let mut node = self;
        let mut line = self.line;
        for step in field.split(['.', '[']) {
            let next = match (&node.content, step.strip_suffix(']')) {
                (Content::List(items), Some(index)) => index
                    .parse()
                    .ok()
                    .and_then(|index: usize| items.get(index))
                    .map(|item| (item, item.line)),
                _ => node.entry(step).map(|entry| (&entry.value, entry.line)),
            };
            let Some(next) = next else { break };
            (node, line) = next;
        }
        line
    }
}
