//! `orchctl ui`.

use std::process::{Command, Stdio};

use orch_api::wire::sign_in::{LINKS_PATH, SignInLink};
use orch_client::{Client, Request, ServerUrl};

use crate::api::Api;
use crate::session::Globals;
use crate::{CliError, Out, text};

/// Open the web console, signed in with your rights
///
/// The link works once, within five minutes. It is opened with $BROWSER, or else xdg-open.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  orchctl ui
  orchctl ui --print   # to open it on another machine")]
pub(crate) struct Ui {
    /// Only print the link
    #[arg(long)]
    print: bool,
}

impl Ui {
    pub(crate) async fn run(self, globals: &Globals, out: Out<'_>) -> Result<(), CliError> {
        let url = ask(&globals.connect()?.api).await?;
        writeln!(out, "{}", text::printable(&url))?;
        out.flush()?;
        if !self.print {
            open_in_browser(&url);
        }
        Ok(())
    }
}

pub(crate) fn open_in_browser(url: &str) {
    let program = std::env::var_os("BROWSER")
        .filter(|name| !name.is_empty())
        .unwrap_or("xdg-open".into());
    // The browser may run for hours, and is not waited for.
    let opened = Command::new(&program)
        .arg(url)
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn();
    text::note(match opened {
        Ok(_) => "If no browser opens, open this link yourself.".into(),
        Err(error) => format!("Cannot run {}: {error}. Open this link yourself.", program.display()),
    });
}

async fn ask(api: &Api) -> Result<String, CliError> {
    let link: SignInLink = api.json(|| Request::post(LINKS_PATH)).await?;
    Ok(url_of(link, &api.client.server().await?))
}

/// Behind a TCP proxy on its own host, a server takes every caller for a local one.
fn url_of(mut link: SignInLink, server: &ServerUrl) -> String {
    link.plain_http &= server.is_loopback();
    link.url(&server.to_string())
}

/// A URL that signs a browser in to the console once, with the client's rights.
pub async fn sign_in_link(client: &Client) -> Result<String, CliError> {
    ask(&Api::new(client.clone())).await
}

#[cfg(test)]
mod tests {
    use orch_api::Time;

    use super::*;

    #[test]
    fn a_link_never_leaves_this_machine_without_tls() {
        let url = |server: &str| {
            let link = SignInLink {
                path: "/ui".into(),
                expires_at: Time::now(),
                plain_http: true,
            };
            url_of(link, &server.parse::<ServerUrl>().unwrap())
        };
        assert_eq!(url("https://127.0.0.1:7443"), "http://127.0.0.1:7443/ui");
        assert_eq!(url("https://orch.test:7443"), "https://orch.test:7443/ui");
    }
}
