//! What `--help` prints beyond clap's defaults: commands in groups, and examples for every subcommand.

use super::subcommands::{GROUPS, Group};

/// clap would list all commands under one heading.
pub(super) fn with_groups(root: clap::Command) -> clap::Command {
    let groups: String = GROUPS
        .iter()
        .map(|group| format!("{}\n", listing(&root, group).ansi()))
        .collect();
    let heading = *root.get_styles().get_header();
    root.help_template(format!(
        "{{about-with-newline}}\n{{usage-heading}} {{usage}}\n\n{groups}{heading}Options:{heading:#}\n{{options}}{{after-help}}"
    ))
}

/// The help of a command that has only this group, so that clap aligns, wraps and styles it.
fn listing(root: &clap::Command, group: &Group) -> clap::builder::StyledStr {
    let commands = group.commands.iter().filter_map(|variant| {
        let is_meant = |command: &&clap::Command| command.get_name().replace('-', "").eq_ignore_ascii_case(variant);
        root.get_subcommands().find(is_meant)
    });
    let summaries = commands.map(|command| {
        clap::Command::new(command.get_name().to_owned()).about(command.get_about().cloned().unwrap_or_default())
    });
    clap::Command::new(group.heading)
        .subcommands(summaries)
        .subcommand_help_heading(group.heading)
        .disable_help_flag(true)
        .disable_help_subcommand(true)
        .help_template("{all-args}")
        .render_help()
}

/// Gives each subcommand that has no examples those of its parent's that run it.
pub(super) fn with_examples(command: clap::Command, path: &str) -> clap::Command {
    let examples = command.get_after_help().map(ToString::to_string).unwrap_or_default();
    command.mut_subcommands(|mut subcommand| {
        let path = format!("{path} {}", subcommand.get_name());
        if subcommand.get_after_help().is_none() {
            let own: Vec<_> = examples
                .split("\n  orchctl")
                .filter(|rest| runs(&format!(" orchctl{rest}"), &path))
                .collect();
            subcommand = subcommand.after_help(format!("Examples:\n  orchctl{}", own.join("\n  orchctl")));
        }
        with_examples(subcommand, &path)
    })
}

pub(super) fn runs(example: &str, path: &str) -> bool {
    format!("{example} ").contains(&format!(" {path} "))
}
