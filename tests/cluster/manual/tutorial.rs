//! Follows docs/tutorial.md as a reader does.
//!
//! A `yaml` block is a file, which the comment on its first line names. A `console` block has commands after `$ `, each
//! followed by the lines that it prints. `...` stands for other lines, or for a part of one. The `sh` block builds the
//! programs, and is not run.

use std::process::Command;
use std::time::{Duration, Instant};

use super::markdown::{CodeBlock, Page, ROOT};
use crate::harness::*;

const POLL_INTERVAL: Duration = Duration::from_millis(100);

struct Step<'a> {
    command: &'a str,
    shown: Vec<&'a str>,
}

impl<'a> Step<'a> {
    fn all_in(block: &'a CodeBlock) -> Vec<Self> {
        let mut steps = Vec::new();
        for line in &block.lines {
            match line.strip_prefix("$ ") {
                Some(command) => steps.push(Self {
                    command,
                    shown: Vec::new(),
                }),
                None => steps.last_mut().unwrap().shown.push(line),
            }
        }
        steps
    }

    /// Whether it changes nothing, and so can be repeated until the cluster has caught up with the page.
    fn only_reads(&self) -> bool {
        let verb = self
            .command
            .strip_prefix("orchctl ")
            .and_then(|rest| rest.split(' ').next());
        matches!(verb, Some("get" | "logs" | "why" | "exec")) || self.command.starts_with("curl ")
    }

    fn should_fail(&self) -> bool {
        self.shown.iter().any(|line| line.starts_with("error:"))
    }

    /// The order of the lines is not compared, since instances are listed by their random names.
    fn matches(&self, printed: &str) -> bool {
        let mut others: Vec<_> = printed.lines().map(masked).filter(|line| !line.is_empty()).collect();
        for line in self.shown.iter().filter(|line| !line.is_empty() && **line != "...") {
            let Some(index) = others.iter().position(|other| line_matches(line, other)) else {
                return false;
            };
            others.remove(index);
        }
        others.is_empty() || self.shown.contains(&"...")
    }
}

fn line_matches(shown: &str, masked_line: &str) -> bool {
    match shown.split_once("...") {
        Some((start, end)) => masked_line.starts_with(&masked(start)) && masked_line.ends_with(&masked(end)),
        None => masked_line == masked(shown),
    }
}

/// A line without its padding, and with `*` for each word that differs from run to run.
fn masked(line: &str) -> String {
    let words = line
        .split_whitespace()
        .flat_map(|word| word.split_inclusive(|c: char| !c.is_alphanumeric()));
    let mut masked = Vec::new();
    for piece in words {
        let word = piece.trim_end_matches(|c: char| !c.is_alphanumeric());
        masked.push(if varies(word) {
            piece.replace(word, "*")
        } else {
            piece.into()
        });
    }
    masked.join(" ")
}

fn varies(word: &str) -> bool {
    let is_id = word.len() == 8 && word.chars().all(|c| c.is_ascii_hexdigit());
    let is_port = word.len() >= 4 && word.chars().all(|c| c.is_ascii_digit());
    let is_age = word.starts_with(|c: char| c.is_ascii_digit()) && word.ends_with(['s', 'm']);
    is_id || is_port || is_age
}

struct Terminal {
    sandbox: Sandbox,
    /// The test's own addresses, in place of the usual ports.
    listen: String,
    ingress: std::net::SocketAddr,
}

impl Terminal {
    fn shell(&self, line: &str) -> Command {
        let programs = std::path::Path::new(ORCH).parent().unwrap().display();
        let mut command = self.sandbox.command("sh");
        let line = line.replace("localhost:8080", &format!("localhost:{}", self.ingress.port()));
        command.env("ORCH_DEV_INGRESS", self.ingress.to_string());
        command.args(["-c", &line]).current_dir(self.sandbox.path(""));
        command
            .env("PATH", format!("{programs}:/usr/bin:/bin"))
            .env("ORCH_DEV_LISTEN", &self.listen);
        command.env("DOCKER_HOST", format!("unix://{}", self.sandbox.path("no-docker.sock")));
        command
    }

    fn save(&self, block: &CodeBlock) {
        let name = block.lines[0]
            .strip_prefix("# ")
            .expect("a file's first line must name it");
        std::fs::write(self.sandbox.path(name), block.lines.join("\n") + "\n").unwrap();
    }

    async fn start_cluster(&self, step: &Step<'_>) -> Process {
        let command = self.shell(&format!("exec {}", step.command));
        let dev = Process::spawn(&self.sandbox, Site::Loopback, "dev", command);
        until("orch dev prints what the page shows", async || {
            step.matches(&dev.output())
        })
        .await;
        dev
    }

    async fn run(&self, step: &Step<'_>) {
        let began = Instant::now();
        loop {
            // A terminal shows both streams as one.
            let succeeded = run(self.shell(&format!("exec >printed 2>&1; {}", step.command)))
                .await
                .is_ok();
            let printed = std::fs::read_to_string(self.sandbox.path("printed")).unwrap();
            if succeeded != step.should_fail() && step.matches(&printed) {
                return;
            }
            assert!(
                step.only_reads() && began.elapsed() < PATIENCE,
                "`{}` (succeeded: {succeeded}) printed:\n{printed}\nbut the tutorial shows:\n{}",
                step.command,
                step.shown.join("\n")
            );
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }
}

#[tokio::test]
#[ignore = "needs python3 and curl"]
async fn the_tutorial_works_as_written() {
    let page = Page::parse(&std::fs::read_to_string(format!("{ROOT}/docs/tutorial.md")).unwrap());
    let terminal = Terminal {
        sandbox: Sandbox::new(),
        listen: Site::Loopback.listen_address(API_PORT).to_string(),
        ingress: Site::Loopback.listen_address(80),
    };
    let mut dev = None;
    for block in &page.blocks {
        match block.language.as_str() {
            "sh" => {}
            "yaml" => terminal.save(block),
            "console" => {
                for step in Step::all_in(block) {
                    if step.command.starts_with("orch dev") {
                        dev = Some(terminal.start_cluster(&step).await);
                    } else {
                        terminal.run(&step).await;
                    }
                }
            }
            other => panic!("this test does not know what to do with a block of {other:?}"),
        }
    }
    dev.expect("the tutorial starts no cluster").terminate().await;
    until("no process is left", async || terminal.sandbox.processes().is_empty()).await;
}

#[test]
fn output_may_differ_only_in_ids_ports_ages_and_order() {
    let shown = vec!["web-0a1b2c3d   2/2   127.0.0.1:24817   5s", "done"];
    let exact = Step {
        command: "",
        shown: shown.clone(),
    };
    assert!(exact.matches("done\nweb-99ffee00 2/2 127.0.0.1:31000 1m2s\n"));
    assert!(!exact.matches("web-99ffee00 1/2 127.0.0.1:31000 5s\ndone"));
    assert!(!exact.matches("done"));

    let longer = "web-99ffee00 2/2 127.0.0.1:31000 5s\nwaiting\ndone";
    assert!(!exact.matches(longer));
    assert!(
        Step {
            command: "",
            shown: [shown, vec!["..."]].concat()
        }
        .matches(longer)
    );

    let shortened = Step {
        command: "",
        shown: vec!["error: ... is stuck"],
    };
    assert!(shortened.matches("error: job/web is stuck") && !shortened.matches("error: job/web is gone"));
}
