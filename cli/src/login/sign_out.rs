//! `orchctl logout`.

use orch_api::wire::sign_on::Step;
use orch_client::Client;

use super::place::Place;
use super::saved::take_step;
use crate::context::KubeconfigFile;
use crate::session::Globals;
use crate::{CliError, Out, text};

/// Forget a context's login, and have its provider revoke it
#[derive(clap::Args)]
#[command(after_help = "Examples:
  orchctl logout
  orchctl logout --context production")]
pub(crate) struct Logout {}

impl Logout {
    pub(crate) async fn run(self, globals: &Globals, out: Out<'_>) -> Result<(), CliError> {
        globals.refuse_namespace("logout")?;
        let file = KubeconfigFile::open(globals.kubeconfig_path()?)?;
        let place = Place::in_kubeconfig(&file, globals.context.as_deref())?;
        let no_login =
            || CliError::usage("the context is not from `orchctl login`; `orchctl context remove` forgets it");
        let login = place.earlier_login(&file).ok_or_else(no_login)?;
        let _lock = login.lock().await?;
        let saved = login.read()?;
        login.remove()?;
        writeln!(out, "signed out")?;
        out.flush()?;

        let Some((provider, refresh_token)) = saved.and_then(|it| Some((it.provider, it.refresh_token?))) else {
            return Ok(());
        };
        let revoke = Step::Revoke {
            provider,
            refresh_token,
        };
        match take_step(&Client::new(place.config, "")?, &revoke).await {
            Ok(true) => {}
            Ok(false) => {
                text::note("The provider cannot revoke a refresh token, so a copy of the login would still work.")
            }
            Err(error) => text::note(format_args!(
                "The refresh token is deleted here, but was not revoked: {error}"
            )),
        }
        Ok(())
    }
}
