//! What to say about a kind, a field or a value that orch does not have.

use orch_api::Kind;

use crate::{closest, schema};

/// What other tools call our fields.
const SYNONYMS: &[(&str, &str)] = &[
    ("replicas", "count"),
    ("instances", "count"),
    ("containers", "tasks"),
    ("taskGroups", "groups"),
    ("cmd", "command"),
    ("entrypoint", "command"),
    ("arguments", "args"),
    ("environment", "env"),
    ("workdir", "workingDir"),
    ("mem", "memory"),
    ("restartPolicy", "restart"),
];

pub(crate) fn kind(typed: &str) -> String {
    let names = || Kind::ALL.iter().map(|kind| kind.info().name).chain(["List"]);
    match closest(typed, names()) {
        Some(meant) => format!("unknown kind {typed:?}; did you mean {meant:?}?"),
        None => format!(
            "unknown kind {typed:?}; orch has {}",
            names().collect::<Vec<_>>().join(", ")
        ),
    }
}

/// `known` are the fields that the map which holds it may have.
pub(crate) fn field(kind: Kind, typed: &str, known: &[&str]) -> String {
    let synonym = SYNONYMS
        .iter()
        .find(|(theirs, ours)| *theirs == typed && known.contains(ours));
    let meant = synonym
        .map(|(_, ours)| *ours)
        .or_else(|| closest(typed, known.iter().copied()));
    let parents = schema::parents_of(typed, schema::of(kind), "");
    match (meant, parents.as_slice()) {
        (Some(meant), _) => format!("unknown field; did you mean {meant:?}?"),
        (None, [parent]) if parent.is_empty() => {
            "unknown field here; it belongs at the top, without indentation".into()
        }
        (None, [parent]) => format!("unknown field here; it belongs in {parent}"),
        _ if typed.contains(':') => "unknown field; a key needs a space after its colon".into(),
        _ if known.is_empty() => "unknown field; there are none here".into(),
        _ => format!("unknown field; the fields here are {}", known.join(", ")),
    }
}

pub(crate) fn value(typed: &str, known: &[&str]) -> String {
    let choices = known.join(", ");
    match closest(typed, known.iter().copied()).or_else(|| closest(&format!("SIG{typed}"), known.iter().copied())) {
        Some(meant) => format!("unknown value {typed:?}; did you mean {meant:?}? Use one of {choices}"),
        None => format!("unknown value {typed:?}; use one of {choices}"),
    }
}
