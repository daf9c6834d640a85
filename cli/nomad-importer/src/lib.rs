//! Turns Nomad job files into orch manifests, and says what did not carry over. No I/O; time and memory are bounded.
//!
//! `hcl` or `json` makes blocks of the text, and `job` translates them into the `fields` of a manifest.

mod advice;
mod block;
mod fields;
mod hcl;
mod job;
mod json;
mod report;
#[cfg(test)]
mod tests;
mod value;

use orch_api::Object;
use orch_manifest_parser::{Manifest, Problem};

use crate::block::Block;
use crate::report::{ConvertError, Report, one_line};
pub use crate::report::{Note, Severity};

/// The longest job file, and the longest file that it may read.
pub const FILE_BYTES: usize = 1 << 20;

/// What a job file may refer to. A variable comes from the first of these lists that has it.
pub struct Options<'a> {
    /// Names and values, as given with `--var`.
    pub variables: &'a [(String, String)],
    /// Names and texts. A later file wins.
    pub variable_files: &'a [(String, String)],
    /// Names, without their `NOMAD_VAR_`, and values.
    pub environment: &'a [(String, String)],
    /// For `file()`.
    pub read_file: &'a dyn Fn(&str) -> std::io::Result<String>,
}

#[derive(Debug)]
pub struct Conversion {
    /// A document for each job, with its notes as comments.
    pub yaml: String,
    /// By line.
    pub notes: Vec<Note>,
    /// Whether orch takes the YAML as it is. If not, notes say why.
    pub is_valid: bool,
}

/// Whether the text is meant as a Nomad job, rather than as a manifest or anything else.
pub fn is_job(text: &str) -> bool {
    if is_json(text) {
        let Ok(serde_json::Value::Object(top)) = serde_json::from_str(text) else {
            return text.contains("\"TaskGroups\"") && !text.contains("apiVersion");
        };
        return top
            .keys()
            .any(|key| key.eq_ignore_ascii_case("job") || key == "TaskGroups");
    }
    let opens_job = |line: &str| {
        let rest = line.trim_start().strip_prefix("job").unwrap_or_default();
        rest.starts_with([' ', '\t', '"']) && (rest.trim_start().starts_with('"') || rest.trim_end().ends_with('{'))
    };
    text.lines().any(opens_job)
        && !text
            .lines()
            .any(|line| line.starts_with("apiVersion:") && !text.contains("<<"))
}

fn is_json(text: &str) -> bool {
    text.trim_start().starts_with('{')
}

/// Converts HCL or JSON. `file` names it in comments and errors.
pub fn convert(file: &str, text: &str, options: &Options) -> Result<Conversion, Problem> {
    translate(file, text, options).map_err(|error| Problem {
        file: error.file.unwrap_or_else(|| file.into()),
        line: error.line,
        field: String::new(),
        message: one_line(&error.message),
    })
}

fn translate(file: &str, text: &str, options: &Options) -> Result<Conversion, ConvertError> {
    if text.len() > FILE_BYTES {
        return Err(ConvertError::at(
            1,
            format!("a job file may have at most {} MiB", FILE_BYTES >> 20),
        ));
    }
    let report = Report::on(text);
    let jobs = if is_json(text) {
        vec![json::job(text)?]
    } else {
        hcl::jobs(text, options, &report)?
    };
    if jobs.is_empty() {
        return Err(ConvertError::at(1, "there is no job in this file"));
    }
    let mut documents = Vec::new();
    let mut notes = Vec::new();
    let mut is_valid = true;
    let shown = one_line(file.rsplit('/').next().unwrap_or(file));
    for job in jobs {
        let line = job.line;
        let body = job::translate(Block::new("job", job, &report)).write();
        report.spend(line, body.len() + 4096)?;
        for problem in refusals(file, &body) {
            is_valid = false;
            report.differs(
                line,
                format!("orch refuses {}: {}; edit the YAML", problem.field, problem.message),
            );
        }
        if let Some(error) = report.error.take() {
            return Err(error);
        }
        let own = report.notes.take();
        documents.push(own.iter().map(|note| format!("# {shown}:{note}\n")).collect::<String>() + &body);
        notes.extend(own);
    }
    Ok(Conversion {
        yaml: documents.join("---\n"),
        notes,
        is_valid,
    })
}

fn refusals(file: &str, yaml: &str) -> Vec<Problem> {
    let mistakes = |manifest: &Manifest| {
        let Object::Job(job) = &manifest.object else {
            return Vec::new();
        };
        let causes = job
            .spec
            .mistakes(&job.metadata.key())
            .into_iter()
            .map(|mistake| mistake.cause(job));
        causes
            .map(|cause| manifest.problem(&cause.field, cause.message))
            .collect()
    };
    orch_manifest_parser::read(file, yaml.as_bytes())
        .map_or_else(|problems| problems.0, |all| all.iter().flat_map(mistakes).collect())
}
