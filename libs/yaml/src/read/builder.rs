//! Makes trees of the parser's events, and keeps them within the limits.

use std::collections::HashMap;
use std::sync::Arc;

use granit_parser::{Event, ScalarStyle};

use super::dialect::Dialect;
use super::error::{Cause, Error};
use super::hints;
use super::tree::{Content, Entry, Node, Tag};
use crate::limits;

/// The parser's id for a node that has no anchor.
const NO_ANCHOR: usize = 0;

/// What a node would take if its aliases were written out.
#[derive(Clone, Copy, Default)]
struct Size {
    values: usize,
    bytes: usize,
    depth: usize,
}

impl Size {
    fn add_contents(&mut self, other: Self) {
        self.values = self.values.saturating_add(other.values);
        self.bytes = self.bytes.saturating_add(other.bytes);
    }
}

/// A list or map that has not ended yet.
struct Open {
    line: usize,
    anchor: usize,
    is_map: bool,
    /// For a map, keys and values alternate.
    children: Vec<Node>,
    size: Size,
}

pub(super) struct Builder {
    pub(super) documents: Vec<Node>,
    pub(super) dialect: Dialect,
    open: Vec<Open>,
    anchors: HashMap<usize, (Node, Size)>,
    total: Size,
}

impl Builder {
    pub(super) fn new(dialect: Dialect) -> Self {
        Self {
            documents: Vec::new(),
            dialect,
            open: Vec::new(),
            anchors: HashMap::new(),
            total: Size::default(),
        }
    }

    pub(super) fn take(&mut self, event: Event, line: usize) -> Result<(), Error> {
        let tag = event.tag().map(|tag| self.tag(tag, line)).transpose()?;
        let is_map = matches!(event, Event::MappingStart { .. });
        match event {
            Event::DocumentStart { .. } if self.documents.len() >= limits::DOCUMENTS => {
                let message = format!("has more than the limit of {} documents; split it", limits::DOCUMENTS);
                return Err(Error::at(line, message));
            }
            Event::Scalar {
                value,
                style,
                anchor_id,
                ..
            } => {
                // The parser spells a value that was left out as `~`.
                let value = if matches!(style, ScalarStyle::Plain { implicit: true, .. }) {
                    "".into()
                } else {
                    value
                };
                let plain = matches!(style, ScalarStyle::Plain { .. }) && tag != Some(Tag::Text);
                if plain
                    && self.dialect == Dialect::Manifest
                    && let Some(cause) = hints::in_plain_text(&value)
                {
                    return Err(Error::at(line, cause));
                }
                let size = Size {
                    values: 1,
                    bytes: value.len(),
                    depth: 0,
                };
                self.count(size, line)?;
                self.finish(
                    Node {
                        line,
                        content: Content::Scalar {
                            text: value.into(),
                            plain,
                            tag,
                        },
                    },
                    size,
                    anchor_id,
                );
            }
            Event::Alias { anchor_id, .. } => {
                let Some((node, size)) = self.anchors.get(&anchor_id).cloned() else {
                    return Err(Error::at(line, "an alias cannot be inside its own anchor"));
                };
                self.count(size, line)?;
                self.finish(Node { line, ..node }, size, NO_ANCHOR);
            }
            Event::SequenceStart { anchor_id, .. } | Event::MappingStart { anchor_id, .. } => {
                let size = Size {
                    values: 1,
                    bytes: 0,
                    depth: 1,
                };
                self.count(size, line)?;
                self.open.push(Open {
                    line,
                    anchor: anchor_id,
                    is_map,
                    children: Vec::new(),
                    size,
                });
            }
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                let Some(Open {
                    line,
                    anchor,
                    is_map,
                    children,
                    size,
                }) = self.open.pop()
                else {
                    return Ok(());
                };
                let content = match self.dialect {
                    _ if !is_map => Content::List(children.into()),
                    Dialect::Helm => Content::Map(self.entries_as_typed(&children)?),
                    Dialect::Manifest | Dialect::Config => Content::Map(self.distinct_entries(&children)?),
                };
                self.finish(Node { line, content }, size, anchor);
            }
            _ => {}
        }
        Ok(())
    }

    /// Dropping another tool's tag, such as `!secret`, would change what the value means.
    fn tag(&self, tag: &granit_parser::Tag, line: usize) -> Result<Tag, Error> {
        match tag.suffix_in_namespace("tag:yaml.org,2002:").as_deref() {
            Some("str") => Ok(Tag::Text),
            Some("int") => Ok(Tag::Integer),
            Some("float") => Ok(Tag::Float),
            Some("bool") => Ok(Tag::Boolean),
            Some("null") => Ok(Tag::Null),
            Some("map" | "seq") => Ok(Tag::Other),
            Some(_) if self.dialect != Dialect::Manifest => Ok(Tag::Other),
            // The tag is not shown, as it may be a password.
            _ => Err(Error {
                cause: Cause::UnsupportedTag,
                ..Error::at(line, "this tag is not supported; quote a value that starts with !")
            }),
        }
    }

    /// Refuses a text as soon as it passes a limit, before anything is expanded.
    fn count(&mut self, size: Size, line: usize) -> Result<(), Error> {
        if self.open.len() + size.depth > self.dialect.deepest() {
            return Err(Error::too_deep(line, self.dialect.deepest()));
        }
        if self.dialect == Dialect::Helm {
            return Ok(());
        }
        self.total.add_contents(size);
        let limit = if self.total.values > limits::VALUES {
            format!("{} values", limits::VALUES)
        } else if self.total.bytes > limits::EXPANDED_BYTES {
            format!("{} MiB", limits::EXPANDED_BYTES >> 20)
        } else {
            return Ok(());
        };
        Err(Error::at(
            line,
            format!("with its aliases expanded, the file passes the limit of {limit}"),
        ))
    }

    fn finish(&mut self, node: Node, size: Size, anchor: usize) {
        if anchor != NO_ANCHOR {
            self.anchors.insert(anchor, (node.clone(), size));
        }
        let Some(parent) = self.open.last_mut() else {
            return self.documents.push(node);
        };
        parent.children.push(node);
        parent.size.add_contents(size);
        parent.size.depth = parent.size.depth.max(size.depth + 1);
    }

    fn entry(&self, key: &Node, value: &Node) -> Result<Entry, Error> {
        let Content::Scalar { text, plain, .. } = &key.content else {
            let advice = "a key must be text; quote a value that starts with {{, or render the template first";
            return Err(self.error_here(key.line, advice));
        };
        Ok(Entry {
            key: text.clone(),
            is_key_plain: *plain,
            line: key.line,
            value: value.clone(),
        })
    }

    fn entries_as_typed(&self, children: &[Node]) -> Result<Arc<[Entry]>, Error> {
        children
            .as_chunks()
            .0
            .iter()
            .map(|[key, value]| self.entry(key, value))
            .collect()
    }

    /// A map's own keys win over merged ones, and an earlier merged map wins over a later.
    fn distinct_entries(&self, children: &[Node]) -> Result<Arc<[Entry]>, Error> {
        let mut entries = Vec::new();
        let mut merged: &[Node] = &[];
        let mut lines = HashMap::new();
        for [key, value] in children.as_chunks().0 {
            let entry = self.entry(key, value)?;
            if self.dialect == Dialect::Manifest && entry.is_key_plain && hints::is_foreign_comment(&entry.key) {
                return Err(Error::at(entry.line, hints::FOREIGN_COMMENT));
            }
            if let Some(first) = lines.insert(entry.key.clone(), entry.line) {
                return Err(self.duplicate(&entry, first));
            }
            if entry.is_key_plain && &*entry.key == "<<" {
                merged = if let Content::List(maps) = &value.content {
                    maps
                } else {
                    std::slice::from_ref(value)
                };
            } else {
                entries.push(entry);
            }
        }
        for map in merged {
            let Content::Map(inherited) = &map.content else {
                return Err(self.error_here(map.line, "<< merges only a map or a list of maps"));
            };
            entries.extend(
                inherited
                    .iter()
                    .filter(|entry| lines.insert(entry.key.clone(), 0).is_none())
                    .cloned(),
            );
        }
        Ok(entries.into())
    }

    fn duplicate(&self, entry: &Entry, first_line: usize) -> Error {
        let is_top_of_manifest = self.dialect == Dialect::Manifest && self.open.is_empty();
        let advice = match &*entry.key {
            "<<" => "; to merge several maps write <<: [*a, *b]",
            "apiVersion" | "kind" if is_top_of_manifest => "; put a line of --- between two objects",
            _ => "",
        };
        self.error_here(
            entry.line,
            format!("duplicate key {:?}, first on line {first_line}{advice}", entry.key),
        )
    }

    /// With the field path of the node that is being read.
    fn error_here(&self, line: usize, message: impl Into<String>) -> Error {
        let step = |open: &Open| {
            if open.is_map {
                format!(".{}", open.children.last().and_then(Node::text).unwrap_or_default())
            } else {
                format!("[{}]", open.children.len())
            }
        };
        let path: String = self.open.iter().map(step).collect();
        Error {
            field: path.trim_matches('.').into(),
            ..Error::at(line, message)
        }
    }
}
