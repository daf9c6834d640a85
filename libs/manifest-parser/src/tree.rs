//! A document as it was typed, with the line of each part.

use std::sync::Arc;

/// Cheap to clone: an alias shares what its anchor holds.
#[derive(Clone, Debug)]
pub(crate) struct Node {
    pub(crate) line: usize,
    pub(crate) content: Content,
}

#[derive(Clone, Debug)]
pub(crate) enum Content {
    /// `plain` is false for text in quotes or in a block, which is never null or a merge key.
    Scalar {
        text: Arc<str>,
        plain: bool,
    },
    List(Arc<[Node]>),
    /// Keys are distinct, and merge keys are resolved.
    Map(Arc<[Entry]>),
}

#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub(crate) key: Arc<str>,
    pub(crate) line: usize,
    pub(crate) value: Node,
}

impl Node {
    pub(crate) fn is_null(&self) -> bool {
        matches!(&self.content, Content::Scalar { text, plain: true } if matches!(&**text, "" | "~" | "null" | "Null" | "NULL"))
    }

    pub(crate) fn text(&self) -> Option<&str> {
        match &self.content {
            Content::Scalar { text, .. } => Some(text),
            _ => None,
        }
    }

    pub(crate) fn entries(&self) -> &[Entry] {
        match &self.content {
            Content::Map(entries) => entries,
            _ => &[],
        }
    }

    pub(crate) fn entry(&self, key: &str) -> Option<&Entry> {
        self.entries().iter().find(|entry| &*entry.key == key)
    }

    /// For messages that say what was found.
    pub(crate) fn describe(&self) -> String {
        match &self.content {
            Content::Scalar { text, .. } => format!("{text:?}"),
            Content::List(_) => "a list".into(),
            Content::Map(_) => "a map".into(),
        }
    }

    /// The line of a field such as `spec.groups[0].count` or, if it is absent, of the nearest thing around it.
    pub(crate) fn line_of(&self, field: &str) -> usize {
        let (mut node, mut line) = (self, self.line);
        for step in field.split(['.', '[']) {
            let next = match (&node.content, step.strip_suffix(']')) {
                (Content::List(items), Some(index)) => {
                    index.parse().ok().and_then(|index: usize| items.get(index)).map(|item| (item, item.line))
                }
                _ => node.entry(step).map(|entry| (&entry.value, entry.line)),
            };
            let Some(next) = next else { break };
            (node, line) = next;
        }
        line
    }
}
