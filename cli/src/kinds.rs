//! The names by which users call kinds.

use orch_api::Kind;

use crate::CliError;

/// What can be read: a kind, or the services, which are the server's view of Endpoints.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Readable {
    Kind(Kind),
    Services,
}

impl Readable {
    pub(crate) fn parse(typed: &str) -> Result<Self, CliError> {
        if names_services(typed) {
            Ok(Self::Services)
        } else {
            parse(typed).map(Self::Kind)
        }
    }
}

fn names_services(typed: &str) -> bool {
    let lower = typed.to_lowercase();
    let (word, suffix) = lower.split_once('.').unwrap_or((&lower, ""));
    matches!(word, "services" | "service" | "svc") && matches!(suffix, "" | "orch.dev" | "v1.orch.dev")
}

pub(crate) fn only_for_reading() -> CliError {
    CliError::usage("services are only for get and describe; a job declares them, in spec.groups[].services")
}

/// One kind, by plural, singular or short name, in any case, with or without its group.
pub(crate) fn parse(typed: &str) -> Result<Kind, CliError> {
    if names_services(typed) {
        return Err(only_for_reading());
    }
    let lower = typed.to_lowercase();
    let (word, suffix) = lower.split_once('.').unwrap_or((&lower, ""));
    let is_named = |kind: &Kind| {
        let info = kind.info();
        let suffix = suffix.strip_prefix("v1.").unwrap_or(suffix);
        (info.name.eq_ignore_ascii_case(word) || info.plural == word || info.short_names.contains(&word))
            && (suffix.is_empty() || group(*kind) == Some(suffix))
    };
    Kind::ALL.iter().copied().find(is_named).ok_or_else(|| {
        let plurals: Vec<_> = Kind::ALL
            .iter()
            .map(|kind| kind.info().plural)
            .chain(["services"])
            .collect();
        let meant = match word {
            "pod" | "pods" | "po" => Some("allocations"),
            "deployment" | "deployments" | "deploy" => Some("jobs"),
            _ => orch_manifest_parser::closest(word, plurals.iter().copied())
                .or_else(|| orch_manifest_parser::closest(&format!("{word}s"), plurals.iter().copied())),
        };
        CliError::Usage(match meant {
            Some(meant) => format!("unknown kind {typed:?}; did you mean {meant:?}?"),
            None => format!(
                "unknown kind {typed:?}; give a kind before any name, one of {}",
                plurals.join(", ")
            ),
        })
    })
}

/// Such as `jobs,nodes` or `all`.
pub(crate) fn parse_list(typed: &str) -> Result<Vec<Readable>, CliError> {
    let mut kinds = Vec::new();
    for word in typed.split(',') {
        for kind in if word.eq_ignore_ascii_case("all") {
            Kind::ALL
                .iter()
                .copied()
                .filter(|kind| kind.info().in_category_all)
                .map(Readable::Kind)
                .collect()
        } else {
            vec![Readable::parse(word)?]
        } {
            if !kinds.contains(&kind) {
                kinds.push(kind);
            }
        }
    }
    Ok(kinds)
}

fn group(kind: Kind) -> Option<&'static str> {
    kind.info().api_version.split_once('/').map(|(group, _)| group)
}

/// Such as `job.orch.dev` or `namespace`.
pub(crate) fn qualified(kind: Kind) -> String {
    let singular = kind.info().name.to_lowercase();
    group(kind).map_or(singular.clone(), |group| format!("{singular}.{group}"))
}

/// Such as `job.orch.dev/hello`, which every command takes back.
pub(crate) fn reference(kind: Kind, name: &str) -> String {
    format!("{}/{name}", qualified(kind))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kinds_go_by_many_names() {
        for typed in ["job", "Jobs", "JOB", "job.orch.dev", "jobs.v1.orch.dev"] {
            assert_eq!(parse(typed).unwrap(), Kind::Job, "{typed}");
        }
        assert_eq!(
            parse_list("no,all,alloc").unwrap(),
            [Kind::Node, Kind::Job, Kind::Allocation].map(Readable::Kind)
        );
        assert!(Kind::ALL.iter().all(|kind| parse(&qualified(*kind)).unwrap() == *kind));
        for (typed, said) in [
            ("jbo", "\"jobs\"?"),
            ("pods", "\"allocations\"?"),
            ("hello", "one of"),
            ("", "one of"),
        ] {
            assert!(parse(typed).unwrap_err().to_string().contains(said), "{typed}");
        }
    }
}
