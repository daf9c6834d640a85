//! The fields and enum values of a type, each with the release that brought it, and a walk of JSON beside them.

use std::collections::BTreeMap;
use std::fmt::Write;

use schemars::JsonSchema;
use serde_json::Value;

use crate::Release;

/// What a field or a value says of itself, if it came after the first release.
pub(crate) struct Mark {
    pub(crate) since: Release,
    /// No agent acts on it, so work that uses it can run on older ones.
    pub(crate) is_of_control_plane: bool,
}

pub(crate) struct Outline {
    mark: Option<Mark>,
    /// The object around it cannot be read without it.
    is_required: bool,
    form: Form,
    /// The latest release that any mark in it names.
    pub(crate) newest: Release,
}

enum Form {
    Leaf,
    Fields(BTreeMap<String, Outline>),
    Values(BTreeMap<String, Option<Mark>>),
    List(Box<Outline>),
    Map(Box<Outline>),
}

/// A field or a value that is marked, or that this build does not know.
pub(crate) struct Finding<'a> {
    /// Such as `spec.groups[0].count`.
    pub(crate) path: &'a str,
    /// None if it is the field itself that was found.
    pub(crate) value: Option<&'a str>,
    /// None if it is unknown.
    pub(crate) mark: Option<&'a Mark>,
}

impl Mark {
    fn of(schema: &Value) -> Option<Self> {
        let since = schema["x-since"].as_str()?.parse().ok()?;
        Some(Self {
            since,
            is_of_control_plane: schema["x-control-plane"] == true,
        })
    }
}

/// With nothing behind a `$ref`.
pub(crate) fn schema_of<T: JsonSchema>() -> Value {
    let settings = schemars::generate::SchemaSettings::openapi3();
    let generator = settings
        .with(|settings| settings.inline_subschemas = true)
        .into_generator();
    generator.into_root_schema_for::<T>().to_value()
}

fn alternatives(schema: &Value) -> impl Iterator<Item = &Value> {
    ["allOf", "anyOf", "oneOf"]
        .into_iter()
        .filter_map(|keyword| schema[keyword].as_array())
        .flatten()
}

/// A value with a comment or a mark has a schema of its own.
fn values(schema: &Value) -> BTreeMap<String, Option<Mark>> {
    let words = |schema: &Value| -> Vec<String> {
        schema["enum"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|word| Some(word.as_str()?.into()))
            .collect()
    };
    let mut all: BTreeMap<_, _> = words(schema).into_iter().map(|word| (word, None)).collect();
    for alternative in alternatives(schema) {
        all.extend(values(alternative));
        all.extend(words(alternative).into_iter().map(|word| (word, Mark::of(alternative))));
    }
    all
}

impl Outline {
    pub(crate) fn of<T: JsonSchema>() -> Self {
        Self::new(&schema_of::<T>())
    }

    pub(crate) fn new(schema: &Value) -> Self {
        let mark = Mark::of(schema);
        let form = Self::form(schema);
        let inner = match &form {
            Form::Leaf => None,
            Form::Fields(fields) => fields.values().map(|field| &field.newest).max(),
            Form::Values(values) => values.values().flatten().map(|mark| &mark.since).max(),
            Form::List(inner) | Form::Map(inner) => Some(&inner.newest),
        };
        let newest = inner
            .max(mark.as_ref().map(|mark| &mark.since))
            .cloned()
            .unwrap_or_default();
        Self {
            mark,
            is_required: false,
            form,
            newest,
        }
    }

    fn form(schema: &Value) -> Form {
        let field = |(name, field): (&String, &Value)| {
            let is_required = schema["required"]
                .as_array()
                .is_some_and(|names| names.iter().any(|one| one == name));
            (
                name.clone(),
                Self {
                    is_required,
                    ..Self::new(field)
                },
            )
        };
        match (values(schema), &schema["additionalProperties"], &schema["items"]) {
            (values, ..) if !values.is_empty() => Form::Values(values),
            (_, Value::Bool(false), _) => Form::Fields(
                schema["properties"]
                    .as_object()
                    .into_iter()
                    .flatten()
                    .map(field)
                    .collect(),
            ),
            (_, values @ Value::Object(_), _) => Form::Map(Self::new(values).into()),
            (.., items @ Value::Object(_)) => Form::List(Self::new(items).into()),
            // An optional or documented field may wrap its type.
            _ => alternatives(schema).next().map_or(Form::Leaf, Self::form),
        }
    }

    /// Takes out of `json` each finding that `keeps` turns down. A value takes its field with it, and a required field
    /// the object around it. Returns false if that leaves nothing.
    pub(crate) fn sift(&self, json: &mut Value, keeps: &mut dyn FnMut(Finding) -> bool) -> bool {
        self.sift_at(&mut String::new(), json, keeps)
    }

    /// For a part of an object, which lies at `path`.
    pub(crate) fn sift_at(&self, path: &mut String, json: &mut Value, keeps: &mut dyn FnMut(Finding) -> bool) -> bool {
        if self.mark.is_some()
            && !keeps(Finding {
                path,
                value: None,
                mark: self.mark.as_ref(),
            })
        {
            return false;
        }
        let length = path.len();
        let dot = if path.is_empty() { "" } else { "." };
        let mut is_whole = true;
        let mut inner = |step: std::fmt::Arguments, outline: Option<&Self>, json: &mut Value| {
            path.truncate(length);
            let _ = path.write_fmt(step);
            let stays = match outline {
                Some(outline) => outline.sift_at(path, json, keeps),
                None => keeps(Finding {
                    path,
                    value: None,
                    mark: None,
                }),
            };
            is_whole &= stays || outline.is_none_or(|outline| !outline.is_required);
            stays
        };
        match (&self.form, json) {
            (Form::Fields(fields), Value::Object(given)) => {
                given.retain(|name, json| inner(format_args!("{dot}{name}"), fields.get(name), json))
            }
            (Form::Map(outline), Value::Object(given)) => {
                given.retain(|key, json| inner(format_args!("{dot}{key}"), Some(outline), json))
            }
            (Form::List(outline), Value::Array(entries)) => {
                let mut indexes = 0_usize..;
                entries.retain_mut(|json| inner(format_args!("[{}]", indexes.next().unwrap_or(0)), Some(outline), json))
            }
            (Form::Values(values), Value::String(word)) => {
                return match values.get(word) {
                    Some(None) => true,
                    found => keeps(Finding {
                        path,
                        value: Some(word),
                        mark: found.and_then(Option::as_ref),
                    }),
                };
            }
            _ => {}
        }
        is_whole
    }
}
