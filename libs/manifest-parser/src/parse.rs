//! From text to trees. The only module that knows the YAML parser.

use std::collections::HashMap;
use std::sync::Arc;

use granit_parser::{ErrorKind, Event, Parser, ScalarStyle, ScanError, Tag};

use crate::tree::{Content, Entry, Node};
use crate::{Problem, hints, limits, write};

/// The documents that are not empty.
pub(crate) fn documents(text: &str) -> Result<Vec<Node>, Problem> {
    let mut builder = Builder::default();
    let mut lines_before = 0;
    for piece in json_stream(text).unwrap_or_else(|| vec![text.into()]) {
        for event in Parser::new_from_str(&piece) {
            let (event, span) = event.map_err(|error| syntax_problem(&error, text, lines_before))?;
            builder.take(event, lines_before + span.start.line())?;
        }
        lines_before += piece.matches('\n').count();
    }
    builder.documents.retain(|document| !document.is_null());
    Ok(builder.documents)
}

/// Splits JSON objects that follow one another, as `jq` prints them. YAML would want `---` between them.
fn json_stream(text: &str) -> Option<Vec<String>> {
    text.trim_start().strip_prefix(['{', '['])?;
    let mut stream = serde_json::Deserializer::from_str(text).into_iter::<serde::de::IgnoredAny>();
    let (mut pieces, mut start) = (Vec::new(), 0);
    while let Some(value) = stream.next() {
        value.ok()?;
        pieces.push(write::escape_json(text.get(start..stream.byte_offset())?));
        start = stream.byte_offset();
    }
    Some(pieces)
}

fn syntax_problem(error: &ScanError, text: &str, lines_before: usize) -> Problem {
    let line = lines_before + error.marker().line();
    let advice = match error.kind() {
        ErrorKind::RecursionLimitExceeded => return too_deep(line),
        ErrorKind::UnknownAnchor => "; define it earlier in the same document, or quote a value that starts with *",
        ErrorKind::MappingValueNotAllowed | ErrorKind::InvalidColonPlacement => {
            "; check the indentation, and quote a value that holds \": \""
        }
        ErrorKind::ExpectedBlockMappingKey | ErrorKind::ExpectedBlockSequenceEntry => "; check the indentation",
        ErrorKind::SimpleKeyExpected => "; a key needs a colon and a space after it",
        ErrorKind::ExpectedFlowSequenceSeparator | ErrorKind::ExpectedFlowMappingSeparator => {
            "; within brackets, quote a value that holds any of , [ ] { }"
        }
        ErrorKind::UnknownQuotedScalarEscape => "; write \\\\ for a backslash, or use single quotes",
        _ => "",
    };
    hints::near_syntax_error(text, line).unwrap_or_else(|| {
        Problem::at(line, format!("bad YAML at column {}: {}{advice}", error.marker().col() + 1, error.info()))
    })
}

fn too_deep(line: usize) -> Problem {
    Problem::at(line, format!("is nested deeper than the limit of {} levels", limits::NESTING))
}

/// What a node would take if its aliases were written out.
#[derive(Clone, Copy, Default)]
struct Size {
    values: usize,
    bytes: usize,
    depth: usize,
}

/// A list or map that has not ended yet.
struct Open {
    line: usize,
    anchor: usize,
    is_map: bool,
    /// For a map, keys and values in turn.
    children: Vec<Node>,
    size: Size,
}

#[derive(Default)]
struct Builder {
    documents: Vec<Node>,
    open: Vec<Open>,
    anchors: HashMap<usize, (Node, Size)>,
    total: Size,
}

impl Builder {
    fn take(&mut self, event: Event, line: usize) -> Result<(), Problem> {
        check_tag(event.tag(), line)?;
        let is_map = matches!(event, Event::MappingStart { .. });
        match event {
            Event::DocumentStart { .. } if self.documents.len() >= limits::DOCUMENTS => {
                Err(Problem::at(line, format!("has more than the limit of {} documents; split it", limits::DOCUMENTS)))
            }
            Event::Scalar { value, style, anchor_id, tag, .. } => {
                // The parser spells a value that was left out as `~`.
                let value = if matches!(style, ScalarStyle::Plain { implicit: true, .. }) { "".into() } else { value };
                let plain = matches!(style, ScalarStyle::Plain { .. })
                    && tag.is_none_or(|tag| tag.core_suffix() != Some("str"));
                if plain && let Some(cause) = hints::in_plain_text(&value) {
                    return Err(Problem::at(line, cause));
                }
                let size = Size { values: 1, bytes: value.len(), depth: 0 };
                self.count(size, line)?;
                self.finish(Node { line, content: Content::Scalar { text: value.into(), plain } }, size, anchor_id);
                Ok(())
            }
            Event::Alias { anchor_id, .. } => {
                let anchored = self.anchors.get(&anchor_id).cloned();
                let (node, size) =
                    anchored.ok_or_else(|| Problem::at(line, "an alias cannot be inside its own anchor"))?;
                self.count(size, line)?;
                self.finish(Node { line, ..node }, size, 0);
                Ok(())
            }
            Event::SequenceStart { anchor_id, .. } | Event::MappingStart { anchor_id, .. } => {
                let size = Size { values: 1, bytes: 0, depth: 1 };
                self.count(size, line)?;
                self.open.push(Open { line, anchor: anchor_id, is_map, children: Vec::new(), size });
                Ok(())
            }
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                let Some(Open { line, anchor, is_map, children, size }) = self.open.pop() else { return Ok(()) };
                let content =
                    if is_map { Content::Map(self.entries(&children)?) } else { Content::List(children.into()) };
                self.finish(Node { line, content }, size, anchor);
                Ok(())
            }
            _ => Ok(()),
        }
    }

    /// Refuses a file as soon as it passes a limit, before anything is expanded.
    fn count(&mut self, size: Size, line: usize) -> Result<(), Problem> {
        self.total.values += size.values;
        self.total.bytes += size.bytes;
        let limit = if self.open.len() + size.depth > limits::NESTING {
            return Err(too_deep(line));
        } else if self.total.values > limits::VALUES {
            format!("{} values", limits::VALUES)
        } else if self.total.bytes > limits::EXPANDED_BYTES {
            format!("{} MiB", limits::EXPANDED_BYTES >> 20)
        } else {
            return Ok(());
        };
        Err(Problem::at(line, format!("with its aliases expanded, the file passes the limit of {limit}")))
    }

    fn finish(&mut self, node: Node, size: Size, anchor: usize) {
        if anchor != 0 {
            self.anchors.insert(anchor, (node.clone(), size));
        }
        let Some(parent) = self.open.last_mut() else { return self.documents.push(node) };
        parent.children.push(node);
        parent.size.values += size.values;
        parent.size.bytes += size.bytes;
        parent.size.depth = parent.size.depth.max(size.depth + 1);
    }

    /// A map's own keys win over merged ones, and an earlier merged map wins over a later.
    fn entries(&self, children: &[Node]) -> Result<Arc<[Entry]>, Problem> {
        let (mut entries, mut merged, mut lines) = (Vec::new(), &[][..], HashMap::new());
        for [key, value] in children.as_chunks().0 {
            let Content::Scalar { text, plain } = &key.content else {
                let advice = "a key must be text; quote a value that starts with {{, or render the template first";
                return Err(Problem::new(key.line, &self.path(), advice));
            };
            if *plain && hints::is_foreign_comment(text) {
                return Err(Problem::at(key.line, hints::FOREIGN_COMMENT));
            }
            if let Some(first) = lines.insert(text.clone(), key.line) {
                let advice = match &**text {
                    "<<" => "; to merge several maps write <<: [*a, *b]",
                    "apiVersion" | "kind" if self.open.is_empty() => "; put a line of --- between two objects",
                    _ => "",
                };
                let message = format!("duplicate key {text:?}, first on line {first}{advice}");
                return Err(Problem::new(key.line, &self.path(), message));
            }
            match (&**text, plain, &value.content) {
                ("<<", true, Content::List(maps)) => merged = &**maps,
                ("<<", true, _) => merged = std::slice::from_ref(value),
                _ => entries.push(Entry { key: text.clone(), line: key.line, value: value.clone() }),
            }
        }
        for map in merged {
            let Content::Map(inherited) = &map.content else {
                return Err(Problem::new(map.line, &self.path(), "<< merges only a map or a list of maps"));
            };
            entries.extend(inherited.iter().filter(|entry| lines.insert(entry.key.clone(), 0).is_none()).cloned());
        }
        Ok(entries.into())
    }

    /// The field path of the node that is being read.
    fn path(&self) -> String {
        let step = |open: &Open| match open.children.last() {
            _ if !open.is_map => format!("[{}]", open.children.len()),
            key => format!(".{}", key.and_then(Node::text).unwrap_or_default()),
        };
        self.open.iter().map(step).collect::<String>().trim_matches('.').into()
    }
}

/// Dropping another tool's tag, such as `!secret`, would change what the value means.
fn check_tag(tag: Option<&Tag>, line: usize) -> Result<(), Problem> {
    match tag {
        Some(tag) if !matches!(tag.core_suffix(), Some("str" | "int" | "float" | "bool" | "null" | "map" | "seq")) => {
            // The tag is not shown, as it may be a password.
            Err(Problem::at(line, "this tag is not supported; quote a value that starts with !"))
        }
        _ => Ok(()),
    }
}
