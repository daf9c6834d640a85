//! Which cluster and namespace a command is about.

use std::path::PathBuf;

use orch_api::Namespace;
use orch_client::{Client, Kubeconfig};

use crate::CliError;
use crate::api::Api;

#[derive(clap::Args)]
#[command(next_help_heading = "Cluster")]
pub(crate) struct Globals {
    /// The cluster's address and credentials [default: $ORCH_KUBECONFIG, then ~/.config/orch/kubeconfig]
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The context of the kubeconfig to use [default: its current one]
    #[arg(long, global = true, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub(crate) context: Option<String>,
    /// A bearer token to use in place of the context's credential, such as a CI system's
    #[arg(long, global = true, env = "ORCH_TOKEN", hide_env_values = true)]
    pub(crate) token: Option<String>,
    /// The namespace [default: the kubeconfig's, then "default"]
    #[arg(short, long, global = true, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub(crate) namespace: Option<String>,
}

pub(crate) struct Session {
    pub(crate) api: Api,
    pub(crate) namespace: String,
    /// The namespace came from `-n`, so anything that disagrees with it is a mistake.
    pub(crate) namespace_is_explicit: bool,
}

impl Globals {
    /// The file need not exist.
    pub(crate) fn kubeconfig_path(&self) -> Result<PathBuf, CliError> {
        self.chosen_path()
            .or_else(default_kubeconfig_path)
            .ok_or(CliError::NoKubeconfig(None))
    }

    pub(crate) fn refuse_namespace(&self, command: &str) -> Result<(), CliError> {
        match self.namespace {
            Some(_) => Err(CliError::usage(format!(
                "`{command}` covers every namespace, so -n does not apply"
            ))),
            None => Ok(()),
        }
    }

    fn chosen_path(&self) -> Option<PathBuf> {
        self.kubeconfig.clone().or_else(|| path_variable("ORCH_KUBECONFIG"))
    }

    pub(crate) fn connect(&self) -> Result<Session, CliError> {
        let path = self.kubeconfig_path()?;
        if self.chosen_path().is_none() && !path.try_exists().unwrap_or(true) {
            return Err(CliError::NoKubeconfig(Some(path)));
        }
        let mut kubeconfig = Kubeconfig::load(&path)?;
        if let Some(context) = &self.context {
            kubeconfig = kubeconfig.with_context(context);
        }
        let of_context = kubeconfig.namespace().filter(|namespace| !namespace.is_empty());
        let client = match self.token.as_deref().map(str::trim) {
            // A pipeline that failed to get its token must not go on as someone else.
            Some("") => return Err(CliError::usage("the token in --token or $ORCH_TOKEN is empty")),
            Some(token) => Client::new(kubeconfig.config()?, token)?,
            None => kubeconfig.client(kubeconfig.config()?)?,
        };
        Ok(Session {
            api: Api::new(client),
            namespace: self
                .namespace
                .as_deref()
                .or(of_context)
                .unwrap_or(Namespace::DEFAULT)
                .into(),
            namespace_is_explicit: self.namespace.is_some(),
        })
    }
}

/// The user's own kubeconfig: `orch/kubeconfig` under `$XDG_CONFIG_HOME` or `~/.config`.
pub fn default_kubeconfig_path() -> Option<PathBuf> {
    let chosen = path_variable("XDG_CONFIG_HOME").filter(|folder| folder.is_absolute());
    Some(
        chosen
            .or_else(|| Some(std::env::home_dir()?.join(".config")))?
            .join("orch/kubeconfig"),
    )
}

fn path_variable(name: &str) -> Option<PathBuf> {
    std::env::var_os(name)
        .filter(|value| !value.is_empty())
        .map(PathBuf::from)
}
