//! `logs -f`: reads each task as it starts, and resumes a stream that breaks.

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use jiff::Timestamp;
use orch_api::{Allocation, ConditionType, Job, Kind, Phase, Reason, Span, TaskState};
use orch_client::ClientError;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::lines::{Place, Splitter};
use super::source::{self, Source};
use super::{Logs, Subject};
use crate::api::{Api, backoff, typed};
use crate::selection::{Form, Selection};
use crate::watch::Watch;
use crate::{CliError, Out, text};

/// Each holds a stream to the server, and one from there to a node.
const MOST_STREAMS: usize = 100;
/// A stream resumes this long before its last line, since the node's clock may be behind ours.
const CLOCK_SLACK: Duration = Duration::from_secs(300);

type Lines = (Source, Vec<Vec<u8>>);

/// Ends when nothing more can come: the allocation has finished, or the job has or is deleted.
pub(super) async fn all(
    api: &Api,
    options: &Logs,
    subject: &Subject,
    has_several: bool,
    out: Out<'_>,
) -> Result<(), CliError> {
    // The job first, so that every allocation of a job that is over is in the list.
    let mut job = match &subject.job {
        Some(key) => Some(Watch::start(api, &Selection::new(Kind::Job, key.clone()), Form::Objects).await?),
        None => None,
    };
    let mut allocations = Watch::start(api, &subject.allocations, Form::Objects).await?;
    let present: Vec<Allocation> = allocations.items.values().map(typed).collect::<Result<_, _>>()?;
    let first = source::current(&present, subject.is_per_node, options);
    if first.len() > MOST_STREAMS {
        let limit = format!("-f follows at most {MOST_STREAMS} tasks, and there are {}", first.len());
        return Err(CliError::Usage(format!("{limit}; name one allocation, or use --task")));
    }
    let mut known: BTreeSet<_> = present
        .iter()
        .flat_map(|allocation| source::of(allocation, options))
        .collect();
    // Tasks that start later are read from their first line.
    let from_start = Logs {
        tail: None,
        since: None,
        ..options.clone()
    };
    let mut waiting: VecDeque<_> = first.into_iter().map(|source| (source, options)).collect();
    let (sender, mut receiver) = mpsc::channel::<Lines>(16);
    let mut readers = JoinSet::new();
    let mut failures = Vec::new();
    let mut started = 0;
    let mut is_over = nothing_more_starts(job.as_ref(), &allocations)?;
    if waiting.is_empty() && !is_over {
        text::note("Waiting for a task to start.");
    }
    loop {
        while readers.len() < MOST_STREAMS
            && let Some((source, options)) = waiting.pop_front()
        {
            readers.spawn(read(api.clone(), source, options.clone(), sender.clone()));
            started += 1;
        }
        if is_over && readers.is_empty() && receiver.is_empty() {
            return CliError::check(failures);
        }
        let mut changed = Vec::new();
        tokio::select! {
            Some((source, lines)) = receiver.recv() => {
                for line in lines {
                    if has_several || started > 1 { source.write_labelled(out, &line) } else { out.write_all(&line) }?;
                }
                out.flush()?;
                continue;
            }
            Some(ended) = readers.join_next() => failures.extend(ended.ok().and_then(Result::err)),
            change = allocations.next() => changed.extend(Some(change?).filter(|one| !one.is_deleted).map(|one| one.item)),
            Some(change) = async { Some(job.as_mut()?.next().await) } => drop(change?),
        }
        let was_over = std::mem::replace(&mut is_over, nothing_more_starts(job.as_ref(), &allocations)?);
        // The two watches are not in step, so the job's end may be seen before its last allocations are.
        if is_over && !was_over && job.is_some() {
            changed.extend(subject.allocations.objects(api).await?);
        }
        for allocation in changed {
            let new = source::of(&typed(&allocation)?, options)
                .into_iter()
                .filter(|source| known.insert(source.clone()));
            waiting.extend(new.map(|source| (source, &from_start)));
        }
    }
}

fn nothing_more_starts(job: Option<&Watch>, allocations: &Watch) -> Result<bool, ClientError> {
    Ok(match (job, job.unwrap_or(allocations).items.values().next()) {
        (_, None) => true,
        (None, Some(allocation)) => has_ended(&typed(allocation)?),
        (Some(_), Some(job)) => {
            let Job { metadata, status, .. } = typed(job)?;
            status.observed_generation >= metadata.generation
                && [ConditionType::Complete, ConditionType::Failed]
                    .into_iter()
                    .any(|end| status.conditions.is_true(end))
        }
    })
}

fn has_ended(allocation: &Allocation) -> bool {
    allocation.status.phase.is_finished() || allocation.status.phase == Phase::Lost
}

/// Reads one task's log to its end.
async fn read(api: Api, source: Source, mut options: Logs, sender: mpsc::Sender<Lines>) -> Result<(), CliError> {
    let mut place = Place::default();
    let mut backoff = backoff();
    let mut failures_in_a_row = 0;
    loop {
        let before = place.last_time;
        let outcome = stream(&api, &source, &options, &mut place, &sender).await;
        let may_pass = |error: &ClientError| {
            error.is_transient() || matches!(error.reason(), Some(Reason::NodeUnreachable | Reason::NotFound))
        };
        if let Some(error) = outcome.as_ref().err().filter(|error| !may_pass(error)) {
            return Err(CliError::about(source, error.clone()));
        }
        if place.last_time != before || outcome.is_ok() {
            failures_in_a_row = 0;
        }
        failures_in_a_row += u32::from(outcome.is_err());
        // A stream also ends when its server or agent stops, so only the allocation can say that the log is over.
        let is_over = match api.find(Kind::Allocation, &source.allocation).await {
            Ok(None) => return Ok(()),
            Ok(Some(allocation)) => {
                let allocation: Allocation = typed(&allocation)?;
                let task = allocation.status.tasks.iter().find(|task| task.name == source.task);
                has_ended(&allocation) || task.is_none_or(|task| task.state == TaskState::Ended)
            }
            Err(_) => false,
        };
        // By the sixth failure the pauses add up to a second or two.
        match (&outcome, is_over, failures_in_a_row) {
            (Ok(()), true, _) => return Ok(()),
            (Err(error), true, 6..) => return Err(CliError::about(source, error.clone())),
            (Err(error), false, 6) => text::note(format_args!("warning: {source}: {error}; still trying")),
            _ => {}
        }
        if place.last_time != before {
            backoff.reset();
        }
        backoff.wait().await;
        place.rewind(outcome.is_err());
        if let Some(last) = place.last_time {
            let age = Duration::try_from(Timestamp::now().duration_since(last)).unwrap_or_default();
            options.tail = None;
            options.since = Some(Span(age + CLOCK_SLACK));
        }
    }
}

/// Reads over one connection. It always asks for times, which are what lets the next connection resume.
async fn stream(
    api: &Api,
    source: &Source,
    options: &Logs,
    place: &mut Place,
    sender: &mpsc::Sender<Lines>,
) -> Result<(), ClientError> {
    let mut response = api
        .client
        .send(source.request(options).query("timestamps", true))
        .await?;
    let mut unseen = |lines: Vec<Vec<u8>>| {
        let unseen = lines.into_iter().filter_map(|mut line| {
            let stamp_length = place.advance(&line)?;
            line.drain(..if options.timestamps { 0 } else { stamp_length });
            Some(line)
        });
        (source.clone(), unseen.collect())
    };
    let mut splitter = Splitter::default();
    // The receiver goes only when the command ends.
    while let Some(chunk) = response.chunk().await? {
        let _ = sender.send(unseen(splitter.push(&chunk))).await;
    }
    let _ = sender.send(unseen(Vec::from_iter(splitter.finish()))).await;
    Ok(())
}
