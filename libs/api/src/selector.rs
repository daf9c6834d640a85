//! Label and field selectors, in Kubernetes syntax.

use std::str::FromStr;

use crate::syntax::{is_label_key, is_label_value};
use crate::{Kind, Labels, Text};

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum SelectorError {
    #[error("label selector {0:?} is not one of key, !key, key=value, key!=value, key in (a,b) or key notin (a,b)")]
    Label(String),
    #[error("field selector {0:?} is not field=value or field!=value")]
    Field(String),
    #[error("field selector {field:?} is not supported here; use one of: {supported}")]
    UnsupportedField { field: String, supported: String },
}

/// Matches objects whose labels meet every requirement.
#[derive(Clone, Debug, Default)]
pub struct LabelSelector(Vec<LabelRequirement>);

#[derive(Clone, Debug)]
struct LabelRequirement {
    key: Text,
    /// None: any value.
    values: Option<Vec<Text>>,
    negated: bool,
}

impl LabelSelector {
    pub fn matches(&self, labels: &Labels) -> bool {
        self.0.iter().all(|LabelRequirement { key, values, negated }| {
            let listed = |value| {
                values
                    .as_ref()
                    .is_none_or(|values| values.iter().any(|listed| listed == value))
            };
            labels.get(key).is_some_and(listed) != *negated
        })
    }
}

impl FromStr for LabelSelector {
    type Err = SelectorError;

    fn from_str(text: &str) -> Result<Self, SelectorError> {
        if text.trim().is_empty() {
            return Ok(Self::default());
        }
        let mut in_list = false;
        let terms = text.split(|c| {
            in_list = (in_list || c == '(') && c != ')';
            c == ',' && !in_list
        });
        let parse = |term: &str| label_requirement(term.trim()).ok_or_else(|| SelectorError::Label(term.into()));
        terms.map(parse).collect::<Result<_, _>>().map(Self)
    }
}

fn label_requirement(term: &str) -> Option<LabelRequirement> {
    let requirement = if let Some((head, list)) = term.split_once('(') {
        let (key, operator) = head.trim_end().rsplit_once(char::is_whitespace)?;
        let negated = match operator {
            "in" => false,
            "notin" => true,
            _ => return None,
        };
        let values = list
            .strip_suffix(')')?
            .split(',')
            .map(|value| value.trim().into())
            .collect();
        LabelRequirement {
            key: key.trim().into(),
            values: Some(values),
            negated,
        }
    } else if let Some(Comparison { key, value, negated }) = comparison(term) {
        LabelRequirement {
            key: key.into(),
            values: Some(vec![value.into()]),
            negated,
        }
    } else {
        let key = term.strip_prefix('!').unwrap_or(term);
        LabelRequirement {
            key: key.trim().into(),
            values: None,
            negated: term.starts_with('!'),
        }
    };
    let is_valid =
        is_label_key(&requirement.key) && requirement.values.iter().flatten().all(|value| is_label_value(value));
    is_valid.then_some(requirement)
}

struct Comparison<'a> {
    key: &'a str,
    value: &'a str,
    negated: bool,
}

fn comparison(term: &str) -> Option<Comparison<'_>> {
    let operator = ["!=", "==", "="].into_iter().find(|operator| term.contains(operator))?;
    let (left, right) = term.split_once(operator)?;
    Some(Comparison {
        key: left.trim(),
        value: right.trim(),
        negated: operator == "!=",
    })
}

/// Matches objects by name, namespace and the fields that their kind lists.
#[derive(Clone, Debug, Default)]
pub struct FieldSelector(Vec<FieldRequirement>);

#[derive(Clone, Debug)]
struct FieldRequirement {
    field: &'static str,
    value: Text,
    negated: bool,
}

impl FieldSelector {
    pub const NAME: &str = "metadata.name";
    pub const NAMESPACE: &str = "metadata.namespace";

    pub fn parse(text: &str, kind: Kind) -> Result<Self, SelectorError> {
        let supported = [&[Self::NAME, Self::NAMESPACE], kind.info().fields].concat();
        let parse = |term: &str| {
            let Comparison {
                key: field,
                value,
                negated,
            } = comparison(term).ok_or_else(|| SelectorError::Field(term.into()))?;
            let unsupported = || SelectorError::UnsupportedField {
                field: field.into(),
                supported: supported.join(", "),
            };
            let field = *supported
                .iter()
                .find(|known| **known == field)
                .ok_or_else(unsupported)?;
            Ok(FieldRequirement {
                field,
                value: value.into(),
                negated,
            })
        };
        text.split(',')
            .filter(|term| !term.is_empty())
            .map(parse)
            .collect::<Result<_, _>>()
            .map(Self)
    }

    /// Adds the requirement that `field` equals `value`.
    pub fn and(mut self, field: &'static str, value: &str) -> Self {
        self.0.push(FieldRequirement {
            field,
            value: value.into(),
            negated: false,
        });
        self
    }

    /// The one value that `field` can have in a match, if there is one.
    pub fn pinned(&self, field: &str) -> Option<&str> {
        self.0
            .iter()
            .find(|one| one.field == field && !one.negated)
            .map(|one| one.value.as_str())
    }

    pub fn matches<'a>(&self, value_of: impl Fn(&str) -> &'a str) -> bool {
        self.0
            .iter()
            .all(|FieldRequirement { field, value, negated }| (value_of(field) == value) != *negated)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn label_selectors_match_as_in_kubernetes() {
        let labels = Labels::from_iter([("team", "web"), ("orch.dev/job", "shop")]);
        for (selector, matches) in [
            ("", true),
            ("team=web", true),
            ("team == web, orch.dev/job=shop", true),
            ("team=db", false),
            ("team!=web", false),
            ("zone!=a", true),
            ("team in (db, web),!zone", true),
            ("team notin (db,web)", false),
            ("zone notin (a)", true),
            ("team\tin\t(web)", true),
            ("zone", false),
            ("!team", false),
        ] {
            assert_eq!(
                selector.parse::<LabelSelector>().unwrap().matches(&labels),
                matches,
                "{selector}"
            );
        }
    }

    #[test]
    fn malformed_selectors_are_refused() {
        for selector in ["a=b,", "a in (b", "a on (b)", "=b", "a b", "a=b=c", "(", "a>1"] {
            assert!(selector.parse::<LabelSelector>().is_err(), "{selector}");
        }
        assert!(matches!(
            FieldSelector::parse("spec.x=1", Kind::Job),
            Err(SelectorError::UnsupportedField { .. })
        ));
    }
}
