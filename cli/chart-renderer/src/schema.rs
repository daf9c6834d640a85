//! Checks values against a JSON schema, of draft 7 or later. A keyword that is not checked is refused.
//!
//! The jsonschema crate would bring a second regex engine and an HTTP client for these few keywords.

use std::collections::HashMap;

use orch_go_template::Budget;

use crate::chart::SCHEMA;
use crate::pattern::Pattern;
use crate::{ChartError, Json, Table};

const DEEPEST: usize = 100;
const MOST_STEPS: usize = 1_000_000;
const UNSUPPORTED: [&str; 7] = [
    "unevaluatedProperties",
    "unevaluatedItems",
    "$dynamicRef",
    "$recursiveRef",
    "minContains",
    "maxContains",
    "additionalItems",
];

type Faults = Result<Vec<String>, ChartError>;

struct Checker<'a> {
    text: &'a [u8],
    root: &'a Json,
    steps: usize,
    patterns: HashMap<String, Pattern>,
    budget: Budget,
}

pub(crate) fn check(text: &[u8], values: &Json) -> Result<(), ChartError> {
    let root = serde_json::from_slice(text).map_err(|error| ChartError::file(SCHEMA, error))?;
    let (steps, patterns, budget) = Default::default();
    let faults = Checker { text, root: &root, steps, patterns, budget }.faults(&root, values, "", 0)?;
    if faults.is_empty() { Ok(()) } else { Err(ChartError::Schema(faults)) }
}

impl Checker<'_> {
    fn refuse(&self, keyword: &str, message: &str) -> ChartError {
        ChartError::at(SCHEMA, self.text, &format!("\"{keyword}\""), format!("{keyword} {message}"))
    }

    fn is_match(&mut self, pattern: &str, text: &str) -> Result<bool, ChartError> {
        let mut search = || {
            self.budget.spend(pattern.len())?;
            if !self.patterns.contains_key(pattern) {
                self.patterns.insert(pattern.into(), Pattern::new(pattern, &mut self.budget)?);
            }
            self.patterns[pattern].is_match(text, &mut self.budget)
        };
        search().map_err(|error| self.refuse(pattern, &format!("is not a supported pattern: {error}")))
    }

    /// No fault quotes a value, which may be a secret.
    fn faults(&mut self, schema: &Json, value: &Json, path: &str, depth: usize) -> Faults {
        self.steps += 1;
        if depth > DEEPEST || self.steps > MOST_STEPS {
            return Err(self.refuse("$ref", "leads too deep"));
        }
        let say = |fault: &str| format!("{}: {fault}", if path.is_empty() { "." } else { path });
        let keywords = match schema {
            Json::Object(keywords) => keywords,
            Json::Bool(allows) => return Ok(if *allows { Vec::new() } else { vec![say("is not allowed")] }),
            _ => return Err(ChartError::file(SCHEMA, say("its schema must be an object"))),
        };
        let mut faults = Vec::new();
        for (keyword, rule) in keywords {
            faults.extend(self.own_fault(keyword, rule, value, path, depth + 1)?.as_deref().map(say));
            for (schema, part, step) in self.parts(keywords, keyword, rule, value, depth + 1)? {
                faults.extend(self.faults(&schema, part, &format!("{path}{step}"), depth + 1)?);
            }
        }
        Ok(faults)
    }

    fn fits(&mut self, schema: &Json, value: &Json, depth: usize) -> Result<bool, ChartError> {
        Ok(self.faults(schema, value, "", depth)?.is_empty())
    }

    /// The schemas that the keyword puts on the value or its parts, each with the way to that part.
    fn parts<'v>(
        &mut self,
        keywords: &Table,
        keyword: &str,
        rule: &Json,
        value: &'v Json,
        depth: usize,
    ) -> Result<Vec<(Json, &'v Json, String)>, ChartError> {
        let (entries, items) = (value.as_object().into_iter().flatten(), list(value).iter().enumerate());
        let sibling = |name| keywords.get(name).unwrap_or(&Json::Null);
        let whole = |schema: &Json| (schema.clone(), value, String::new());
        let mut parts = Vec::new();
        match keyword {
            "$ref" => {
                let target = rule.as_str().and_then(|target| self.root.pointer(target.strip_prefix('#')?));
                parts.push(whole(target.ok_or_else(|| {
                    self.refuse(&crate::yaml::scalar_text(rule), "must be a place in this file, such as #/$defs/NAME")
                })?));
            }
            "allOf" => parts.extend(list(rule).iter().map(whole)),
            "if" => parts.extend(keywords.get(if self.fits(rule, value, depth)? { "then" } else { "else" }).map(whole)),
            "dependencies" | "dependentRequired" | "dependentSchemas" => {
                for needed in entries.filter_map(|(key, _)| rule.get(key)) {
                    parts.push(if needed.is_array() {
                        whole(&serde_json::json!({"required": needed}))
                    } else {
                        whole(needed)
                    });
                }
            }
            "properties" => {
                parts.extend(entries.filter_map(|(key, part)| Some((rule.get(key)?.clone(), part, format!(".{key}")))))
            }
            "patternProperties" | "additionalProperties" => {
                let patterns = sibling("patternProperties").as_object().into_iter().flatten();
                for (key, part) in entries {
                    let mut matching = Vec::new();
                    for (pattern, schema) in patterns.clone() {
                        matching.extend(self.is_match(pattern, key)?.then_some(schema));
                    }
                    if keyword == "patternProperties" {
                        parts.extend(matching.into_iter().map(|schema| (schema.clone(), part, format!(".{key}"))));
                    } else if matching.is_empty() && sibling("properties").get(key).is_none() {
                        parts.push((rule.clone(), part, format!(".{key}")));
                    }
                }
            }
            "items" | "prefixItems" => {
                let skipped = list(sibling("prefixItems")).len();
                let schema =
                    |index| if rule.is_array() { rule.get(index) } else { Some(rule).filter(|_| index >= skipped) };
                parts.extend(
                    items.filter_map(|(index, item)| Some((schema(index)?.clone(), item, format!("[{index}]")))),
                );
            }
            _ if UNSUPPORTED.contains(&keyword) => return Err(self.refuse(keyword, "is not supported")),
            _ => {}
        }
        Ok(parts)
    }

    fn own_fault(
        &mut self,
        keyword: &str,
        rule: &Json,
        value: &Json,
        path: &str,
        depth: usize,
    ) -> Result<Option<String>, ChartError> {
        let (fits, demand) = match (keyword, value) {
            ("type", _) => (
                has_type(value, rule) || list(rule).iter().any(|name| has_type(value, name)),
                format!("be of type {rule}"),
            ),
            ("enum", _) => (list(rule).iter().any(|choice| equal(choice, value)), format!("be one of {rule}")),
            ("const", _) => (equal(rule, value), format!("be {rule}")),
            ("pattern", Json::String(text)) => {
                (self.is_match(rule.as_str().unwrap_or_default(), text)?, format!("match {rule}"))
            }
            ("required", Json::Object(entries)) => {
                let missing: Vec<_> =
                    list(rule).iter().filter_map(Json::as_str).filter(|key| !entries.contains_key(*key)).collect();
                (missing.is_empty(), format!("have {}", missing.join(", ")))
            }
            ("uniqueItems", Json::Array(items)) if *rule == true => {
                let repeats = |(index, item): (usize, &Json)| items[..index].iter().any(|earlier| equal(earlier, item));
                (!items.iter().enumerate().any(repeats), "have no item twice".into())
            }
            ("not", _) => (!self.fits(rule, value, depth)?, format!("not fit {rule}")),
            ("contains", Json::Array(items)) => {
                let fits = items.iter().map(|item| self.fits(rule, item, depth)).collect::<Result<Vec<_>, _>>()?;
                (fits.contains(&true), format!("have an item that fits {rule}"))
            }
            ("propertyNames", Json::Object(entries)) => {
                let fits = entries
                    .keys()
                    .map(|key| self.fits(rule, &key.as_str().into(), depth))
                    .collect::<Result<Vec<_>, _>>()?;
                (!fits.contains(&false), format!("have only keys that fit {rule}"))
            }
            ("anyOf" | "oneOf", _) => {
                let faults = list(rule).iter().map(|schema| self.faults(schema, value, path, depth)).collect::<Result<
                    Vec<_>,
                    _,
                >>(
                )?;
                match faults.iter().filter(|faults| faults.is_empty()).count() {
                    0 => (false, format!("fit one of its forms ({:.1000})", faults.concat().join("; "))),
                    count => (count == 1 || keyword == "anyOf", "fit only one of its forms".into()),
                }
            }
            _ => return Ok(bound_fault(keyword, rule, value)),
        };
        Ok((!fits).then(|| format!("must {demand}")))
    }
}

fn bound_fault(keyword: &str, rule: &Json, value: &Json) -> Option<String> {
    let (size, unit) = match (keyword, value) {
        ("minLength" | "maxLength", Json::String(text)) => (text.chars().count() as f64, " characters long"),
        ("minItems" | "maxItems", Json::Array(items)) => (items.len() as f64, " items long"),
        ("minProperties" | "maxProperties", Json::Object(entries)) => (entries.len() as f64, " keys large"),
        ("minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" | "multipleOf", _) => (value.as_f64()?, ""),
        _ => return None,
    };
    let bound = rule.as_f64()?;
    let (fits, relation) = match keyword {
        "exclusiveMinimum" => (size > bound, "above"),
        "exclusiveMaximum" => (size < bound, "below"),
        "multipleOf" => ((size / bound - (size / bound).round()).abs() < 1e-9, "a multiple of"),
        _ if keyword.starts_with("min") => (size >= bound, "at least"),
        _ => (size <= bound, "at most"),
    };
    (!fits).then(|| format!("must be {relation} {rule}{unit}"))
}

fn list(value: &Json) -> &[Json] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn has_type(value: &Json, name: &Json) -> bool {
    match value {
        Json::Null => name == "null",
        Json::Bool(_) => name == "boolean",
        Json::Number(number) => {
            name == "number" || (name == "integer" && number.as_f64().is_some_and(|number| number.fract() == 0.0))
        }
        Json::String(_) => name == "string",
        Json::Array(_) => name == "array",
        Json::Object(_) => name == "object",
    }
}

/// 1 equals 1.0.
fn equal(left: &Json, right: &Json) -> bool {
    orch_go_template::Value::from(left) == right.into()
}
