//! `orchctl top`.

use std::cmp::Reverse;

use futures::{StreamExt, stream};
use orch_api::wire::Usage;
use orch_api::{Allocation, Kind, Node, NodePhase, ObjectKey, Phase, Resources};
use orch_client::Request;
use serde_json::Value;

use crate::api::{AT_ONCE, key_of, typed};
use crate::selection::{Targets, note_none_found};
use crate::session::Globals;
use crate::text::Columns;
use crate::{CliError, Out, kinds};

/// Show the CPU and memory that nodes or allocations really use
///
/// Percentages are of a node's capacity, or of what is set aside for an allocation.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  orchctl top nodes
  orchctl top allocations -l orch.dev/job=shop --tasks
  orchctl top allocations -A --sort-by memory")]
pub(crate) struct Top {
    #[command(flatten)]
    targets: Targets,
    /// One line for each task of an allocation
    #[arg(long)]
    tasks: bool,
    /// Put the largest first
    #[arg(long, value_name = "COLUMN")]
    sort_by: Option<Order>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Order {
    Cpu,
    Memory,
}

struct Row {
    key: ObjectKey,
    /// What the percentages are of.
    allowance: Resources,
    usage: Usage,
}

impl Top {
    pub(crate) async fn run(self, globals: &Globals, out: Out<'_>) -> Result<(), CliError> {
        if self.targets.words.is_empty() {
            return Err(CliError::usage("say what: nodes or allocations"));
        }
        let session = globals.connect()?;
        let selections = self.targets.resolve(&session)?;
        let is_all = |kind: &Kind| selections.iter().all(|selection| selection.kind == *kind);
        let kind = match [Kind::Node, Kind::Allocation].into_iter().find(is_all) {
            Some(Kind::Node) if self.tasks => return Err(CliError::usage("--tasks is for allocations")),
            kind => kind.ok_or_else(|| CliError::usage("top shows either nodes or allocations"))?,
        };
        let mut subjects = Vec::new();
        for selection in &selections {
            for object in selection.objects(&session.api).await? {
                let (is_running, allowance) = state_of(kind, &object)?;
                if is_running || selection.is_named() {
                    subjects.push((key_of(&object), allowance));
                }
            }
        }
        if subjects.is_empty() {
            note_none_found(&selections);
        }
        let measure = async |(key, allowance): (ObjectKey, Resources)| match session
            .api
            .json(|| Request::get(kind.path(&key) + "/usage"))
            .await
        {
            Ok(usage) => Ok(Row { key, allowance, usage }),
            Err(error) => Err(CliError::about(kinds::reference(kind, &key.name), error)),
        };
        let mut rows = Vec::new();
        let mut failures = Vec::new();
        for outcome in stream::iter(subjects)
            .map(measure)
            .buffered(AT_ONCE)
            .collect::<Vec<_>>()
            .await
        {
            outcome.map_or_else(|error| failures.push(error), |row| rows.push(row));
        }
        match self.sort_by {
            Some(Order::Cpu) => rows.sort_by_key(|row| Reverse(row.usage.total.cpu)),
            Some(Order::Memory) => rows.sort_by_key(|row| Reverse(row.usage.total.memory)),
            None => {}
        }
        if !rows.is_empty() {
            self.write(
                out,
                &rows,
                selections.iter().any(|selection| selection.spans_namespaces()),
            )?;
        }
        CliError::check(failures)
    }

    fn write(&self, out: Out, rows: &[Row], has_namespace: bool) -> std::io::Result<()> {
        let header: &[&str] = if self.tasks {
            &["TASK", "CPU", "MEMORY"]
        } else {
            &["CPU", "CPU%", "MEMORY", "MEMORY%"]
        };
        let mut lines: Vec<Vec<String>> = vec![
            ["NAMESPACE", "NAME"]
                .iter()
                .chain(header)
                .map(ToString::to_string)
                .collect(),
        ];
        let amounts = |used: Resources| (format!("{}m", used.cpu.0), used.memory.approximate());
        let share = |used: u64, of: u64| {
            used.saturating_mul(100)
                .checked_div(of)
                .map_or("-".into(), |share| format!("{share}%"))
        };
        for Row {
            key,
            allowance,
            usage: Usage { total, tasks },
        } in rows
        {
            let namespace = key.namespace.to_string();
            let name = key.name.to_string();
            if self.tasks {
                for task in tasks {
                    let (cpu, memory) = amounts(task.used);
                    lines.push(vec![namespace.clone(), name.clone(), task.name.clone(), cpu, memory]);
                }
            } else {
                let (cpu, memory) = amounts(*total);
                let shares = (
                    share(total.cpu.0, allowance.cpu.0),
                    share(total.memory.0, allowance.memory.0),
                );
                lines.push(vec![namespace, name, cpu, shares.0, memory, shares.1]);
            }
        }
        let lines: Vec<_> = lines
            .iter()
            .map(|line| line[usize::from(!has_namespace)..].to_vec())
            .collect();
        Columns::default().write(out, "", &lines)
    }
}

/// Whether there is anything to measure, and what it may use.
fn state_of(kind: Kind, object: &Value) -> Result<(bool, Resources), CliError> {
    if kind == Kind::Node {
        let Node { status, .. } = typed(object)?;
        return Ok((
            status.phase == NodePhase::Ready && !status.agent_stopped,
            status.capacity,
        ));
    }
    let Allocation { spec, status, .. } = typed(object)?;
    Ok((status.phase == Phase::Running, spec.resources))
}
