//! The two commands, and what they print.

use std::io::{self, Write};
use std::path::PathBuf;

use futures::StreamExt;
use orch_api::{Span, TaskState, Time};
use orch_supervisor::{LogOptions, read_logs};

use super::error::InspectError;
use super::source::{self, Listing};
use crate::folders::Folders;

// A doc comment here would replace the description of `orch agent`.
#[derive(clap::Subcommand, Debug)]
pub enum Inspection {
    /// List this node's tasks, without the API
    #[command(after_help = "Example:\n  orch agent ps --data-dir /var/lib/orch-agent")]
    Ps {
        #[command(flatten)]
        folder: DataFolder,
        /// Include finished allocations
        #[arg(short, long)]
        all: bool,
    },
    /// Print the output of one of this node's tasks, without the API
    #[command(after_help = "Example:\n  orch agent logs hello --data-dir /var/lib/orch-agent --follow")]
    Logs(LogsOptions),
}

#[derive(clap::Args, Debug)]
pub struct DataFolder {
    /// The agent's data folder
    #[arg(long, value_name = "DIR", env = "ORCH_AGENT_DATA_DIR")]
    data_dir: PathBuf,
}

#[derive(clap::Args, Debug)]
pub struct LogsOptions {
    #[command(flatten)]
    folder: DataFolder,
    /// A job or an allocation, perhaps as NAMESPACE/NAME
    name: String,
    /// Needed if there are several
    #[arg(long)]
    task: Option<String>,
    /// Wait for more output, until interrupted
    #[arg(short, long)]
    follow: bool,
    /// Begin this many lines before the end
    #[arg(long, value_name = "LINES")]
    tail: Option<u64>,
    /// Only the attempt before the latest
    #[arg(short, long, conflicts_with = "follow")]
    previous: bool,
    /// Begin each line with its time
    #[arg(long)]
    timestamps: bool,
}

/// Prints to standard output.
pub async fn inspect(inspection: Inspection) -> Result<(), InspectError> {
    let outcome = match inspection {
        Inspection::Ps { folder, all } => {
            let mut listings = source::list(&folder.data_dir).await?;
            listings.retain(|listing| all || !listing.status.phase.is_finished());
            io::stdout()
                .write_all(table(&listings, Time::now()).as_bytes())
                .map_err(Into::into)
        }
        Inspection::Logs(options) => logs(options).await,
    };
    match outcome {
        Err(InspectError::Output(error)) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome,
    }
}

fn table(listings: &[Listing], now: Time) -> String {
    let mut rows = vec![
        [
            "ALLOCATION",
            "PHASE",
            "TASK",
            "STATE",
            "PID",
            "RESTARTS",
            "UP",
            "MESSAGE",
        ]
        .map(String::from),
    ];
    for Listing { key, status, .. } in listings {
        // An allocation has a line even before its tasks are known.
        let none = status.tasks.is_empty().then(Default::default);
        for task in status.tasks.iter().chain(&none) {
            let started_at = if task.state == TaskState::Running {
                task.started_at
            } else {
                None
            };
            let has_own = status.message.is_empty() || (task.state == TaskState::Ended && !task.message.is_empty());
            let message = if has_own { &task.message } else { &status.message };
            rows.push([
                key.to_string(),
                format!("{:?}", status.phase),
                task.name.to_string(),
                format!("{:?}", task.state),
                task.pid.map_or("-".into(), |pid| pid.to_string()),
                task.restarts.to_string(),
                started_at.map_or("-".into(), |at| Span::seconds(now.since(at).as_secs()).to_string()),
                message.replace(char::is_control, " "),
            ]);
        }
    }
    let widths: [_; 8] = std::array::from_fn(|column| rows.iter().map(|row| row[column].len()).max().unwrap_or(0));
    let line = |row: &[String; 8]| {
        let cells: Vec<_> = row
            .iter()
            .zip(widths)
            .map(|(cell, width)| format!("{cell:width$}"))
            .collect();
        format!("{}\n", cells.join("   ").trim_end())
    };
    rows.iter().map(line).collect()
}

async fn logs(options: LogsOptions) -> Result<(), InspectError> {
    let LogsOptions {
        folder,
        name,
        task,
        follow,
        tail,
        previous,
        timestamps,
    } = options;
    let listings = source::list(&folder.data_dir).await?;
    let Listing { uid, status, .. } = choose(&listings, &name)?;
    let names: Vec<_> = status.tasks.iter().map(|task| task.name.to_string()).collect();
    let task = match (task, &names[..]) {
        (_, []) => return Err(InspectError::NoTasks),
        (Some(task), _) if names.contains(&task) => task,
        (None, [only]) => only.clone(),
        _ => return Err(InspectError::WhichTask(names)),
    };
    let follow = follow && !status.phase.is_finished();
    let options = LogOptions {
        follow,
        tail_lines: tail,
        previous,
        timestamps,
        ..LogOptions::default()
    };
    let mut log = read_logs(
        Folders::at(folder.data_dir).logs(*uid, &task),
        options,
        std::future::pending(),
    );
    while let Some(chunk) = log.next().await {
        io::stdout().write_all(&chunk?)?;
        io::stdout().flush()?;
    }
    Ok(())
}

/// A job stands for its one unfinished allocation or, if all have finished, for its only one.
fn choose<'a>(listings: &'a [Listing], written: &str) -> Result<&'a Listing, InspectError> {
    let (namespace, name) = written
        .split_once('/')
        .map_or((None, written), |(space, name)| (Some(space), name));
    let within = listings
        .iter()
        .filter(|one| namespace.is_none_or(|namespace| one.key.namespace == namespace));
    let mut found: Vec<_> = within.filter(|one| one.key.name == name || *one.job == *name).collect();
    if found.iter().any(|one| !one.status.phase.is_finished()) {
        found.retain(|one| !one.status.phase.is_finished());
    }
    match found[..] {
        [] => Err(InspectError::Unknown(written.into())),
        [only] => Ok(only),
        _ => Err(InspectError::WhichAllocation(
            found.iter().map(|one| one.key.to_string()).collect(),
        )),
    }
}

#[cfg(test)]
mod tests {
    use orch_api::{ObjectKey, Phase};

    use super::*;

    #[test]
    fn a_name_must_come_down_to_one_allocation() {
        let listings = [
            ("default", "web", "web-1", Phase::Failed),
            ("default", "web", "web-2", Phase::Running),
            ("default", "db", "db-1", Phase::Running),
            ("staging", "db", "db-2", Phase::Running),
        ];
        let listings = listings.map(|(namespace, job, name, phase)| {
            let mut listing = Listing {
                key: ObjectKey::new(namespace, name),
                job: job.into(),
                ..Listing::default()
            };
            listing.status.phase = phase;
            listing
        });
        for (written, expected) in [
            ("web", "web-2"),
            ("web-1", "web-1"),
            ("staging/db", "db-2"),
            ("db", "name one of these allocations: default/db-1, staging/db-2"),
            ("staging/web", "this node has no job"),
        ] {
            let found =
                choose(&listings, written).map_or_else(|error| error.to_string(), |one| one.key.name.to_string());
            assert!(found.starts_with(expected), "{written}: {found}");
        }
    }
}
