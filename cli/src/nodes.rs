//! `orchctl cordon`, `uncordon` and `drain`, and what `delete node` has to say.

use orch_api::{Allocation, ConditionType, Kind, Node, NodePhase, ObjectKey, Phase, Span, Time};
use orch_diagnosis::controls;
use serde_json::{Value, json};
use tokio::time::{Instant, timeout_at};

use crate::api::{Api, typed};
use crate::selection::{Form, Selection};
use crate::session::Globals;
use crate::text::{self, Progress};
use crate::watch::Watch;
use crate::{CliError, Out, edit, kinds, work};

/// Keep new work off a node; what runs there stays
#[derive(clap::Args)]
#[command(after_help = "Examples:
  orchctl cordon a")]
pub(crate) struct Cordon {
    node: String,
}

/// Let a node take work again, and call off its drain
#[derive(clap::Args)]
#[command(after_help = "Examples:
  orchctl uncordon a")]
pub(crate) struct Uncordon {
    node: String,
}

/// Move all work off a node, and show the progress
///
/// A service's replacement is healthy before the original stops, unless its group is exclusive. Batch work may finish,
/// and system jobs go last. The drain goes on if this command ends, and the node stays closed until `uncordon`.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  orchctl drain a
  orchctl drain a --deadline 10m
  orchctl drain a --wait=false")]
pub(crate) struct Drain {
    node: String,
    /// Stop what is left after this long, replaced or not [default: that of a drain under way, or none]
    #[arg(long, value_name = "DURATION")]
    deadline: Option<Span>,
    /// Whether to wait until the node is empty
    #[arg(long, default_value_t = true, action = clap::ArgAction::Set, value_name = "BOOL")]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    wait: bool,
    /// Fail after waiting this long; the drain goes on [default: no limit]
    #[arg(long, value_name = "DURATION")]
    timeout: Option<Span>,
}

impl Cordon {
    pub(crate) async fn run(self, globals: &Globals, out: Out<'_>) -> Result<(), CliError> {
        set(globals, &self.node, controls::cordon(), "cordoned", out)
            .await
            .map(drop)
    }
}

impl Uncordon {
    pub(crate) async fn run(self, globals: &Globals, out: Out<'_>) -> Result<(), CliError> {
        set(globals, &self.node, controls::uncordon(), "uncordoned", out)
            .await
            .map(drop)
    }
}

impl Drain {
    pub(crate) async fn run(self, globals: &Globals, out: Out<'_>) -> Result<(), CliError> {
        if !self.wait && self.timeout.is_some() {
            return Err(CliError::usage("--timeout does nothing with --wait=false"));
        }
        // The deadline is read by the cluster's clock, and this machine's may differ. The date is cut to the second.
        let date = globals
            .connect()?
            .api
            .client
            .send(orch_client::Request::get("/healthz"))
            .await?
            .date;
        let differs = |date: &Time| !(*date..*date + std::time::Duration::from_secs(2)).contains(&Time::now());
        let drain = controls::drain(self.deadline, date.filter(differs).unwrap_or_else(Time::now));
        let (api, node) = set(globals, &self.node, drain, "draining", out).await?;
        if self.wait {
            until_drained(&api, &node, self.timeout, out).await
        } else {
            Ok(())
        }
    }
}

/// `change` is a merge patch of the node's spec.
async fn set(
    globals: &Globals,
    node: &str,
    change: Value,
    verb: &str,
    out: Out<'_>,
) -> Result<(Api, Selection), CliError> {
    if globals.namespace.is_some() {
        return Err(CliError::usage("nodes belong to no namespace; leave out -n"));
    }
    let session = globals.connect()?;
    let node = work::named(&session, Kind::Node, node)?;
    let patch = |live: &Value| {
        let mut spec = live["spec"].clone();
        json_patch::merge(&mut spec, &change);
        Ok((spec != live["spec"]).then(|| json!({"spec": change})))
    };
    edit::each(&session.api, std::slice::from_ref(&node), verb, patch, out).await?;
    Ok((session.api, node))
}

async fn until_drained(api: &Api, selection: &Selection, time: Option<Span>, out: Out<'_>) -> Result<(), CliError> {
    let reference = kinds::reference(Kind::Node, &selection.key.name);
    let mut progress = Progress::new(out);
    let unmet = |what: &str| CliError::Unmet(format!("{reference} {what}"));
    let deadline = time.map(|time| Instant::now() + time.0);
    let mut shown = String::new();
    let mut watch = Watch::start(api, selection, Form::Objects).await?;
    loop {
        let node: Node = typed(watch.items.values().next().ok_or_else(|| unmet("was deleted"))?)?;
        let conditions = &node.status.conditions;
        if node.spec.drain.is_none() {
            return Err(unmet("is not drained: someone called the drain off"));
        }
        // The condition may be left over from an earlier drain.
        if conditions.is_true(ConditionType::Drained) && work_on(api, &node).await?.is_empty() {
            progress.line(format_args!("{reference} drained"));
            let data = conditions
                .get(ConditionType::Drained)
                .map(|drained| &drained.message)
                .filter(|it| !it.is_empty());
            if let Some(data) = data {
                text::note(format_args!("Before it is retired: {}.", text::printable(data)));
            }
            return Ok(progress.finish()?);
        }
        let left = conditions
            .get(ConditionType::Drained)
            .map(|drained| text::printable(&drained.message));
        if let Some(left) = left.filter(|left| !left.is_empty() && *left != shown) {
            progress.line(&left);
            shown = left;
        }
        match deadline {
            None => watch.next().await?,
            Some(deadline) => timeout_at(deadline, watch.next()).await.map_err(|_| {
                unmet("is not drained yet, and the drain goes on; `orchctl why JOB` says what a job waits for")
            })??,
        };
    }
}

/// What runs there, or may, and has not been given up.
async fn work_on(api: &Api, node: &Node) -> Result<Vec<Allocation>, CliError> {
    let fields = format!("{}={}", Allocation::NODE_FIELD, node.metadata.name);
    let found = Selection {
        fields,
        ..Selection::new(Kind::Allocation, ObjectKey::default())
    }
    .objects(api)
    .await?;
    let mut found: Vec<Allocation> = found.iter().map(typed).collect::<Result<_, _>>()?;
    found.retain(|Allocation { spec, status, .. }| {
        spec.node_uid == node.metadata.uid && !status.phase.is_finished() && status.phase != Phase::Lost
    });
    Ok(found)
}

/// Says what deleting a node will do. What cannot be read is left unsaid, and the deletion gives its own errors.
pub(crate) async fn note_deletion(api: &Api, key: &ObjectKey) {
    let Ok(Some(Ok(node))) = api
        .find(Kind::Node, key)
        .await
        .map(|found| found.as_ref().map(typed::<Node>))
    else {
        return;
    };
    let name = &node.metadata.name;
    if let Ok(count @ 1..) = work_on(api, &node).await.map(|work| work.len()) {
        let subject = if count == 1 {
            "1 allocation".into()
        } else {
            format!("{count} allocations")
        };
        text::note(format_args!(
            "{subject} on {name} will count as lost and be replaced, except in groups with `disconnect.replace: false`. \
             Deleting a node stops no task; `orchctl drain` moves work without a gap."
        ));
    }
    if node.status.phase != NodePhase::Pending {
        text::note(format_args!(
            "Unless its agent is heard within 10 s, {name} counts as off, and its exclusive work and volumes go elsewhere."
        ));
    }
    if node.status.phase == NodePhase::Ready && !node.spec.enrolment.is_empty() {
        text::note(format_args!(
            "While its agent runs, {name} will enrol again, without the cordon, drain, taints or labels that were set here."
        ));
    }
}
