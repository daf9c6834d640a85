//! `orchctl explain`.

use std::io;

use serde_json::Value;

use crate::{CliError, Out, kinds};

const WIDTH: usize = 100;

/// Document a kind or one of its fields
///
/// It needs no cluster, and describes the release of this orchctl.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  orchctl explain job
  orchctl explain job.spec.groups.tasks.resources
  orchctl explain job.spec --recursive")]
pub(crate) struct Explain {
    #[arg(value_name = "KIND[.FIELD...]")]
    path: String,
    /// List the fields at every depth, without their descriptions
    #[arg(long)]
    recursive: bool,
}

impl Explain {
    pub(crate) fn run(self, out: Out) -> Result<(), CliError> {
        // A path copied from an error has indexes in it.
        let mut steps = self
            .path
            .split('.')
            .map(|step| step.split('[').next().unwrap_or_default());
        let kind = kinds::parse(steps.next().unwrap_or_default())?;
        let root = kind.schema();
        let mut schema = &root;
        let mut title = kind.info().name.to_owned();
        for step in steps {
            schema = field(schema, step)
                .map_err(|advice| CliError::Usage(format!("{title} has no field {step:?}; {advice}")))?;
            title = format!("{title}.{step}");
        }
        writeln!(out, "{title} <{}>, in {}", type_name(schema), kind.info().api_version)?;
        write_description(out, schema, 4)?;
        if fields(schema).next().is_some() {
            writeln!(out, "\nFields:")?;
        }
        Ok(self.write_fields(out, schema, 2)?)
    }

    fn write_fields(&self, out: Out, schema: &Value, indent: usize) -> io::Result<()> {
        for (name, field) in fields(schema) {
            writeln!(out, "{:indent$}{name} <{}>", "", type_name(field))?;
            if self.recursive {
                self.write_fields(out, field, indent + 2)?
            } else {
                write_description(out, field, indent + 4)?
            }
        }
        Ok(())
    }
}

fn field<'a>(schema: &'a Value, wanted: &str) -> Result<&'a Value, String> {
    fields(schema)
        .find_map(|(name, field)| (name == wanted).then_some(field))
        .ok_or_else(|| {
            let names: Vec<_> = fields(schema).map(|(name, _)| name.as_str()).collect();
            match orch_manifest_parser::closest(wanted, names.iter().copied()) {
                Some(meant) => format!("did you mean {meant:?}?"),
                None if names.is_empty() => "it is a single value".into(),
                None => format!("it has {}", names.join(", ")),
            }
        })
}

/// An optional or documented field may wrap its type.
fn alternatives(schema: &Value) -> impl Iterator<Item = &Value> {
    ["allOf", "anyOf", "oneOf"]
        .into_iter()
        .filter_map(|keyword| schema[keyword].as_array())
        .flatten()
}

/// What a list or a map holds, or the type that a field wraps.
fn inner(schema: &Value) -> Option<&Value> {
    [&schema["items"], &schema["additionalProperties"]]
        .into_iter()
        .chain(alternatives(schema))
        .find(|one| one.is_object())
}

fn fields(schema: &Value) -> impl Iterator<Item = (&String, &Value)> {
    let mut nested = std::iter::successors(Some(schema), |schema| inner(schema));
    nested
        .find_map(|schema| {
            let mut forms = std::iter::once(schema).chain(alternatives(schema));
            forms.find_map(|form| form["properties"].as_object())
        })
        .into_iter()
        .flatten()
}

fn words(schema: &Value) -> Vec<&str> {
    let own = schema["enum"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(Value::as_str);
    own.chain(alternatives(schema).flat_map(words)).collect()
}

fn type_name(schema: &Value) -> String {
    let words = words(schema);
    match (schema["type"].as_str(), inner(schema).map(type_name)) {
        _ if !words.is_empty() && fields(schema).next().is_some() => words.join("|") + "|object",
        _ if !words.is_empty() => words.join("|"),
        _ if schema["format"] == "quantity" => "quantity".into(),
        (Some("array"), Some(items)) => format!("list of {items}"),
        (Some("object"), Some(values)) => format!("map of {values}"),
        (Some(name), _) => name.into(),
        (None, wrapped) => wrapped.unwrap_or_else(|| "any".into()),
    }
}

/// A field without a description of its own has that of its type.
fn write_description(out: Out, schema: &Value, indent: usize) -> io::Result<()> {
    let mut nested = std::iter::successors(Some(schema), |schema| {
        if words(schema).is_empty() { inner(schema) } else { None }
    });
    let mut line = String::new();
    for word in nested
        .find_map(|schema| schema["description"].as_str())
        .unwrap_or_default()
        .split_whitespace()
    {
        if !line.is_empty() && indent + line.len() + word.len() > WIDTH {
            writeln!(out, "{:indent$}{}", "", std::mem::take(&mut line).trim_end())?;
        }
        line.extend([word, " "]);
    }
    if line.is_empty() {
        Ok(())
    } else {
        writeln!(out, "{:indent$}{}", "", line.trim_end())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn explain(path: &str, recursive: bool) -> Result<String, String> {
        let mut out = Vec::new();
        Explain {
            path: path.into(),
            recursive,
        }
        .run(&mut out)
        .map_err(|error| error.to_string())?;
        Ok(String::from_utf8(out).unwrap())
    }

    #[test]
    fn a_field_that_is_a_word_or_an_object_shows_both() {
        let text = explain("job.spec.groups.services.routes.tls", false).unwrap();
        assert!(
            text.contains("<none|auto|object>") && text.contains("secret <string>"),
            "{text}"
        );
    }

    #[test]
    fn fields_have_their_types_and_descriptions() {
        let task = explain("jobs.spec.groups[0].tasks", false).unwrap();
        for expected in [
            "Job.spec.groups.tasks <list of object>",
            "  env <map of string>\n      Environment",
            "sidecar|",
        ] {
            assert!(task.contains(expected), "{expected} in {task}");
        }
        assert!(
            explain("job.spec", true)
                .unwrap()
                .contains("\n        cpu <quantity>\n")
        );
        assert!(
            explain("job.spec.gruops", false)
                .unwrap_err()
                .contains("did you mean \"groups\"")
        );
    }
}
