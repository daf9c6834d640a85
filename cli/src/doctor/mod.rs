//! `orchctl doctor`.

mod checks;
mod network;
mod observe;
mod routes;
mod sign_on;
mod vault;

use std::fmt;

use crate::session::Globals;
use crate::text::printable;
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
        let report = Report::of(globals).await;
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

#[derive(Clone, Copy, Debug, PartialEq)]
enum Level {
    Ok,
    Skipped,
    Warning,
    Problem,
}

struct Finding {
    level: Level,
    check: &'static str,
    text: String,
    advice: &'static str,
}

#[derive(Default)]
pub(crate) struct Report(Vec<Finding>);

impl Report {
    pub(crate) async fn of(globals: &Globals) -> Self {
        let mut report = Self::default();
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

    fn has(&self, check: &str) -> bool {
        self.0.iter().any(|finding| finding.check == check)
    }

    fn add(&mut self, level: Level, check: &'static str, text: impl ToString, advice: &'static str) {
        self.0.push(Finding {
            level,
            check,
            text: text.to_string(),
            advice,
        });
    }

    /// Unless something has been found wrong with it.
    fn pass(&mut self, check: &'static str, text: impl ToString) {
        if !self.has(check) {
            self.add(Level::Ok, check, text, "");
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        for Finding {
            level,
            check,
            text,
            advice,
        } in &self.0
        {
            writeln!(
                formatter,
                "{:9}{check:13}{}",
                format!("{level:?}").to_lowercase(),
                printable(text)
            )?;
            if !advice.is_empty() {
                writeln!(formatter, "{:22}{advice}", "")?;
            }
        }
        Ok(())
    }
}
