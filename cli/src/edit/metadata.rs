//! `orchctl label` and `orchctl annotate`.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use crate::selection::Targets;
use crate::session::Globals;
use crate::{CliError, Out};

/// Set labels with KEY=VALUE, or remove them with KEY-
#[derive(clap::Args)]
#[command(override_usage = "orchctl label [OPTIONS] TARGET... KEY=VALUE|KEY-...")]
#[command(after_help = "Examples:
  orchctl label node a rack=r1
  orchctl label job/hello team=web --overwrite
  orchctl label jobs -l team=web tier-")]
pub(crate) struct Label {
    #[command(flatten)]
    entries: Entries,
}

/// Set annotations with KEY=VALUE, or remove them with KEY-
#[derive(clap::Args)]
#[command(override_usage = "orchctl annotate [OPTIONS] TARGET... KEY=VALUE|KEY-...")]
#[command(after_help = "Examples:
  orchctl annotate job hello owner=ada@example.com
  orchctl annotate jobs --all owner-")]
pub(crate) struct Annotate {
    #[command(flatten)]
    entries: Entries,
}

#[derive(clap::Args)]
struct Entries {
    #[command(flatten)]
    targets: Targets,
    /// Every object of the kind
    #[arg(long)]
    all: bool,
    /// Allow a key that is set to get another value
    #[arg(long)]
    overwrite: bool,
}

/// None removes the key.
type Changes = BTreeMap<String, Option<String>>;

impl Label {
    pub(crate) async fn run(self, globals: &Globals, out: Out<'_>) -> Result<(), CliError> {
        self.entries.run("labels", "labeled", globals, out).await
    }
}

impl Annotate {
    pub(crate) async fn run(self, globals: &Globals, out: Out<'_>) -> Result<(), CliError> {
        self.entries.run("annotations", "annotated", globals, out).await
    }
}

impl Entries {
    async fn run(mut self, field: &str, verb: &str, globals: &Globals, out: Out<'_>) -> Result<(), CliError> {
        let changes = take_changes(&mut self.targets.words)?;
        let session = globals.connect()?;
        let selections = self.targets.resolve_narrowly(&session, self.all)?;
        super::each(
            &session.api,
            &selections,
            verb,
            |live| patch(live, field, &changes, self.overwrite),
            out,
        )
        .await
    }
}

/// No name holds `=` or ends in `-`, so the changes begin at the first word that does.
fn take_changes(words: &mut Vec<String>) -> Result<Changes, CliError> {
    let first = words.iter().position(|word| word.contains('=') || word.ends_with('-'));
    let mut changes = Changes::new();
    for word in words.split_off(first.ok_or_else(|| CliError::usage("say what to change: KEY=VALUE or KEY-"))?) {
        let (key, value) = match (word.split_once('='), word.strip_suffix('-')) {
            (Some((key, value)), _) if !key.is_empty() => (key, Some(value.to_owned())),
            (None, Some(key)) if !key.is_empty() => (key, None),
            _ => {
                return Err(CliError::Usage(format!(
                    "{word:?} is neither KEY=VALUE nor KEY-; names come first"
                )));
            }
        };
        if changes.insert(key.into(), value).is_some() {
            return Err(CliError::Usage(format!("the key {key:?} is given twice")));
        }
    }
    Ok(changes)
}

fn patch(live: &Value, field: &str, changes: &Changes, overwrite: bool) -> Result<Option<Value>, CliError> {
    let mut entries = Map::new();
    for (key, wanted) in changes {
        match (live["metadata"][field][key].as_str(), wanted.as_deref()) {
            (present, wanted) if present == wanted => {}
            (Some(_), Some(_)) if !overwrite => {
                return Err(CliError::Usage(format!(
                    "{key:?} already has another value; --overwrite replaces it"
                )));
            }
            (_, wanted) => drop(entries.insert(key.clone(), wanted.into())),
        }
    }
    Ok((!entries.is_empty()).then(|| json!({"metadata": {field: entries}})))
}
