//! The part of kubectl's JSONPath that picks fields: `.a`, `['a']`, `[0]`, `[*]` and `[?(@.a=="b")]`.

use std::fmt;
use std::str::FromStr;

use serde_json::Value;

use crate::text;

#[derive(Clone, Debug, PartialEq)]
pub(super) struct JsonPath {
    typed: String,
    steps: Vec<Step>,
}

#[derive(Clone, Debug, PartialEq)]
enum Step {
    Field(String),
    /// Counts from the end if negative.
    Index(isize),
    Every,
    Where {
        path: JsonPath,
        equals: String,
    },
}

impl FromStr for JsonPath {
    type Err = String;

    fn from_str(typed: &str) -> Result<Self, String> {
        let steps = steps(typed.trim().trim_start_matches('$')).filter(|steps| !steps.is_empty());
        let forms = ".field, ['field'], [0], [*] and [?(@.field==\"value\")]";
        Ok(Self {
            typed: typed.into(),
            steps: steps.ok_or_else(|| format!("{typed:?} is not a path made of {forms}"))?,
        })
    }
}

impl fmt::Display for JsonPath {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.typed)
    }
}

fn steps(mut rest: &str) -> Option<Vec<Step>> {
    let mut steps = Vec::new();
    while !rest.is_empty() {
        if let Some(opened) = rest.strip_prefix('[') {
            let (inside, after) = opened.split_once(']')?;
            steps.push(bracketed(inside.trim())?);
            rest = after;
        } else {
            rest = rest.strip_prefix('.').unwrap_or(rest);
            let end = rest
                .match_indices(['.', '['])
                .map(|(end, _)| end)
                .find(|end| !rest[..*end].ends_with('\\'));
            let (name, after) = rest.split_at(end.unwrap_or(rest.len()));
            if name.is_empty() || name.contains(['*', ' ', ']']) {
                return None;
            }
            steps.push(Step::Field(name.replace('\\', "")));
            rest = after;
        }
    }
    Some(steps)
}

fn bracketed(inside: &str) -> Option<Step> {
    let unquoted = |text: &str| text.trim().trim_matches(['\'', '"']).replace('\\', "");
    if let Some(filter) = inside.strip_prefix("?(@") {
        let (path, value) = filter.strip_suffix(')')?.split_once("==")?;
        Some(Step::Where {
            path: path.parse().ok()?,
            equals: unquoted(value),
        })
    } else if inside.starts_with(['\'', '"']) {
        Some(Step::Field(unquoted(inside)))
    } else if inside == "*" {
        Some(Step::Every)
    } else {
        inside.parse().ok().map(Step::Index)
    }
}

impl JsonPath {
    pub(super) fn find<'a>(&self, root: &'a Value) -> Vec<&'a Value> {
        let found = self.steps.iter().fold(vec![root], |found, step| {
            found.into_iter().flat_map(|one| step.take(one)).collect()
        });
        found.into_iter().filter(|value| !value.is_null()).collect()
    }
}

impl Step {
    fn take<'a>(&self, value: &'a Value) -> Vec<&'a Value> {
        let items = value.as_array().map_or(&[][..], Vec::as_slice);
        match self {
            Self::Field(name) => value.get(name).into_iter().collect(),
            Self::Index(index) => {
                let position = if *index < 0 {
                    items.len().checked_add_signed(*index)
                } else {
                    Some(index.unsigned_abs())
                };
                position.and_then(|position| items.get(position)).into_iter().collect()
            }
            Self::Every => items.iter().collect(),
            Self::Where { path, equals } => {
                let matches = |item: &&Value| {
                    path.find(item)
                        .into_iter()
                        .any(|found| text::of_value(found) == *equals)
                };
                items.iter().filter(matches).collect()
            }
        }
    }
}
