//! `orchctl scale`.

use orch_api::Kind;
use serde_json::{Value, json};

use crate::session::Globals;
use crate::{CliError, Out, work};

/// Set how many instances of a job's group run
#[derive(clap::Args)]
#[command(after_help = "Examples:
  orchctl scale hello 5
  orchctl scale job/shop 0 --group web")]
pub(crate) struct Scale {
    job: String,
    count: u32,
    /// Needed if the job has several groups
    #[arg(long)]
    group: Option<String>,
}

impl Scale {
    pub(crate) async fn run(self, globals: &Globals, out: Out<'_>) -> Result<(), CliError> {
        let session = globals.connect()?;
        let job = work::named(&session, Kind::Job, &self.job)?;
        super::each(&session.api, &[job], "scaled", |live| self.patch(live), out).await
    }

    fn patch(&self, live: &Value) -> Result<Option<Value>, CliError> {
        let mut groups = live["spec"]["groups"].as_array().cloned().unwrap_or_default();
        let names: Vec<_> = groups
            .iter()
            .map(|group| group["name"].as_str().unwrap_or_default())
            .collect();
        let position = match &self.group {
            Some(wanted) => names.iter().position(|name| name == wanted),
            None => (names.len() == 1).then_some(0),
        };
        let unclear = || CliError::Usage(format!("name one of its groups with --group: {}", names.join(", ")));
        let position = position.ok_or_else(unclear)?;
        let before = groups[position]
            .as_object_mut()
            .and_then(|group| group.insert("count".into(), self.count.into()));
        Ok((before != Some(self.count.into())).then(|| json!({"spec": {"groups": groups}})))
    }
}
