//! What to say about a kind, a field or a value that orch does not have.

use orch_api::Kind;

use crate::{closest, schema};

const NOT_YET: &str = "is not supported by this version of orch";

/// The fields of a Job whose names are settled but which do not work yet. The schema is asked first, so an entry
/// that has been built does no harm.
const PLANNED_FIELDS: &[(&str, &[&str])] = &[
    ("spec", &["priority", "stopped", "dependsOn", "periodic"]),
    (
        "spec.groups[]",
        &[
            "parallelism",
            "timeout",
            "constraints",
            "affinities",
            "spread",
            "tolerations",
            "distinctNodes",
            "avoid",
            "exclusive",
            "update",
            "drain",
            "network",
            "ports",
            "services",
            "checks",
            "volumes",
        ],
    ),
    (
        "spec.groups[].tasks[]",
        &["lifecycle", "image", "user", "envFrom", "docker", "mounts", "artifacts", "templates", "csiPlugin"],
    ),
    ("spec.groups[].tasks[].resources", &["memoryMax"]),
    ("spec.groups[].tasks[].stop", &["delay", "command"]),
];
const PLANNED_VALUES: &[(&str, &str)] = &[("spec.type", "system"), ("spec.type", "sysbatch")];
const PLANNED_KINDS: &[&str] = &["Volume", "Secret", "ConfigMap"];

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
    match closest(typed, names().chain(PLANNED_KINDS.iter().copied())) {
        Some(meant) if names().any(|name| name == meant) => format!("unknown kind {typed:?}; did you mean {meant:?}?"),
        Some(planned) => format!("{planned} {NOT_YET}"),
        None => format!("unknown kind {typed:?}; orch has {}", names().collect::<Vec<_>>().join(", ")),
    }
}

/// `parent` is the path of the map that holds the field, and `known` are the fields that it may have.
pub(crate) fn field(kind: Kind, parent: &str, typed: &str, known: &[&str]) -> String {
    let parent: String = parent.chars().filter(|character| !character.is_ascii_digit()).collect();
    let planned_at = || PLANNED_FIELDS.iter().filter(|_| kind == Kind::Job);
    let planned = planned_at().find(|(path, _)| *path == parent).map_or(&[][..], |(_, fields)| fields);
    if planned.contains(&typed) {
        return NOT_YET.into();
    }
    let synonym = SYNONYMS.iter().find(|(theirs, ours)| *theirs == typed && known.contains(ours));
    let meant = synonym.map(|(_, ours)| *ours).or_else(|| closest(typed, known.iter().chain(planned).copied()));
    let homes = schema::homes_of(typed, schema::of(kind), "");
    match (meant, homes.as_slice()) {
        (Some(meant), _) if known.contains(&meant) => format!("unknown field; did you mean {meant:?}?"),
        (Some(meant), _) => format!("unknown field; it looks like {meant:?}, which {NOT_YET}"),
        (None, [home]) if home.is_empty() => "unknown field here; it belongs at the top, without indentation".into(),
        (None, [home]) => format!("unknown field here; it belongs in {home}"),
        (None, []) if planned_at().any(|(_, fields)| fields.contains(&typed)) => NOT_YET.into(),
        _ if typed.contains(':') => "unknown field; a key needs a space after its colon".into(),
        _ if known.is_empty() => "unknown field; there are none here".into(),
        _ => format!("unknown field; the fields here are {}", known.join(", ")),
    }
}

pub(crate) fn value(path: &str, typed: &str, known: &[&str]) -> String {
    let choices = known.join(", ");
    if PLANNED_VALUES.contains(&(path, typed)) {
        return format!("{typed:?} {NOT_YET}; use one of {choices}");
    }
    match closest(typed, known.iter().copied()).or_else(|| closest(&format!("SIG{typed}"), known.iter().copied())) {
        Some(meant) => format!("unknown value {typed:?}; did you mean {meant:?}? Use one of {choices}"),
        None => format!("unknown value {typed:?}; use one of {choices}"),
    }
}
