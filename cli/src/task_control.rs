//! `orchctl restart` and `orchctl signal`.

use orch_api::{Kind, Signal};
use orch_client::Request;

use crate::session::Globals;
use crate::{CliError, Out, kinds, work};

/// Restart an allocation's tasks where they are
#[derive(clap::Args)]
#[command(after_help = "Examples:
  orchctl restart hello-main-x7k2p
  orchctl restart shop-web-b41qz --task proxy")]
pub(crate) struct Restart {
    #[command(flatten)]
    tasks: Tasks,
}

/// Send a signal to an allocation's tasks
#[derive(clap::Args)]
#[command(after_help = "Examples:
  orchctl signal hello-main-x7k2p HUP
  orchctl signal shop-web-b41qz SIGUSR1 --task proxy")]
pub(crate) struct SendSignal {
    #[command(flatten)]
    tasks: Tasks,
    /// Such as HUP or SIGUSR1
    #[arg(value_parser = parse_signal)]
    signal: String,
}

#[derive(clap::Args)]
struct Tasks {
    allocation: String,
    /// Only this task
    #[arg(long, short = 'c', value_parser = clap::builder::NonEmptyStringValueParser::new())]
    task: Option<String>,
}

impl Restart {
    pub(crate) async fn run(self, globals: &Globals, out: Out<'_>) -> Result<(), CliError> {
        self.tasks.send("restart", "", "restarting", globals, out).await
    }
}

impl SendSignal {
    pub(crate) async fn run(self, globals: &Globals, out: Out<'_>) -> Result<(), CliError> {
        self.tasks.send("signal", &self.signal, "signalled", globals, out).await
    }
}

impl Tasks {
    /// Sent once only, since a repeat would act again.
    async fn send(
        &self,
        action: &str,
        signal: &str,
        verb: &str,
        globals: &Globals,
        out: Out<'_>,
    ) -> Result<(), CliError> {
        let session = globals.connect()?;
        let allocation = work::named(&session, Kind::Allocation, &self.allocation)?;
        allocation.objects(&session.api).await?;
        let request = Request::post(format!("{}/{action}", Kind::Allocation.path(&allocation.key)));
        let request = request
            .query("task", self.task.as_deref().unwrap_or_default())
            .query("signal", signal);
        session.api.client.send(request).await?.bytes().await?;
        Ok(writeln!(
            out,
            "{} {verb}",
            kinds::reference(Kind::Allocation, &allocation.key.name)
        )?)
    }
}

fn parse_signal(typed: &str) -> Result<String, serde_json::Error> {
    let upper = typed.to_uppercase();
    let name = format!("SIG{}", upper.strip_prefix("SIG").unwrap_or(&upper));
    serde_json::from_value::<Signal>(name.as_str().into()).map(|_| name)
}
