//! `orchctl taint`.

use orch_api::Kind;
use serde_json::{Value, json};

use crate::session::Globals;
use crate::{CliError, Out, kinds, work};

/// Keep new work off a node, unless it tolerates KEY; KEY- lifts that
///
/// What already runs on the node stays.
#[derive(clap::Args)]
#[command(override_usage = "orchctl taint [OPTIONS] [node] NODE KEY|KEY-...")]
#[command(after_help = "Examples:
  orchctl taint node a gpu
  orchctl taint a gpu-")]
pub(crate) struct Taint {
    /// The node, then the keys
    #[arg(required = true, num_args = 2.., value_name = "WORD")]
    words: Vec<String>,
}

impl Taint {
    pub(crate) async fn run(self, globals: &Globals, out: Out<'_>) -> Result<(), CliError> {
        let has_kind = self.words.len() > 2 && matches!(kinds::parse(&self.words[0]), Ok(Kind::Node));
        let [node, keys @ ..] = &self.words[usize::from(has_kind)..] else {
            return Err(CliError::usage("give a node and a key"));
        };
        if let Some(word) = keys.iter().find(|word| word.contains(['=', ':'])) {
            return Err(CliError::Usage(format!(
                "a taint is only a key, with no value or effect as in {word:?}"
            )));
        } else if globals.namespace.is_some() {
            return Err(CliError::usage("nodes belong to no namespace; leave out -n"));
        }
        let session = globals.connect()?;
        let node = work::named(&session, Kind::Node, node)?;
        let verb = if keys.iter().all(|key| key.ends_with('-')) {
            "untainted"
        } else {
            "tainted"
        };
        super::each(&session.api, &[node], verb, |live| Ok(patch(live, keys)), out).await
    }
}

fn patch(live: &Value, keys: &[String]) -> Option<Value> {
    let before = live["spec"]["taints"].as_array().cloned().unwrap_or_default();
    let mut taints = before.clone();
    for key in keys {
        match key.strip_suffix('-') {
            Some(key) => taints.retain(|taint| taint["key"] != key),
            None if taints.iter().any(|taint| taint["key"] == **key) => {}
            None => taints.push(json!({"key": key})),
        }
    }
    (taints != before).then(|| json!({"spec": {"taints": taints}}))
}
