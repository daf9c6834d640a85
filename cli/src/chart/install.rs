//! `orchctl chart install`, `upgrade` and `rollback`, which differ in how they come by the new revision.

use clap::ArgGroup;
use jiff::Timestamp;
use orch_chart_renderer::{Chart, Release, Status, Target, Values};

use super::deploy::{DeployOptions, Deployment};
use super::history::History;
use super::source::Source;
use super::uninstall;
use crate::session::Session;
use crate::{CliError, Out, text};

const ROLLBACK: &str = "Rollback to ";

/// Install a chart as a new release
///
/// If any object is bad, none is applied. An install that failed or was interrupted can be run again.
#[derive(clap::Args)]
#[command(group = ArgGroup::new("waiting").multiple(true))]
pub(super) struct Install {
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    options: DeployOptions,
    /// Wait, and undo the change if it fails
    #[arg(long, visible_alias = "rollback-on-failure", group = "waiting")]
    atomic: bool,
    /// Create the release's namespace if there is none
    #[arg(long)]
    create_namespace: bool,
}

/// Change a release's chart or values, and remove what the chart no longer has
///
/// Without -f, --set or --set-string, the values given last time stay. With any, they are all replaced.
#[derive(clap::Args)]
pub(super) struct Upgrade {
    #[command(flatten)]
    change: Install,
    /// Install the release if there is none
    #[arg(short, long)]
    install: bool,
    /// Keep the values of the last time, its chart's defaults too, beneath those given now
    #[arg(long)]
    reuse_values: bool,
    /// Drop the values given last time
    #[arg(long, conflicts_with = "reuse_values")]
    reset_values: bool,
}

/// Go back to an earlier revision, as a new one
#[derive(clap::Args)]
#[command(group = ArgGroup::new("waiting").multiple(true))]
pub(super) struct Rollback {
    /// The release's name
    #[arg(value_parser = Target::parse_name)]
    name: String,
    /// [default: the last one that was deployed before the latest]
    revision: Option<u32>,
    #[command(flatten)]
    options: DeployOptions,
}

impl Install {
    pub(super) async fn run(self, session: &Session, out: Out<'_>) -> Result<(), CliError> {
        let (chart, values) = self.source.read()?;
        let history = History::read(session, &self.source.name).await?;
        if is_installed(&history) {
            return Err(CliError::usage(format!(
                "the release {:?} exists; use `orchctl chart upgrade`",
                history.name
            )));
        }
        self.deploy(history, &chart, &values, true, out).await
    }

    async fn deploy(
        &self,
        mut history: History<'_>,
        chart: &Chart,
        values: &Values,
        is_install: bool,
        out: Out<'_>,
    ) -> Result<(), CliError> {
        let target = Target {
            revision: history.next_number(),
            is_install,
            ..self.source.target(&history.namespace)
        };
        let release = Release::new(chart, values, &target, chart.render(values, &target)?, Timestamp::now());
        let options = self.options.waiting(self.atomic);
        options.check_timeout(&release)?;
        let deployment = Deployment::check(&history, release, options, self.create_namespace).await?;
        let cause = match deployment.run(&mut history, out).await? {
            Err(cause) if self.atomic => cause,
            outcome => return outcome,
        };
        let undone = match history.deployed().map(|release| release.revision) {
            _ if is_install => {
                text::note("the install failed; uninstalling");
                uninstall::remove(&mut history, options.hook_options, true, out)
                    .await
                    .map(|()| "the release was uninstalled".into())
            }
            Some(number) => {
                text::note(format_args!("the upgrade failed; rolling back to revision {number}"));
                roll_back(&mut history, number, options, out)
                    .await
                    .map(|()| format!("the release was rolled back to revision {number}"))
            }
            None => Ok("no revision was ever deployed, so there is none to go back to".into()),
        };
        let undo_outcome = undone.map_or_else(|error| CliError::about("undoing it failed too", error), CliError::Unmet);
        Err(CliError::Several(vec![cause, undo_outcome]))
    }
}

/// Not if all that is left of it are attempts to install it, or the record of its end.
fn is_installed(history: &History) -> bool {
    let settled = history
        .releases()
        .map(|release| release.info.status)
        .rfind(|status| !status.is_pending() && *status != Status::Failed);
    settled.is_some_and(|status| !matches!(status, Status::Uninstalling | Status::Uninstalled))
}

impl Upgrade {
    pub(super) async fn run(self, session: &Session, out: Out<'_>) -> Result<(), CliError> {
        let (mut chart, mut values) = self.change.source.read()?;
        let history = History::read(session, &self.change.source.name).await?;
        if self.change.create_namespace && !self.install {
            return Err(CliError::usage("--create-namespace does nothing without --install"));
        }
        let is_install = self.install && !is_installed(&history);
        if !is_install {
            let base = history.deployed().map_or_else(|| history.latest(), Ok)?;
            if self.reuse_values {
                chart.set_defaults(base.all_values());
            }
            if self.reuse_values || (values.is_empty() && !self.reset_values) {
                let given = std::mem::replace(&mut values, base.given_values());
                values.merge(given);
            }
        }
        self.change.deploy(history, &chart, &values, is_install, out).await
    }
}

impl Rollback {
    pub(super) async fn run(self, session: &Session, out: Out<'_>) -> Result<(), CliError> {
        let mut history = History::read(session, &self.name).await?;
        let latest = &history.latest()?.info;
        let unfinished = if latest.status == Status::PendingRollback {
            latest.description.strip_prefix(ROLLBACK)
        } else {
            None
        };
        let was_deployed = |release: &&Release| matches!(release.info.status, Status::Deployed | Status::Superseded);
        let previous = history
            .releases()
            .rev()
            .skip(1)
            .find(was_deployed)
            .map(|release| release.revision);
        let number = self
            .revision
            .or(unfinished.and_then(|number| number.parse().ok()))
            .or(previous);
        let number = number.ok_or_else(|| {
            CliError::usage("no earlier revision was deployed; name one from `orchctl chart history`")
        })?;
        if let Some(release) = history.releases().find(|release| release.revision == number) {
            self.options.check_timeout(release)?;
        }
        roll_back(&mut history, number, self.options, out).await
    }
}

async fn roll_back(
    history: &mut History<'_>,
    number: u32,
    options: DeployOptions,
    out: Out<'_>,
) -> Result<(), CliError> {
    let found = history.releases().find(|release| release.revision == number).cloned();
    let mut release = found.ok_or_else(|| CliError::NotFound {
        what: format!("revision {number}"),
        list_command: format!("orchctl chart history {} -n {}", history.name, history.namespace),
    })?;
    release.mark_applied_server_side();
    release.info.status = Status::PendingRollback;
    release.info.description = format!("{ROLLBACK}{number}");
    Deployment::check(history, release, options, false)
        .await?
        .run(history, out)
        .await?
}
