//! Has helm try many templates in few runs. Each template is one line.

use std::fs;
use std::process::{Command, Output};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use tempfile::TempDir;

use super::{FILES, HELPERS, SET};

const BATCH: usize = 1000;

pub(super) struct Helm(TempDir);

impl Helm {
    pub(super) fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// For templates that should all succeed: helm stops at the first that does not, so each costs further runs.
    pub(super) fn render(&self, texts: &[&str]) -> Vec<Result<Vec<u8>, String>> {
        texts.chunks(BATCH).flat_map(|batch| self.render_batch(batch)).collect()
    }

    fn render_batch(&self, texts: &[&str]) -> Vec<Result<Vec<u8>, String>> {
        self.write_chart("all", texts);
        let output = self.run(&["template", "web", "all"]);
        if output.status.success() {
            let printed = String::from_utf8(output.stdout).unwrap();
            let results = printed.lines().filter_map(|line| line.strip_prefix("# = "));
            let results = Vec::from_iter(results.map(|line| Ok(STANDARD.decode(line.trim_end_matches('.')).unwrap())));
            assert_eq!(results.len(), texts.len(), "{printed}");
            return results;
        }
        let complaint = String::from_utf8_lossy(&output.stderr);
        let place = complaint
            .split("calls.yaml:")
            .nth(1)
            .and_then(|rest| rest.split([':', ')']).next());
        let line: usize = place
            .and_then(|line| line.parse().ok())
            .unwrap_or_else(|| panic!("{complaint}"));
        let failure = Err(complaint.split_whitespace().collect::<Vec<_>>().join(" "));
        [
            self.render(&texts[..line - 1]),
            vec![failure],
            self.render(&texts[line..]),
        ]
        .concat()
    }

    /// For templates that should all fail. `helm lint` takes many charts, and goes on after a bad one.
    pub(super) fn fails(&self, texts: &[&str]) -> Vec<bool> {
        let mut verdicts = Vec::new();
        for batch in texts.chunks(BATCH) {
            // The last chart shows that a good one passes.
            let charts = Vec::from_iter((0..=batch.len()).map(|index| index.to_string()));
            for (name, text) in charts.iter().zip(batch.iter().chain([&""])) {
                self.write_chart(name, &[text]);
            }
            let output = self.run(&Vec::from_iter(
                ["lint"].into_iter().chain(charts.iter().map(String::as_str)),
            ));
            let printed = String::from_utf8_lossy(&output.stdout);
            let mut failed = Vec::from_iter(
                printed
                    .split("==> Linting")
                    .skip(1)
                    .map(|part| part.contains("[ERROR]")),
            );
            assert_eq!((failed.pop(), failed.len()), (Some(false), batch.len()), "{printed}");
            verdicts.extend(failed);
        }
        // It passes over `fail` and `required`.
        let fails_alone =
            |text: &str| (text.contains("fail") || text.contains("required")) && self.render(&[text])[0].is_err();
        verdicts
            .into_iter()
            .zip(texts)
            .map(|(failed, text)| failed || fails_alone(text))
            .collect()
    }

    fn write_chart(&self, name: &str, texts: &[&str]) {
        let line = |(index, text)| {
            format!("{{{{ define `{index}` }}}}{text}{{{{ end }}}}# = {{{{ include `{index}` . | b64enc }}}}.\n")
        };
        let calls = texts.iter().enumerate().map(line).collect::<String>()
            + HELPERS
            + "{apiVersion: v1, kind: Secret, metadata: {name: a}}";
        let needs_files = texts.iter().any(|text| text.contains(".Files"));
        let files = FILES.iter().filter(|(file, _)| needs_files || file.ends_with(".yaml"));
        for (file, text) in files.copied().chain([("templates/calls.yaml", &*calls)]) {
            let path = self.0.path().join(name).join(file);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
    }

    fn run(&self, arguments: &[&str]) -> Output {
        let mut command = Command::new("helm");
        command
            .current_dir(&self.0)
            .env("KUBECONFIG", self.0.path().join("none"))
            .args(arguments);
        command
            .args(["--set", SET, "--namespace", "default", "--kube-version", "v1.34.0"])
            .output()
            .unwrap()
    }
}
