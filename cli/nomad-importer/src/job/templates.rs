//! A task's `template` blocks.

use std::collections::{BTreeMap, BTreeSet};

use orch_go_template::Templates;

use super::actions::{self, Rewriter};
use super::scope::Scope;
use super::settings::{signal, span};
use crate::block::Block;
use crate::fields::{Yaml, map};

pub(super) struct Translated {
    pub templates: Vec<Yaml>,
    pub reads_secrets: bool,
}

/// Adds to `env` what the templates read of the node.
pub(super) fn translate(
    task: &mut Block,
    scope: &Scope,
    env: &mut BTreeMap<String, String>,
    program: Option<&String>,
) -> Translated {
    let mut templates = Vec::new();
    let mut reads_secrets = false;
    for mut block in task.blocks("template") {
        let line = block.node.line;
        let data_line = block.line_of("data");
        let destination = scope.own_path(&block.text("destination").unwrap_or_default(), line);
        if block.text("source").is_some() {
            block.differs(format!(
                "the template for {destination} is left out: put the text of its source in `data`"
            ));
            block.abandon();
            continue;
        }
        let written = block.text("data").unwrap_or_default();
        let mut delimiters = [("left_delimiter", "{{"), ("right_delimiter", "}}")]
            .map(|(name, default)| block.text(name).unwrap_or(default.into()));
        let mut rewriter = Rewriter::new(scope, env, data_line);
        let mut data = rewriter.rewrite(&written, &delimiters);
        reads_secrets |= rewriter.reads_secrets;
        if let Err(error) = Templates::for_task("", &data, &delimiters) {
            let cause = format!("line {} of this template: {}", error.line, error.message);
            block.differs(format!("{cause}; the text is written out as it stands"));
            data = written;
            delimiters = ["<no-template<".into(), ">no-template>".into()];
        }
        let is_program = program.is_some_and(|program| as_destination(program) == destination);
        let mode = block
            .text("perms")
            .map(|mode| format!("{mode:0>4}"))
            .filter(|mode| mode != "0644");
        let is_env = block.is("env");
        templates.push(map! {
            "destination": destination,
            "env": is_env,
            "mode": mode.or(is_program.then(|| "0755".into())),
            "delimiters": (delimiters != ["{{", "}}"]).then(|| delimiters.to_vec()),
            "onChange": on_change(&mut block, scope, is_env),
            "data": data,
        });
    }
    Translated {
        templates,
        reads_secrets,
    }
}

/// Of these variables, those that a template may set.
pub(super) fn overridden(task: &Block, variables: &BTreeMap<String, String>) -> BTreeSet<String> {
    let mut found = BTreeSet::new();
    for template in task
        .node
        .peek_all("template")
        .filter(|it| it.peek("env").is_some_and(|env| env == "true"))
    {
        let [left, right] = [("left_delimiter", "{{"), ("right_delimiter", "}}")].map(|(name, default)| {
            template
                .peek(name)
                .filter(|it| !it.is_empty())
                .unwrap_or(default.into())
        });
        let outline = actions::outline(&template.peek("data").unwrap_or(actions::PRINTED.into()), &left, &right);
        for row in outline.lines().map(str::trim).filter(|row| !row.starts_with('#')) {
            let name = row
                .trim_start_matches("export ")
                .split('=')
                .next()
                .unwrap_or_default()
                .trim();
            match name.split_once(actions::PRINTED) {
                Some((start, _)) if task.report.affords(template.line, 32 * variables.len()) => {
                    found.extend(variables.keys().filter(|name| name.starts_with(start)));
                }
                _ => found.extend(variables.get_key_value(name).map(|(name, _)| name)),
            }
        }
    }
    found.into_iter().cloned().collect()
}

/// A command's path, as a destination would be written.
fn as_destination(program: &str) -> String {
    let path = super::scope::FOLDERS
        .iter()
        .fold(program.to_owned(), |path, (old, new)| path.replace(old, new));
    path.trim_start_matches("./").into()
}

fn on_change(block: &mut Block, scope: &Scope, is_env: bool) -> Yaml {
    let signal = signal(block, "change_signal");
    let mut script = block.block("change_script");
    let command = scope.fill_command(
        [script.texts("command"), script.texts("args")].concat(),
        script.node.line,
    );
    let splay = span(block, "splay", 0);
    match block.text("change_mode").as_deref() {
        Some("noop") => map! {"action": "none"},
        Some("signal" | "script") if is_env => {
            block.differs("a change restarts the task, as nothing else gives it new variables");
            map! {"splay": splay}
        }
        Some("signal") if signal.is_some() => map! {"action": "signal", "signal": signal, "splay": splay},
        Some("script") => map! {"action": "command", "command": command, "splay": splay},
        _ => map! {"splay": splay},
    }
}
