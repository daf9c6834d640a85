//! `orchctl chart`: releases of charts, kept so that helm can take them over at any time.

mod deploy;
mod handover;
mod history;
mod hooks;
mod install;
mod objects;
mod show;
mod source;
mod uninstall;

use crate::session::Globals;
use crate::{CliError, Out};

/// Install and upgrade charts in Helm's format
#[derive(clap::Args)]
#[command(after_help = "Examples:
  orchctl chart template shop charts/example --set count=3
  orchctl chart install shop charts/example -f production.yaml --wait
  orchctl chart upgrade shop charts/example --install --atomic
  orchctl chart history shop
  orchctl chart rollback shop 1
  orchctl chart list -A
  orchctl chart uninstall shop")]
pub(crate) struct ChartCommand {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    Template(show::Template),
    Install(install::Install),
    Upgrade(install::Upgrade),
    Rollback(install::Rollback),
    History(show::Revisions),
    List(show::List),
    Uninstall(uninstall::Uninstall),
}

impl ChartCommand {
    pub(crate) async fn run(self, globals: &Globals, out: Out<'_>) -> Result<(), CliError> {
        match self.action {
            Action::Template(command) => command.run(globals, out),
            Action::Install(command) => command.run(&globals.connect()?, out).await,
            Action::Upgrade(command) => command.run(&globals.connect()?, out).await,
            Action::Rollback(command) => command.run(&globals.connect()?, out).await,
            Action::History(command) => command.run(&globals.connect()?, out).await,
            Action::List(command) => command.run(&globals.connect()?, out).await,
            Action::Uninstall(command) => command.run(&globals.connect()?, out).await,
        }
    }
}
