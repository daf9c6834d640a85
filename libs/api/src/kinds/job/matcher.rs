//! What the operators of a constraint mean.

use std::cmp::Ordering;
use std::fmt;

use regex_lite::{Regex, RegexBuilder};
use semver::{Version, VersionReq};

use crate::{Constraint, Operator};

/// A constraint that is ready to be tried on many nodes.
#[derive(Clone, Debug)]
pub struct Matcher {
    constraint: Constraint,
    parsed: Parsed,
}

#[derive(Clone, Debug)]
enum Parsed {
    Plain,
    Pattern(Regex),
    Versions(VersionReq),
}

impl Matcher {
    /// Fails with what is wrong with the constraint's `value`.
    pub fn new(constraint: &Constraint) -> Result<Self, String> {
        let value = &*constraint.value;
        let parsed = match constraint.operator {
            Operator::Regexp => {
                let pattern = RegexBuilder::new(value).size_limit(64 << 10).build();
                Parsed::Pattern(pattern.map_err(|error| format!("is not a regular expression: {error}"))?)
            }
            Operator::Version => Parsed::Versions(
                value
                    .parse()
                    .map_err(|error| format!("is not a range of versions such as \">= 1.2, < 2\": {error}"))?,
            ),
            _ => Parsed::Plain,
        };
        Ok(Self {
            constraint: constraint.clone(),
            parsed,
        })
    }

    pub fn attribute(&self) -> &str {
        &self.constraint.attribute
    }

    /// The one text that matches, if there is just one.
    pub fn only_match(&self) -> Option<&str> {
        let Constraint { operator, value, .. } = &self.constraint;
        (*operator == Operator::Equal).then_some(value)
    }

    /// A node that lacks the attribute meets only `absent`, `!=` and `notIn`.
    pub fn matches(&self, actual: Option<&str>) -> bool {
        let Constraint {
            operator,
            value,
            values,
            ..
        } = &self.constraint;
        let Some(actual) = actual else {
            return matches!(operator, Operator::Absent | Operator::NotEqual | Operator::NotIn);
        };
        let is_listed = |actual: &str| values.iter().any(|value| actual == &**value);
        match (&self.parsed, operator) {
            (Parsed::Pattern(pattern), _) => pattern.is_match(actual),
            (Parsed::Versions(range), _) => version(actual).is_some_and(|version| range.matches(&version)),
            (_, Operator::Equal) => actual == &**value,
            (_, Operator::NotEqual) => actual != &**value,
            (_, Operator::Less) => compare(actual, value).is_lt(),
            (_, Operator::AtMost) => compare(actual, value).is_le(),
            (_, Operator::Greater) => compare(actual, value).is_gt(),
            (_, Operator::AtLeast) => compare(actual, value).is_ge(),
            (_, Operator::In) => is_listed(actual),
            (_, Operator::NotIn) => !is_listed(actual),
            // A label cannot hold a comma.
            (_, Operator::ContainsAny) => is_listed(actual) || actual.split([',', '_']).any(is_listed),
            (_, Operator::Exists) => true,
            (_, Operator::Absent | Operator::Regexp | Operator::Version) => false,
        }
    }
}

/// Only plain decimals: `1e3` and `inf` are more likely names.
fn number(text: &str) -> Option<f64> {
    text.bytes()
        .all(|byte| byte.is_ascii_digit() || matches!(byte, b'.' | b'-'))
        .then(|| text.parse().ok())?
}

fn compare(left: &str, right: &str) -> Ordering {
    if let (Ok(left), Ok(right)) = (left.parse::<i128>(), right.parse::<i128>()) {
        return left.cmp(&right);
    }
    let numbers = number(left).zip(number(right));
    numbers
        .and_then(|(left, right)| left.partial_cmp(&right))
        .unwrap_or_else(|| left.cmp(right))
}

/// Reads the leading numbers of such as `v1.2` or `5.15.0-91-generic`.
fn version(text: &str) -> Option<Version> {
    let numbers = text.trim_start_matches('v').split(['-', '+']).next()?;
    let mut parts = numbers.split('.').chain(["0", "0"]).map(|part| part.parse().ok());
    Some(Version::new(parts.next()??, parts.next()??, parts.next()??))
}

/// Such as `labels.zone = b`.
impl fmt::Display for Matcher {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Constraint {
            attribute,
            operator,
            value,
            values,
        } = &self.constraint;
        let operator = serde_json::to_value(operator).unwrap_or_default();
        write!(formatter, "{attribute} {}", operator.as_str().unwrap_or_default())?;
        match (value.is_empty(), values.is_empty()) {
            (false, _) => write!(formatter, " {value}"),
            (_, false) => write!(
                formatter,
                " [{}]",
                values.iter().map(|one| &**one).collect::<Vec<_>>().join(", ")
            ),
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn matcher(operator: Operator, value: &str) -> Result<Matcher, String> {
        let values = value.split(' ').map(Into::into).collect();
        Matcher::new(&Constraint {
            attribute: "labels.a".into(),
            operator,
            value: value.into(),
            values,
        })
    }

    #[test]
    fn two_numbers_are_ordered_as_numbers_and_all_else_is_text() {
        use Operator::*;
        for (actual, operator, value, matches) in [
            (Some("10"), Greater, "9", true),
            (Some("10a"), Greater, "9", false),
            (Some("2.5"), AtMost, "2.50", true),
            (Some("9007199254740993"), AtMost, "9007199254740992", false),
            (Some("1.1"), Equal, "1.10", false),
            (Some("1.1"), NotEqual, "1.10", true),
            (Some("7"), In, "07 7.0", false),
            (Some("7"), NotIn, "07 7.0", true),
            (Some("1e3"), AtMost, "1000", false),
            (Some("b"), In, "a b", true),
            (Some("b"), NotIn, "a b", false),
            (Some("gpu_ssd"), ContainsAny, "nvme ssd", true),
            (Some("gpu_ssds"), ContainsAny, "nvme ssd", false),
            (Some("web-12"), Regexp, r"^web-\d+$", true),
            (Some("v1.10"), Version, ">= 1.9, < 2", true),
            (Some("5.15.0-91-generic"), Version, ">= 5.4", true),
            (Some("new"), Version, ">= 0", false),
            (None, NotEqual, "a", true),
            (None, Less, "a", false),
            (None, Exists, "", false),
            (None, Absent, "", true),
        ] {
            assert_eq!(
                matcher(operator, value).unwrap().matches(actual),
                matches,
                "{actual:?} {operator:?} {value}"
            );
        }
    }

    #[test]
    fn a_bad_pattern_or_range_is_refused() {
        assert!(
            matcher(Operator::Regexp, "(")
                .unwrap_err()
                .contains("regular expression")
        );
        assert!(matcher(Operator::Regexp, "(a{1000}){1000}").is_err());
        assert!(
            matcher(Operator::Version, "~> 1")
                .unwrap_err()
                .contains("range of versions")
        );
    }
}
