//! Writes a pattern out for the regex crate, which refuses some of Go's, such as `[\w-.]`, and reads others otherwise.

use super::program::{Node, Place, Tree};

/// It matches the same texts, but has no groups, and its repetitions are all greedy.
pub(super) fn respell(tree: &Tree) -> String {
    match &tree.node {
        Node::Class(class) => {
            let range = |(first, last): (char, char)| format!(r"\x{{{:x}}}-\x{{{:x}}}", first as u32, last as u32);
            let ranges: String = class.ranges().map(range).collect();
            if ranges.is_empty() {
                r"[^\x00-\x{10ffff}]".into()
            } else {
                format!("[{ranges}]")
            }
        }
        Node::Place(Place::Start) => "^".into(),
        Node::Place(Place::End) => "$".into(),
        Node::Place(Place::LineStart) => "(?m:^)".into(),
        Node::Place(Place::LineEnd) => "(?m:$)".into(),
        Node::Place(Place::WordEdge) => r"(?-u:\b)".into(),
        Node::Place(Place::NoWordEdge) => r"(?-u:\B)".into(),
        Node::Group(_, body) => respell(body),
        Node::Sequence(parts) => parts.iter().map(respell).collect(),
        Node::Choice(parts) => format!("(?:{})", parts.iter().map(respell).collect::<Vec<_>>().join("|")),
        Node::Repeat { least, most, body, .. } => {
            format!(
                "(?:{}){{{least},{}}}",
                respell(body),
                most.map(|most| most.to_string()).unwrap_or_default()
            )
        }
    }
}
