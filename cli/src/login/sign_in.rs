//! `orchctl login`.

use std::path::PathBuf;
use std::time::Duration;

use orch_api::wire::sign_on::{Attempt, Invitation, Offer, SIGN_ON_PATH, Step};
use orch_api::{IdentityProvider, Reason};
use orch_client::{Client, ClientError, Kubeconfig, Request, ServerUrl};

use super::callback::{Callback, pasted};
use super::place::{Place, without_user};
use super::saved::{LoginFile, Saved, take_step};
use crate::api::Api;
use crate::context::KubeconfigFile;
use crate::session::Globals;
use crate::{CliError, Out, text, ui};

const PATIENCE: Duration = Duration::from_secs(10 * 60);

/// Sign in through the cluster's identity provider
///
/// It opens the provider's page with $BROWSER, or else xdg-open, and keeps the login in the kubeconfig, where kubectl,
/// helm and k9s can use it too. A context that has another credential is left as it is, and a new one is added.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  orchctl login orch.example.com:7443 --ca-file ca.pem
  orchctl login --kubeconfig team.kubeconfig --provider corp
  orchctl login --no-browser   # over SSH
  orchctl login --print-kubeconfig > team.kubeconfig")]
pub(crate) struct Login {
    /// The address of a server [default: the kubeconfig's]
    #[arg(requires = "ca_file")]
    server: Option<ServerUrl>,
    /// The CA of that server's cluster, as PEM
    #[arg(long, value_name = "FILE", requires = "server")]
    ca_file: Option<PathBuf>,
    /// The IdentityProvider to use [default: the only one, or the last used]
    #[arg(long, value_name = "NAME")]
    provider: Option<String>,
    /// The port of 127.0.0.1 that the browser comes back to [default: a free one]
    #[arg(long)]
    port: Option<u16>,
    /// Only print the link, and take the address at which it ends from standard input too
    #[arg(long)]
    no_browser: bool,
    /// Do not sign in; print a kubeconfig without credentials, for others to sign in with
    #[arg(long, conflicts_with_all = ["server", "provider", "port", "no_browser"])]
    print_kubeconfig: bool,
}

impl Login {
    pub(crate) async fn run(self, globals: &Globals, out: Out<'_>) -> Result<(), CliError> {
        let file = KubeconfigFile::open(globals.kubeconfig_path()?)?;
        let context = globals.context.as_deref();
        let place = match self.server.as_ref().zip(self.ca_file.as_ref()) {
            Some((server, ca_file)) => Place::at(server, ca_file, context)?,
            None => Place::in_kubeconfig(&file, context)?,
        };
        if self.print_kubeconfig {
            let kubeconfig = Kubeconfig::load(&file.path)?.with_context(context.unwrap_or(file.current()));
            let document = without_user(&kubeconfig.cluster()?, globals.namespace.as_deref());
            return Ok(write!(out, "{}", orch_yaml::to_yaml(&document))?);
        }
        let api = Api::new(Client::new(place.config.clone(), "")?);
        let earlier = place.earlier_login(&file).and_then(|login| login.read().ok()?);
        let provider = self.choose(offered(&api).await?, earlier.map(|saved| saved.provider))?;
        let name = place.name_for(&file, &provider)?;

        let callback = Callback::listen(self.port.unwrap_or(0)).await?;
        let port = callback.port;
        let begin = Step::Begin { provider, port };
        let Invitation { url, attempt } = api.json(|| Request::post(SIGN_ON_PATH).json(&begin)).await?;
        self.invite(&url, out)?;
        let answer = tokio::select! {
            answer = callback.answer(&attempt.state) => answer,
            answer = pasted(&attempt.state), if self.no_browser => answer,
            () = tokio::time::sleep(PATIENCE) => return Err(CliError::Unmet("nobody signed in within 10 minutes".into())),
        };
        let outcome = finish(globals, &place, &name, attempt, answer.query.clone()).await;
        answer.tell_browser(&outcome).await;
        writeln!(out, "signed in as {}", text::printable(&outcome?))?;
        out.flush()?;
        if globals.token.is_some() {
            text::note("warning: a token in --token or $ORCH_TOKEN is used in place of this login");
        }
        text::note(format_args!(
            "The context {name:?} is now the current one. For kubectl, helm and k9s, set KUBECONFIG={}",
            std::path::absolute(&file.path).unwrap_or(file.path).display()
        ));
        Ok(())
    }

    fn choose(&self, offered: Vec<String>, earlier: Option<String>) -> Result<String, CliError> {
        let only = offered.first().filter(|_| offered.len() == 1);
        let wanted = self.provider.as_ref().or(only).or(earlier.as_ref());
        match wanted.filter(|wanted| offered.contains(wanted)) {
            Some(provider) => Ok(provider.clone()),
            None if offered.is_empty() => Err(CliError::Unmet(
                "the cluster has no IdentityProvider to sign in through; ask an administrator for a token".into(),
            )),
            None => Err(CliError::Usage(format!(
                "give --provider with one of: {}",
                offered.join(", ")
            ))),
        }
    }

    fn invite(&self, url: &str, out: Out) -> Result<(), CliError> {
        // xdg-open would run whatever handles another scheme.
        if !IdentityProvider::is_private_url(url.split('?').next().unwrap_or_default()) {
            return Err(ClientError::Malformed("the link to sign in with is not an https URL".into()).into());
        }
        writeln!(out, "{}", text::printable(url))?;
        out.flush()?;
        if self.no_browser {
            text::note("Open this link. On another machine it ends at an address that does not load: paste that here.");
        } else {
            ui::open_in_browser(url);
        }
        Ok(())
    }
}

async fn offered(api: &Api) -> Result<Vec<String>, CliError> {
    match api.json::<Offer>(|| Request::get(SIGN_ON_PATH)).await {
        Ok(offer) => Ok(offer.providers),
        Err(error) if error.reason() == Some(Reason::Unauthorized) => Err(CliError::Unmet(
            "the server is older than 0.2.0, and has no sign-on; ask an administrator for a token".into(),
        )),
        Err(error) => Err(error.into()),
    }
}

/// Returns the user's name.
async fn finish(
    globals: &Globals,
    place: &Place,
    name: &str,
    attempt: Attempt,
    answer: String,
) -> Result<String, CliError> {
    let provider = attempt.provider.clone();
    // A server soon closes a connection that shows no credential.
    let client = Client::new(place.config.clone(), "")?;
    let tokens = take_step(&client, &Step::Finish { attempt, answer }).await;
    let tokens = tokens.map_err(|error| CliError::Unmet(error.to_string()))?;

    // It may have changed while the browser was open.
    let mut file = KubeconfigFile::open(globals.kubeconfig_path()?)?;
    let login = LoginFile::beside(&file.path, name);
    let _lock = login.lock().await?;
    place.settle(&mut file, name, &login, globals.namespace.as_deref())?;
    file.save()?;
    let config = Kubeconfig::load(&file.path)?.config()?;
    let memory_file = config
        .memory_file
        .as_ref()
        .and_then(|path| std::path::absolute(path).ok());
    let saved = Saved::new(&provider, tokens, memory_file);
    login.write(&saved)?;
    Ok(Api::new(Client::new(config, &saved.id_token)?).user().await?)
}
