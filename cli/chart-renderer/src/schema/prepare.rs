//! What boon does not do for a schema: read its patterns as Go does, and bound the work that its references cause.

use std::collections::HashMap;

use orch_go_template::Budget;

use crate::{Json, pattern};

const DEEPEST: usize = 100;
const MOST_STEPS: usize = 1_000_000;
/// Their keys are names, and not keywords.
const MAPS_OF_SCHEMAS: [&str; 6] = [
    "properties",
    "patternProperties",
    "definitions",
    "$defs",
    "dependencies",
    "dependentSchemas",
];
const DATA: [&str; 4] = ["const", "enum", "default", "examples"];
/// These put further schemas on the same value.
const IN_PLACE: [&str; 7] = ["allOf", "anyOf", "oneOf", "not", "if", "then", "else"];

/// Each pattern as it was written, by what it has become.
pub(super) type Patterns = HashMap<String, String>;

pub(super) struct Refusal {
    /// The keyword or the pattern that is at fault.
    pub(super) word: String,
    pub(super) message: String,
}

pub(super) fn prepare(schema: &mut Json) -> Result<Patterns, Refusal> {
    let original = schema.clone();
    let mut walk = Walk {
        root: &original,
        steps: 0,
        patterns: Patterns::new(),
        budget: Budget::default(),
    };
    walk.schema(schema)?;
    Ok(walk.patterns)
}

struct Walk<'a> {
    root: &'a Json,
    steps: usize,
    patterns: Patterns,
    budget: Budget,
}

impl Walk<'_> {
    /// Also takes a list of schemas.
    fn schema(&mut self, schema: &mut Json) -> Result<(), Refusal> {
        if schema["$ref"].is_string() {
            self.follow_references(schema, 0)?;
        }
        match schema {
            Json::Array(schemas) => {
                for schema in schemas {
                    self.schema(schema)?;
                }
            }
            Json::Object(keywords) => {
                for (keyword, rule) in keywords {
                    self.keyword(keyword, rule)?;
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn keyword(&mut self, keyword: &str, rule: &mut Json) -> Result<(), Refusal> {
        match rule {
            Json::String(pattern) if keyword == "pattern" => *pattern = self.respell(pattern)?,
            Json::Object(schemas) if MAPS_OF_SCHEMAS.contains(&keyword) => {
                for (name, mut schema) in std::mem::take(schemas) {
                    self.schema(&mut schema)?;
                    schemas.insert(
                        if keyword == "patternProperties" {
                            self.respell(&name)?
                        } else {
                            name
                        },
                        schema,
                    );
                }
            }
            _ if DATA.contains(&keyword) => {}
            _ => self.schema(rule)?,
        }
        Ok(())
    }

    fn respell(&mut self, written: &str) -> Result<String, Refusal> {
        let refusal = |error| Refusal {
            word: written.into(),
            message: format!("is not a supported pattern: {error}"),
        };
        let respelled = pattern::for_regex_crate(written, &mut self.budget).map_err(refusal)?;
        // An empty repetition keeps apart two spellings of one pattern, which may be keys of one map.
        let distinct = format!("{respelled}(?:{}){{0}}", self.patterns.len());
        self.patterns.insert(distinct.clone(), written.into());
        Ok(distinct)
    }

    /// boon would recurse along a chain of any length, and takes each branch anew.
    fn follow_references(&mut self, schema: &Json, depth: usize) -> Result<(), Refusal> {
        self.steps += 1;
        if depth > DEEPEST || self.steps > MOST_STEPS {
            return Err(Refusal {
                word: "$ref".into(),
                message: "leads too deep".into(),
            });
        }
        let root = self.root;
        let target = schema["$ref"]
            .as_str()
            .and_then(|reference| root.pointer(reference.strip_prefix('#')?));
        let in_place = IN_PLACE.iter().filter_map(|keyword| schema.get(keyword));
        for inner in target
            .into_iter()
            .chain(in_place)
            .chain(schema.as_array().into_iter().flatten())
        {
            self.follow_references(inner, depth + 1)?;
        }
        Ok(())
    }
}
