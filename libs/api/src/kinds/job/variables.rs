//! `${ORCH_...}` and `${node...}`: how they are read.

/// A text, cut before each `${`.
struct Piece<'a> {
    /// What follows the `${`.
    text: &'a str,
    is_escaped: bool,
}

fn pieces(text: &str) -> (&str, impl Iterator<Item = Piece<'_>>) {
    let mut parts = text.split("${");
    let start = parts.next().unwrap_or_default();
    let piece = |before: &mut bool, text| {
        let is_escaped = std::mem::replace(before, str::ends_with(text, '$')) && is_orch_variable(text);
        Some(Piece { text, is_escaped })
    };
    (start, parts.scan(start.ends_with('$'), piece))
}

/// Whether a `${` before this is orch's to read.
pub fn is_orch_variable(name: &str) -> bool {
    name.starts_with("ORCH_") || name.starts_with("node.")
}

/// Replaces each `${NAME}` that `value_of` knows. The others stay, as they are often meant for a shell.
pub fn substitute(text: &str, value_of: impl Fn(&str) -> Option<String>) -> String {
    let value_of = |written: &str| match written.split_once(":-") {
        Some((name, default)) if written.starts_with("node.") => value_of(name)
            .filter(|value| !value.is_empty())
            .or(Some(default.into())),
        _ => value_of(written),
    };
    let (start, pieces) = pieces(text);
    let mut filled = start.to_owned();
    for Piece { text, is_escaped } in pieces {
        match text
            .split_once('}')
            .and_then(|(name, rest)| Some((value_of(name)?, rest)))
        {
            _ if is_escaped => filled.extend(["{", text]),
            Some((value, rest)) => filled.extend([value.as_str(), rest]),
            None => filled.extend(["${", text]),
        }
    }
    filled
}

/// What follows each `${` that is orch's, up to and with its `}` if it has one.
pub(crate) fn references(text: &str) -> impl Iterator<Item = &str> {
    let own = pieces(text)
        .1
        .filter(|piece| !piece.is_escaped && is_orch_variable(piece.text));
    own.filter_map(|piece| piece.text.split_inclusive('}').next())
}

/// The form in `text` that an agent of 0.1.0 does not read, if there is one: an escape or a default.
pub(crate) fn newer_form(text: &str) -> Option<&'static str> {
    if pieces(text).1.any(|piece| piece.is_escaped) {
        Some("$${...}")
    } else if references(text).any(|one| one.starts_with("node.") && one.contains(":-")) {
        Some("${node...:-DEFAULT}")
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_known_names_are_replaced_and_only_once() {
        let value_of = |name: &str| match name {
            "ORCH_JOB" => Some("web".into()),
            "node.labels.odd" => Some("${ORCH_JOB}".into()),
            _ => None,
        };
        for (written, filled) in [
            ("${ORCH_JOB}-${ORCH_JOB}!", "web-web!"),
            (
                "$ORCH_JOB ${HOME} ${ORCH_OTHER:-x}",
                "$ORCH_JOB ${HOME} ${ORCH_OTHER:-x}",
            ),
            ("${NAME:-${ORCH_JOB}}", "${NAME:-web}"),
            (
                "${node.labels.odd:-x} ${node.labels.rack:-x}${node.labels.rack:-}",
                "${ORCH_JOB} x",
            ),
            ("$${ORCH_JOB} $${node.id} $${HOME}", "${ORCH_JOB} ${node.id} $${HOME}"),
            ("${ORCH_JOB", "${ORCH_JOB"),
            ("é${}${", "é${}${"),
        ] {
            assert_eq!(substitute(written, value_of), filled);
        }
    }
}
