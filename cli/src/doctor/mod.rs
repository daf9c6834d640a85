//! `orchctl doctor`.

mod checks;
mod network;
mod observe;
mod report;
mod routes;
mod sign_on;
mod vault;

use self::report::{Level, Report};
use crate::session::Globals;
use crate::{CliError, Out};

/// Check the cluster, and say what to do about each problem
///
/// It changes nothing. It exits with 1 if it finds a problem, and not for a warning.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  orchctl doctor
  orchctl doctor --context production")]
pub(crate) struct Doctor {}

impl Doctor {
    pub(crate) async fn run(self, globals: &Globals, out: Out<'_>) -> Result<(), CliError> {
        globals.refuse_namespace("doctor")?;
        let report = examine(globals).await;
        write!(out, "{report}")?;
        match report
            .0
            .iter()
            .filter(|finding| finding.level == Level::Problem)
            .count()
        {
            0 => Ok(()),
            1 => Err(CliError::Unmet("found 1 problem".into())),
            count => Err(CliError::Unmet(format!("found {count} problems"))),
        }
    }
}

pub(crate) async fn examine(globals: &Globals) -> Report {
    let mut report = Report::default();
    if let Some(observed) = observe::cluster(globals, &mut report).await {
        checks::judge(&observed, &mut report);
        if let Ok(session) = globals.connect() {
            network::check(&session.api.client, &observed, &mut report).await;
            routes::check(&session.api, &observed, &mut report).await;
            sign_on::check(&session.api.client, &observed, &mut report).await;
            vault::check(&session.api.client, &observed, &mut report).await;
        }
    }
    for check in [
        "connection",
        "credentials",
        "store",
        "servers",
        "versions",
        "leaders",
        "clocks",
        "nodes",
        "network",
    ] {
        if !report.has(check) {
            report.add(Level::Skipped, check, "not checked", "");
        }
    }
    report
}
