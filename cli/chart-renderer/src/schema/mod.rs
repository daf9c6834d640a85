//! Checks values against `values.schema.json` with boon, a port of Helm's validator by its author.

mod messages;
mod prepare;

use boon::{CompileError, Compiler, Schemas, SchemeUrlLoader};

use crate::{ChartError, Json};

pub(crate) const FILE: &str = "values.schema.json";
/// Only a name, against which references are resolved.
const BASE_URL: &str = "chart:///";

pub(crate) fn check(text: &str, values: &Json) -> Result<(), ChartError> {
    let mut schema = serde_json::from_str(text).map_err(|error| ChartError::file(FILE, error))?;
    let patterns = prepare::prepare(&mut schema).map_err(|refusal| refuse(text, &refusal.word, &refusal.message))?;

    let url = format!("{BASE_URL}{FILE}");
    let mut schemas = Schemas::new();
    let mut compiler = Compiler::new();
    // The default loader reads files. This one knows no scheme, and so loads nothing.
    compiler.use_loader(Box::new(SchemeUrlLoader::new()));
    compiler
        .add_resource(&url, schema)
        .map_err(|error| unusable(text, &error))?;
    let root = compiler
        .compile(&url, &mut schemas)
        .map_err(|error| unusable(text, &error))?;

    let Err(error) = schemas.validate(values, root) else {
        return Ok(());
    };
    let violations = messages::of(&error, &patterns);
    if violations.is_empty() {
        Ok(())
    } else {
        Err(ChartError::Schema(violations))
    }
}

/// At the line that has `word` in quotes.
fn refuse(text: &str, word: &str, message: &str) -> ChartError {
    ChartError::at(FILE, text, &format!("\"{word}"), format!("{word} {message}"))
}

fn unusable(text: &str, error: &CompileError) -> ChartError {
    match error {
        CompileError::LoadUrlError { url, .. } | CompileError::JsonPointerNotFound(url) => {
            let written = url.trim_start_matches(BASE_URL).trim_start_matches(FILE);
            refuse(text, written, "must be a place in this file, such as #/$defs/NAME")
        }
        CompileError::ValidationError { src, .. } => {
            let violations = messages::of(src, &prepare::Patterns::new());
            ChartError::file(FILE, format!("is not a valid schema:\n{}", violations.join("\n")))
        }
        other => ChartError::file(FILE, format!("{other:#}").replace(BASE_URL, "")),
    }
}
