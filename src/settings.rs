//! Every flag can also come from a variable such as `ORCH_SERVER_LISTEN`, or from a `--config` file.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use clap::parser::ValueSource;
use clap::{Arg, ArgMatches, CommandFactory, FromArgMatches, Subcommand};
use orch_agent::Inspection;
use orch_yaml::{Content, Dialect, Entry, Node};

use crate::command::{Command, LogFormat, Orch};

pub(crate) fn parse() -> anyhow::Result<Orch> {
    let mut arguments: Vec<OsString> = std::env::args_os().collect();
    // A first, forgiving look, since the file may hold flags that are required.
    if let Ok(matches) = command().ignore_errors(true).try_get_matches_from(&arguments)
        && let Some((name, given)) = matches.subcommand()
        && let Ok(Some(path)) = given.try_get_one::<PathBuf>("config")
        && let Some(subcommand) = command().find_subcommand(name)
    {
        let flags = flags_from_file(path, subcommand, given);
        arguments.extend(flags.with_context(|| format!("cannot use the configuration {}", path.display()))?);
    }
    let matches = command().get_matches_from(arguments);
    match matches
        .subcommand_matches("agent")
        .filter(|agent| agent.subcommand().is_some())
    {
        Some(agent) => {
            let command = Command::Inspect(Inspection::from_arg_matches(agent)?);
            Ok(Orch {
                command,
                config: None,
                log_level: None,
                log_format: LogFormat::Text,
            })
        }
        None => Ok(Orch::from_arg_matches(&matches)?),
    }
}

fn command() -> clap::Command {
    let inspections = |agent| Inspection::augment_subcommands(agent).subcommand_negates_reqs(true);
    let command = Orch::command().mut_subcommand("agent", inspections);
    let global: Vec<Arg> = command.get_arguments().cloned().collect();
    command.mut_subcommands(|subcommand| {
        let prefix = format!("ORCH_{}", subcommand.get_name());
        subcommand.args(&global).mut_args(|argument| match argument.get_long() {
            Some(long) => {
                let variable = format!("{prefix}_{long}").to_uppercase().replace('-', "_");
                argument.env(variable).hide_env_values(true)
            }
            None => argument,
        })
    })
}

fn flags_from_file(path: &Path, command: &clap::Command, given: &ArgMatches) -> anyhow::Result<Vec<OsString>> {
    let settings = orch_yaml::document(&orch_files::read_text(path)?, Dialect::Config)?;
    if !settings.is_null() && !matches!(settings.content, Content::Map(_)) {
        bail!("expected a map of settings, not {}", settings.describe());
    }
    let longs: Vec<_> = command
        .get_arguments()
        .filter_map(Arg::get_long)
        .filter(|long| *long != "config")
        .collect();
    let mut flags = Vec::new();
    for Entry { key, value, .. } in settings.entries() {
        // data-dir, data_dir and dataDir are one setting.
        let letters = |name: &str| name.replace(['-', '_'], "").to_lowercase();
        let Some(long) = longs.iter().find(|long| letters(long) == letters(key)) else {
            bail!(
                "`orch {}` has no setting {key:?}; it has: {}",
                command.get_name(),
                longs.join(", ")
            );
        };
        let is_given = |argument: &Arg| {
            argument.get_long() == Some(long)
                && given.value_source(argument.get_id().as_str()) > Some(ValueSource::DefaultValue)
        };
        if !command.get_arguments().any(is_given) {
            let values = values(value).with_context(|| key.to_string())?;
            let is_switch = |it: &Arg| it.get_long() == Some(long) && !it.get_action().takes_values();
            let is_switch = command.get_arguments().any(is_switch);
            for value in values {
                match &*value {
                    "true" if is_switch => flags.push(format!("--{long}").into()),
                    "false" if is_switch => {}
                    _ if is_switch => bail!("{key} must be true or false"),
                    _ => flags.push(OsString::from(format!("--{long}={value}"))),
                }
            }
        }
    }
    // `orch agent ps` and `logs` take only the data folder from the agent's file.
    if let Some((_, inner)) = given.subcommand() {
        flags.retain(|flag| flag.as_encoded_bytes().starts_with(b"--data-dir=") && !inner.contains_id("data_dir"));
    }
    Ok(flags)
}

/// A list repeats the flag, and a map repeats it with `KEY=VALUE`.
fn values(value: &Node) -> anyhow::Result<Vec<String>> {
    match &value.content {
        _ if value.is_null() => Ok(Vec::new()),
        Content::List(items) => items.iter().map(scalar).collect(),
        Content::Map(entries) => entries
            .iter()
            .map(|entry| Ok(format!("{}={}", entry.key, scalar(&entry.value)?)))
            .collect(),
        Content::Scalar { .. } => Ok(vec![scalar(value)?]),
    }
}

fn scalar(node: &Node) -> anyhow::Result<String> {
    match node.scalar().filter(|value| !value.is_null()) {
        // To other tools that handle the file, 1.10 is the number 1.1.
        Some(number) if number.is_f64() => bail!("put {number} in quotes, so that it is kept as written"),
        Some(value) => Ok(value.as_str().map_or_else(|| value.to_string(), String::from)),
        None => bail!("expected text or a number"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn flags(file: &str, command_line: &[&str]) -> anyhow::Result<Vec<OsString>> {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("agent.yaml");
        std::fs::write(&path, file).unwrap();
        let matches = command()
            .ignore_errors(true)
            .get_matches_from([&["orch", "agent"], command_line].concat());
        flags_from_file(
            &path,
            command().find_subcommand("agent").unwrap(),
            matches.subcommand().unwrap().1,
        )
    }

    #[test]
    fn a_file_supplies_the_flags_that_were_not_given() {
        let file = "\u{feff}dataDir: /a\r\nname: file\r\ncpu: 4\r\nlabel: {zone: b}\r\nserver: [x, y]\r\n";
        let expected = ["--data-dir=/a", "--cpu=4", "--label=zone=b", "--server=x", "--server=y"];
        assert_eq!(flags(file, &["--name", "given"]).unwrap(), expected);
    }

    #[test]
    fn a_file_sets_a_switch_with_true() {
        let file = "allowPrivileged: true\nnoServiceNetwork: false\n";
        assert_eq!(flags(file, &[]).unwrap(), ["--allow-privileged"]);
    }

    #[test]
    fn a_bad_file_names_the_cause() {
        for (file, cause) in [
            ("nmae: x", "no setting \"nmae\""),
            ("name: a\nname: b", "duplicate"),
            ("label: {v: 1.10}", "quotes"),
            ("allowPrivileged: maybe", "true or false"),
        ] {
            assert!(format!("{:#}", flags(file, &[]).unwrap_err()).contains(cause), "{file}");
        }
    }

    #[test]
    fn every_help_has_an_example_that_parses() {
        let mut commands = vec![("orch".to_owned(), command())];
        while let Some((path, current)) = commands.pop() {
            let help = current.get_after_help().map(ToString::to_string).unwrap_or_default();
            assert!(help.contains(&format!("\n  {path} ")), "`{path}` has no example");
            for example in help.lines().skip(1) {
                command()
                    .try_get_matches_from(example.split_whitespace())
                    .expect(example);
            }
            let shown = current.get_subcommands().filter(|it| !it.is_hide_set());
            commands.extend(shown.map(|it| (format!("{path} {}", it.get_name()), it.clone())));
        }
    }

    #[test]
    fn each_flag_has_a_variable() {
        command().debug_assert();
        let command = command();
        let listen = command
            .find_subcommand("server")
            .unwrap()
            .get_arguments()
            .find(|one| one.get_long() == Some("listen"));
        assert_eq!(listen.unwrap().get_env().unwrap(), "ORCH_SERVER_LISTEN");
    }
}
