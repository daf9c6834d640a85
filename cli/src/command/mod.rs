//! The command line as a whole.

mod help;
mod subcommands;

use std::io::{BufWriter, ErrorKind, Write};
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser};

use self::subcommands::Command;
use crate::CliError;
use crate::session::Globals;

/// Runs and inspects work on an orch cluster.
#[derive(Parser)]
#[command(name = "orchctl", version, after_help = EXAMPLES)]
struct Arguments {
    #[command(flatten)]
    globals: Globals,
    #[command(subcommand)]
    command: Command,
}

const EXAMPLES: &str = "Examples:
  orchctl init > job.yaml
  orchctl apply -f job.yaml
  orchctl get jobs
  orchctl logs example -f";

/// The whole of `orchctl`.
pub fn main() -> ExitCode {
    let words = with_subcommand_first(std::env::args_os().collect());
    let matches = with_help().get_matches_from(words);
    let Arguments { globals, command } = Arguments::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let mut out = BufWriter::new(std::io::stdout());
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .map_err(CliError::Runtime);
    let outcome = runtime.and_then(|runtime| {
        let outcome = runtime.block_on(command.run(&globals, Arguments::command, &mut out));
        // A name lookup that hangs must not hold up the exit.
        runtime.shutdown_background();
        outcome
    });
    let flushed = out.flush().map_err(CliError::from);
    match outcome.and(flushed) {
        Ok(()) => ExitCode::SUCCESS,
        // The reader has all it wants, as `head` does.
        Err(CliError::Output(error)) if error.kind() == ErrorKind::BrokenPipe => ExitCode::SUCCESS,
        Err(error) => {
            error.print();
            if let CliError::Exit { code, .. } = error {
                code.into()
            } else {
                ExitCode::FAILURE
            }
        }
    }
}

fn with_help() -> clap::Command {
    help::with_groups(help::with_examples(Arguments::command(), "orchctl"))
}

/// Lets a subcommand's own flags stand before it, as in `orchctl -o wide get jobs`.
fn with_subcommand_first(mut words: Vec<std::ffi::OsString>) -> Vec<std::ffi::OsString> {
    let root = Arguments::command();
    let flags = || {
        root.get_arguments()
            .chain(root.get_subcommands().flat_map(clap::Command::get_arguments))
    };
    let takes_value = |word: &str| {
        flags()
            .filter(|flag| flag.get_action().takes_values() && !flag.is_require_equals_set())
            .any(|flag| {
                flag.get_long()
                    .is_some_and(|long| word.strip_prefix("--") == Some(long))
                    || flag.get_short().is_some_and(|short| word == format!("-{short}"))
            })
    };
    let mut position = 1;
    while let Some(word) = words.get(position).and_then(|word| word.to_str()) {
        if root.find_subcommand(word).is_some() {
            words[1..=position].rotate_right(1);
            break;
        } else if word.starts_with('-') && !matches!(word, "-V" | "--version") {
            // `-f` takes a file everywhere but in `logs`.
            let follows = word == "-f" && words.get(position + 1).is_some_and(|next| next == "logs");
            position += 1 + usize::from(takes_value(word) && !follows);
        } else {
            break;
        }
    }
    crate::manifests::with_nomad_flags(words, &root)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parses(line: &str) -> bool {
        Arguments::try_parse_from(with_subcommand_first(line.split_whitespace().map(Into::into).collect())).is_ok()
    }

    #[test]
    fn every_help_has_examples_that_parse() {
        let mut commands = vec![("orchctl".to_owned(), with_help())];
        commands[0].1.clone().debug_assert();
        while let Some((path, command)) = commands.pop() {
            let help = command.get_after_help().unwrap().to_string();
            // A longer line would be wrapped, and fail when pasted.
            assert!(help.lines().all(|line| line.len() <= 100), "{help}");
            let help = help.replace("\\\n", "");
            assert!(
                help.lines().any(|line| help::runs(line, &path)),
                "`{path}` has no example"
            );
            for (_, example) in help.lines().filter_map(|line| line.split_once(" orchctl ")) {
                let words = example.split(['>', '#', '|']).next().unwrap();
                assert!(parses(&format!("orchctl {words}")), "{example}");
            }
            commands.extend(
                command
                    .get_subcommands()
                    .map(|it| (format!("{path} {}", it.get_name()), it.clone())),
            );
        }
    }

    #[test]
    fn the_help_lists_every_command_once_under_a_heading() {
        let help = with_help().render_help().to_string();
        let mut listed = Vec::new();
        for group in subcommands::GROUPS {
            let (_, rest) = help
                .split_once(&format!("\n\n{}:\n", group.heading))
                .expect(group.heading);
            let entries = rest
                .lines()
                .take_while(|line| !line.is_empty())
                .filter(|line| !line.starts_with("   "));
            listed.extend(entries.map(|line| line.trim_start().split_once("  ").expect(line).0));
        }
        let root = Arguments::command();
        assert_eq!(
            listed,
            Vec::from_iter(root.get_subcommands().map(clap::Command::get_name)),
            "{help}"
        );
        assert!(help.contains("--kubeconfig") && help.contains("Examples:"), "{help}");
    }

    #[test]
    fn flags_stand_anywhere_and_useless_ones_are_refused() {
        for (line, accepted) in [
            ("orchctl -n get get jobs", true),
            ("orchctl -o wide -A get jobs", true),
            ("orchctl -f job.yaml apply --kubeconfig file", true),
            ("orchctl -f logs hello", true),
            ("orchctl logs hello --tail -1", true),
            ("orchctl -o wide apply -f job.yaml", false),
            ("orchctl logs hello -f --previous", false),
            ("orchctl delete -f job.yaml -l a=b", false),
            ("orchctl delete job hello -f job.yaml", false),
            ("orchctl wait job/hello", false),
            ("orchctl convert -var a=1 -var=b=2 -var-file v.hcl job.hcl", true),
            ("orchctl -f job.hcl apply -var-file=v.hcl", true),
            ("orchctl get jobs -var a=1", false),
            ("orchctl apply -f job.yaml --timeout 1m", false),
        ] {
            assert_eq!(parses(line), accepted, "{line}");
        }
    }
}
