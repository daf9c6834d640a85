//! What holds for any text as a selector: it is taken if it fits the grammar, here in patterns, and then selects what
//! the grammar says. The fuzz target shares it.

use std::sync::LazyLock;

use orch_api::{FieldSelector, Kind, LabelSelector, Labels};
use regex_lite::Regex;

/// One requirement with its comma. `K` is a key and `V` a value, whose forms are checked apart.
static LABEL_TERM: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"^ *(?:(!?) *(K)|(K) *(!=|==|=)(V)|(K) +(in|notin) *\((V(?:,V)*)\)) *,";
    Regex::new(&pattern.replace('K', r"[\w./-]+").replace('V', r"[\w. -]*")).expect("the pattern is valid")
});
static FIELD_TERM: LazyLock<Regex> =
    LazyLock::new(|| Regex::new("(?s)^([^!=]*)(!=|==|=)(.*)$").expect("the pattern is valid"));

#[derive(Debug)]
pub(crate) enum Requirement {
    Present(String),
    Absent(String),
    Among(String, Vec<String>),
    NotAmong(String, Vec<String>),
}

impl Requirement {
    pub(crate) fn is_met_by(&self, labels: &Labels) -> bool {
        match self {
            Self::Present(key) => labels.get(key).is_some(),
            Self::Absent(key) => labels.get(key).is_none(),
            Self::Among(key, values) => values.iter().any(|value| labels.get(key) == Some(value)),
            Self::NotAmong(key, values) => values.iter().all(|value| labels.get(key) != Some(value)),
        }
    }

    fn key_and_values(&self) -> (&str, &[String]) {
        match self {
            Self::Present(key) | Self::Absent(key) => (key, &[]),
            Self::Among(key, values) | Self::NotAmong(key, values) => (key, values),
        }
    }
}

/// Returns whether the text is a selector of either sort.
pub(crate) fn check(text: &str) -> bool {
    check_labels(text) | check_fields(text)
}

fn check_labels(text: &str) -> bool {
    let selector = text.parse::<LabelSelector>();
    let model = requirements(text);
    assert_eq!(selector.is_ok(), model.is_some(), "{selector:?} {model:?}");
    let (Ok(selector), Some(model)) = (selector, model) else {
        return false;
    };
    // Labels that meet as much as they can, so that one change to them decides the outcome.
    let mut closest = Labels::default();
    for requirement in &model {
        if let Requirement::Present(key) | Requirement::Among(key, _) = requirement {
            closest.insert(key, requirement.key_and_values().1.first().map_or("x", String::as_str));
        }
    }
    let compare = |labels: &Labels| {
        let expected = model.iter().all(|requirement| requirement.is_met_by(labels));
        assert_eq!(selector.matches(labels), expected, "{labels:?}");
    };
    compare(&closest);
    for (key, values) in model.iter().map(Requirement::key_and_values) {
        let mut labels = closest.clone();
        for value in values.iter().map(String::as_str).chain(["", "other"]) {
            labels.insert(key, value);
            compare(&labels);
        }
        labels.remove(key);
        compare(&labels);
    }
    true
}

fn requirements(text: &str) -> Option<Vec<Requirement>> {
    let ended = text.trim().replace(char::is_whitespace, " ") + ",";
    let mut rest = if ended == "," { "" } else { &ended };
    let mut requirements = Vec::new();
    while !rest.is_empty() {
        let found = LABEL_TERM.captures(rest)?;
        let parts: Vec<_> = found.iter().skip(1).flatten().map(|part| part.as_str()).collect();
        let list = |values: &str| values.split(',').map(|value| value.trim().into()).collect();
        let requirement = match parts[..] {
            ["", key] => Requirement::Present(key.into()),
            ["!", key] => Requirement::Absent(key.into()),
            [key, "=" | "==" | "in", values] => Requirement::Among(key.into(), list(values)),
            [key, "!=" | "notin", values] => Requirement::NotAmong(key.into(), list(values)),
            _ => unreachable!("the pattern has no other form"),
        };
        let (key, values) = requirement.key_and_values();
        let (prefix, name) = key.split_once('/').unwrap_or(("none", key));
        if !is_word(prefix, 253) || !is_word(name, 63) || values.iter().any(|it| !it.is_empty() && !is_word(it, 63)) {
            return None;
        }
        requirements.push(requirement);
        rest = &rest[found[0].len()..];
    }
    Some(requirements)
}

fn is_word(text: &str, longest: usize) -> bool {
    (1..=longest).contains(&text.len()) && !text.contains([' ', '/']) && text.trim_matches(['-', '_', '.']) == text
}

fn check_fields(text: &str) -> bool {
    let kind = Kind::Allocation;
    let fields = [&[FieldSelector::NAME, FieldSelector::NAMESPACE], kind.info().fields].concat();
    let comparison = |term| {
        let (_, [field, operator, value]) = FIELD_TERM.captures(term)?.extract();
        fields
            .contains(&field.trim())
            .then(|| (field.trim(), operator != "!=", value.trim()))
    };
    let model: Option<Vec<_>> = text
        .split(',')
        .filter(|term| !term.is_empty())
        .map(comparison)
        .collect();
    let Ok(selector) = FieldSelector::parse(text, kind) else {
        // Kubernetes has no bare `=` in a value either.
        assert!(model.is_none_or(|model| model.iter().any(|(.., value)| value.contains('='))));
        return false;
    };
    let model = model.expect("what is taken fits the grammar");
    for (changed, _, value) in &model {
        for value in [value, "other"] {
            let value_of = |field: &str| {
                if field == *changed {
                    value
                } else {
                    selector.pinned(field).unwrap_or("")
                }
            };
            let expected = model
                .iter()
                .all(|(field, is_equal, value)| (value_of(field) == *value) == *is_equal);
            assert_eq!(selector.matches(value_of), expected, "{changed} is {value:?}");
            assert!(!expected || selector.pinned(changed).is_none_or(|pinned| pinned == value));
        }
    }
    true
}
