//! What holds for any text as a job file. The fuzz target shares it.

use orch_nomad_importer::{Conversion, Options, convert, is_job};
use serde::Deserialize;
use serde_json::Value;

pub(crate) const OPTIONS: Options = Options {
    variables: &[],
    variable_files: &[],
    environment: &[],
    read_file: &|path| match path {
        "missing" => Err(std::io::ErrorKind::NotFound.into()),
        _ => Ok("a: {{ key \"b\" }}\n".into()),
    },
};

/// Returns whether the text converts, as a file or else as the settings of a task.
pub(crate) fn check(text: &str) -> bool {
    check_file(text) || (!is_job(text) && check_file(&in_task(text)))
}

/// The settings start on line 2.
pub(crate) fn in_task(settings: &str) -> String {
    format!("job \"j\" {{ task \"t\" {{ driver = \"raw_exec\"\n{settings}\n}} }}")
}

/// As another reader of YAML than orch's own sees them.
pub(crate) fn documents(conversion: &Conversion) -> Vec<Value> {
    let read = |document| Value::deserialize(document).unwrap_or_else(|error| panic!("{error}:\n{}", conversion.yaml));
    serde_yaml::Deserializer::from_str(&conversion.yaml).map(read).collect()
}

fn check_file(text: &str) -> bool {
    let lines = 1..=text.split('\n').count();
    let is_located = |line| lines.contains(&line);
    let is_one_line = |message: &str| !message.is_empty() && !message.contains(['\n', '\r', '\x1b']);
    let conversion = match convert("job.hcl", text, &OPTIONS) {
        Ok(conversion) => conversion,
        Err(problem) => {
            assert!(is_located(problem.line) && is_one_line(&problem.message), "{problem}");
            return false;
        }
    };
    for note in &conversion.notes {
        assert!(is_located(note.line) && is_one_line(&note.message), "{note}");
    }
    assert!(conversion.is_valid || !conversion.notes.is_empty());
    let jobs = documents(&conversion);
    assert!(jobs.iter().all(|job| job["kind"] == "Job"), "{}", conversion.yaml);
    // Without a line feed, one more would change what a carriage return means.
    if text.contains('\n') {
        let moved = convert("job.hcl", &format!("\n{text}"), &OPTIONS).expect("a blank line changes nothing");
        assert_eq!(documents(&moved), jobs);
    }
    true
}
