//! The command line as a whole.

use std::io::{BufWriter, ErrorKind, Write};
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::session::Globals;
use crate::{
    CliError, Out, apply, cluster, completion, context, create, delete, describe, edit, events, exec, explain, fence,
    get, init, jobs, keyring, logs, nodes, orders, raw, snapshot, top, wait,
};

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

#[derive(Subcommand)]
enum Command {
    Init(init::Init),
    Apply(apply::Apply),
    Get(get::Get),
    Describe(describe::Describe),
    Delete(delete::Delete),
    Wait(wait::Wait),
    Logs(logs::Logs),
    Ui(crate::ui::Ui),
    Token(crate::token::Tokens),
    Diff(apply::Diff),
    Plan(apply::Plan),
    Convert(crate::manifests::Convert),
    Why(jobs::Why),
    Rollout(jobs::RolloutCommand),
    Stop(jobs::Stop),
    Start(jobs::Start),
    Run(jobs::Run),
    Evict(jobs::Evict),
    Cordon(nodes::Cordon),
    Uncordon(nodes::Uncordon),
    Drain(nodes::Drain),
    Node(fence::NodeCommand),
    Volume(crate::volume::VolumeCommand),
    Chart(crate::chart::ChartCommand),
    Create(create::Create),
    Label(edit::Label),
    Annotate(edit::Annotate),
    Taint(edit::Taint),
    Scale(edit::Scale),
    Events(events::Events),
    Exec(exec::Exec),
    Restart(orders::Restart),
    Signal(orders::SendSignal),
    Top(top::Top),
    Explain(explain::Explain),
    Api(raw::Raw),
    Context(context::Context),
    Completion(completion::Completion),
    Cluster(cluster::ClusterCommand),
    Keyring(keyring::KeyringCommand),
    Snapshot(snapshot::Snapshot),
    Doctor(crate::doctor::Doctor),
    Debug(crate::debug::Debug),
    Schema(crate::about::Schema),
    Version(crate::about::Version),
}

/// The whole of `orchctl`.
pub fn main() -> ExitCode {
    let words = with_subcommand_first(std::env::args_os().collect());
    let matches = with_examples(Arguments::command(), "orchctl").get_matches_from(words);
    let arguments = Arguments::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let mut out = BufWriter::new(std::io::stdout());
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(CliError::Runtime);
    let outcome = runtime.and_then(|runtime| {
        let outcome = runtime.block_on(run(arguments, &mut out));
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
            if let CliError::Exit { code, .. } = error { code.into() } else { ExitCode::FAILURE }
        }
    }
}

async fn run(Arguments { globals, command }: Arguments, out: Out<'_>) -> Result<(), CliError> {
    match command {
        Command::Init(command) => command.run(&globals, out),
        Command::Apply(command) => command.run(&globals, out).await,
        Command::Get(command) => command.run(&globals, out).await,
        Command::Describe(command) => command.run(&globals, out).await,
        Command::Delete(command) => command.run(&globals, out).await,
        Command::Wait(command) => command.run(&globals, out).await,
        Command::Ui(command) => command.run(&globals, out).await,
        Command::Token(command) => command.run(&globals, out).await,
        Command::Logs(command) => command.run(&globals, out).await,
        Command::Cluster(command) => command.run(&globals, out).await,
        Command::Keyring(command) => command.run(&globals, out).await,
        Command::Snapshot(command) => command.run(&globals, out).await,
        Command::Diff(command) => command.run(&globals, out).await,
        Command::Convert(command) => command.run(out),
        Command::Plan(command) => command.run(&globals, out).await,
        Command::Why(command) => command.run(&globals, out).await,
        Command::Rollout(command) => command.run(&globals, out).await,
        Command::Stop(command) => command.run(&globals, out).await,
        Command::Start(command) => command.run(&globals, out).await,
        Command::Run(command) => command.run(&globals, out).await,
        Command::Evict(command) => command.run(&globals, out).await,
        Command::Cordon(command) => command.run(&globals, out).await,
        Command::Uncordon(command) => command.run(&globals, out).await,
        Command::Drain(command) => command.run(&globals, out).await,
        Command::Node(command) => command.run(&globals, out).await,
        Command::Volume(command) => command.run(&globals, out).await,
        Command::Chart(command) => command.run(&globals, out).await,
        Command::Create(command) => command.run(&globals, out).await,
        Command::Label(command) => command.run(&globals, out).await,
        Command::Annotate(command) => command.run(&globals, out).await,
        Command::Taint(command) => command.run(&globals, out).await,
        Command::Scale(command) => command.run(&globals, out).await,
        Command::Events(command) => command.run(&globals, out).await,
        Command::Exec(command) => command.run(&globals).await,
        Command::Restart(command) => command.run(&globals, out).await,
        Command::Signal(command) => command.run(&globals, out).await,
        Command::Top(command) => command.run(&globals, out).await,
        Command::Explain(command) => command.run(out),
        Command::Api(command) => command.run(&globals, out).await,
        Command::Context(command) => command.run(&globals, out),
        Command::Completion(command) => command.run(Arguments::command(), out),
        Command::Doctor(command) => command.run(&globals, out).await,
        Command::Debug(command) => command.run(&globals, out).await,
        Command::Schema(command) => command.run(out),
        Command::Version(command) => command.run(&globals, out).await,
    }
}

/// Gives each subcommand that has no examples those of its parent's that run it.
fn with_examples(command: clap::Command, path: &str) -> clap::Command {
    let examples = command.get_after_help().map(ToString::to_string).unwrap_or_default();
    command.mut_subcommands(|mut subcommand| {
        let path = format!("{path} {}", subcommand.get_name());
        if subcommand.get_after_help().is_none() {
            let own: Vec<_> =
                examples.split("\n  orchctl").filter(|rest| runs(&format!(" orchctl{rest}"), &path)).collect();
            subcommand = subcommand.after_help(format!("Examples:\n  orchctl{}", own.join("\n  orchctl")));
        }
        with_examples(subcommand, &path)
    })
}

fn runs(example: &str, path: &str) -> bool {
    format!("{example} ").contains(&format!(" {path} "))
}

/// Lets a subcommand's own flags stand before it, as in `orchctl -o wide get jobs`.
fn with_subcommand_first(mut words: Vec<std::ffi::OsString>) -> Vec<std::ffi::OsString> {
    let root = Arguments::command();
    let flags = || root.get_arguments().chain(root.get_subcommands().flat_map(clap::Command::get_arguments));
    let takes_value = |word: &str| {
        flags().filter(|flag| flag.get_action().takes_values() && !flag.is_require_equals_set()).any(|flag| {
            flag.get_long().is_some_and(|long| word.strip_prefix("--") == Some(long))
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
        let mut commands = vec![("orchctl".to_owned(), with_examples(Arguments::command(), "orchctl"))];
        commands[0].1.clone().debug_assert();
        while let Some((path, command)) = commands.pop() {
            let help = command.get_after_help().unwrap().to_string();
            // A longer line would be wrapped, and fail when pasted.
            assert!(help.lines().all(|line| line.len() <= 100), "{help}");
            let help = help.replace("\\\n", "");
            assert!(help.lines().any(|line| runs(line, &path)), "`{path}` has no example");
            for (_, example) in help.lines().filter_map(|line| line.split_once(" orchctl ")) {
                let words = example.split(['>', '#', '|']).next().unwrap();
                assert!(parses(&format!("orchctl {words}")), "{example}");
            }
            commands.extend(command.get_subcommands().map(|it| (format!("{path} {}", it.get_name()), it.clone())));
        }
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
