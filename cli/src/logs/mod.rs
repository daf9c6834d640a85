//! `orchctl logs`.

mod follow;
mod lines;
mod source;

use orch_api::{Allocation, Job, JobVersion, Kind, ObjectKey, Span};

use self::source::Source;
use crate::api::{Api, typed};
use crate::selection::Selection;
use crate::session::{Globals, Session};
use crate::work::{self, Work};
use crate::{CliError, Out};

/// Print the output of a job's or an allocation's tasks
///
/// For a job, this reads the latest allocation of each instance. For a periodic job, it reads the last launch. With
/// several allocations or tasks, each line starts with [ALLOCATION/TASK].
#[derive(clap::Args, Clone, Default)]
#[command(after_help = "Examples:
  orchctl logs hello
  orchctl logs hello -f --tail 10
  orchctl logs job/shop --task web --since 5m --timestamps
  orchctl logs hello --previous")]
pub(crate) struct Logs {
    /// A name, job/NAME or allocation/NAME
    #[arg(value_name = "JOB|ALLOCATION")]
    target: String,
    /// Go on printing new output, also from a job's new allocations
    #[arg(short, long)]
    follow: bool,
    /// Only this task
    #[arg(long, short = 'c', alias = "container")]
    task: Option<String>,
    /// Only the last lines of each task; -1 means all
    #[arg(long, value_name = "LINES", allow_negative_numbers = true, value_parser = clap::value_parser!(i64).range(-1..))]
    tail: Option<i64>,
    /// Only what is newer than this, such as 90s or 2h
    #[arg(long, value_name = "DURATION")]
    since: Option<Span>,
    /// Start each line with its time
    #[arg(long)]
    timestamps: bool,
    /// The output from before the task's last restart
    #[arg(short, long, conflicts_with = "follow")]
    previous: bool,
}

/// What the user named.
struct Subject {
    job: Option<ObjectKey>,
    allocations: Selection,
    /// Its instances differ by node, and all have the same index.
    is_per_node: bool,
    /// The name of a task for each log that there will be, as far as the spec is known.
    expected: Vec<(String, u32)>,
}

impl Subject {
    fn of(job: &Job) -> Self {
        let key = job.metadata.key();
        let groups = &job.spec.groups;
        let tasks = groups
            .iter()
            .flat_map(|group| group.tasks.iter().map(|task| (task.name.to_string(), group.count)));
        let allocations = work::allocations_of(&key);
        let is_per_node = job.spec.r#type.is_per_node();
        Self {
            allocations,
            is_per_node,
            job: Some(key),
            expected: tasks.collect(),
        }
    }
}

/// Prints all that a job's tasks have written, each line with its source.
pub(crate) async fn print_job(api: &Api, key: &ObjectKey, out: Out<'_>) -> Result<(), CliError> {
    let job = api
        .find(Kind::Job, key)
        .await?
        .ok_or_else(|| Selection::new(Kind::Job, key.clone()).not_found())?;
    Logs::default().once(api, &Subject::of(&typed(&job)?), true, out).await
}

impl Logs {
    pub(crate) async fn run(self, globals: &Globals, out: Out<'_>) -> Result<(), CliError> {
        let session = globals.connect()?;
        let subject = self.subject(&session).await?;
        let mut names: Vec<_> = subject.expected.iter().map(|(name, _)| name.as_str()).collect();
        if let Some(task) = self
            .task
            .as_deref()
            .filter(|task| !names.is_empty() && !names.contains(task))
        {
            names.sort_unstable();
            names.dedup();
            return Err(CliError::Usage(format!(
                "{} has no task {task:?}; it has {}",
                self.target,
                names.join(", ")
            )));
        }
        let chosen = subject.expected.iter().filter(|(name, _)| self.wants(name));
        let has_several = chosen.map(|(_, count)| u64::from(*count)).sum::<u64>() > 1;
        if self.follow {
            follow::all(&session.api, &self, &subject, has_several, out).await
        } else {
            self.once(&session.api, &subject, has_several, out).await
        }
    }

    fn wants(&self, task: &str) -> bool {
        self.task.as_deref().is_none_or(|wanted| wanted == task)
    }

    async fn subject(&self, session: &Session) -> Result<Subject, CliError> {
        match Work::find(session, &self.target).await? {
            Work::Job(job) => Ok(Subject::of(&last_launch(&session.api, &job).await?.unwrap_or(*job))),
            Work::Allocation(allocation) => {
                let mut names: Vec<_> = allocation
                    .status
                    .tasks
                    .iter()
                    .map(|task| task.name.to_string())
                    .collect();
                if names.is_empty()
                    && let Some(version) = session.api.find(Kind::JobVersion, &allocation.version_key()).await?
                    && let Some(group) = typed::<JobVersion>(&version)?
                        .spec
                        .template
                        .group(&allocation.spec.group)
                {
                    names.extend(group.tasks.iter().map(|task| task.name.to_string()));
                }
                let allocations = Selection::new(Kind::Allocation, allocation.metadata.key());
                let expected = names.into_iter().map(|name| (name, 1)).collect();
                Ok(Subject {
                    job: None,
                    allocations,
                    is_per_node: false,
                    expected,
                })
            }
        }
    }

    async fn once(&self, api: &Api, subject: &Subject, has_several: bool, out: Out<'_>) -> Result<(), CliError> {
        let allocations = subject.allocations.objects(api).await?;
        let allocations: Vec<Allocation> = allocations.iter().map(typed).collect::<Result<_, _>>()?;
        let sources = source::current(&allocations, subject.is_per_node, self);
        if sources.is_empty() {
            let (kind, key) = subject
                .job
                .as_ref()
                .map_or(("allocation", &subject.allocations.key), |job| ("job", job));
            let what = if self.previous { "restarted" } else { "started" };
            let advice = format!("see `orchctl describe {kind} {}`", key.name);
            return Err(CliError::NoLogs(format!(
                "no task of {kind} {:?} has {what} yet; {advice}",
                key.name
            )));
        }
        let mut failures = Vec::new();
        for source in &sources {
            match source.copy(api, self, has_several || sources.len() > 1, out).await {
                Err(error @ CliError::Output(_)) => return Err(error),
                outcome => failures.extend(outcome.err().map(|error| CliError::about(source, error))),
            }
        }
        CliError::check(failures)
    }
}

/// None for a job that is not periodic.
async fn last_launch(
    api: &Api,
    Job {
        metadata, spec, status, ..
    }: &Job,
) -> Result<Option<Job>, CliError> {
    if spec.periodic.is_none() {
        return Ok(None);
    }
    let missing = |what| CliError::NoLogs(format!("job {:?} {what}; see `orchctl why {0}`", metadata.name));
    let name = status
        .launches
        .as_ref()
        .map(|launches| &launches.last)
        .filter(|last| !last.is_empty());
    let key = ObjectKey::new(
        &metadata.namespace,
        name.ok_or_else(|| missing("has not launched yet"))?,
    );
    let launch = api
        .find(Kind::Job, &key)
        .await?
        .ok_or_else(|| missing("no longer has its last launch"))?;
    crate::text::note(format_args!("Showing the last launch, {}.", key.name));
    Ok(Some(typed(&launch)?))
}

impl Source {
    async fn copy(&self, api: &Api, options: &Logs, is_labelled: bool, out: Out<'_>) -> Result<(), CliError> {
        let mut response = api
            .client
            .send(self.request(options).query("timestamps", options.timestamps))
            .await?;
        let mut lines = lines::Splitter::default();
        while let Some(chunk) = source::next_chunk(&mut response).await? {
            if is_labelled {
                for line in &lines.push(&chunk) {
                    self.write_labelled(out, line)?;
                }
            } else {
                out.write_all(&chunk)?;
            }
        }
        if let Some(line) = lines.finish() {
            self.write_labelled(out, &line)?;
        }
        Ok(())
    }
}
