//! `orch root-key`.

use std::io::{Write, stdout};
use std::path::{Path, PathBuf};

use anyhow::Context;
use orch_api::Span;
use orch_apiserver::{NewKeys, Pruned};
use orch_client::{CurrentCredential, Kubeconfig, ServerUrl};

#[derive(clap::Subcommand)]
pub(crate) enum RootKeyCommand {
    /// Make the key of a new cluster, for servers that cannot write their own
    #[command(after_help = "Example:\n  orch root-key create root.key")]
    Create { file: PathBuf },
    /// Add keys, by default a wrapping key; the cluster moves to each once every server's file has it
    #[command(after_help = "Example:\n  orch root-key rotate /var/lib/orch/root.key --ca --token-key")]
    Rotate {
        file: PathBuf,
        /// The key that wraps the keys of secrets
        #[arg(long)]
        wrapping_key: bool,
        /// The key that signs tokens, sessions and snapshots
        #[arg(long)]
        token_key: bool,
        /// The certificate authority
        #[arg(long)]
        ca: bool,
        /// All three
        #[arg(long)]
        all: bool,
    },
    /// Retire and remove the keys that the cluster has left; snapshots from before then need the old file
    #[command(after_help = "Example:\n  orch root-key prune /var/lib/orch/root.key --kubeconfig admin.kubeconfig")]
    Prune {
        file: PathBuf,
        /// To ask the cluster which keys it uses, and to have it retire the rest
        #[arg(long, value_name = "FILE")]
        kubeconfig: PathBuf,
        /// Retire a token key or a CA that running controllers or nodes still use
        #[arg(long)]
        force: bool,
        /// How long they get to leave it
        #[arg(long, value_name = "DURATION", default_value = "30s")]
        timeout: Span,
    },
    /// Print a working kubeconfig for the administrator, whatever has been revoked
    #[command(
        after_help = "Example:\n  orch root-key kubeconfig root.key --server 10.0.0.1 --output-file admin.kubeconfig"
    )]
    Kubeconfig {
        file: PathBuf,
        /// A running server
        #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7443")]
        server: ServerUrl,
        /// Write to this file, which only you can read, and not to standard output
        #[arg(long, value_name = "FILE")]
        output_file: Option<PathBuf>,
    },
}

impl RootKeyCommand {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        let outcome = match self {
            Self::Create { file } => orch_apiserver::create_root_key(&file).map(|()| "made a root key".into())?,
            Self::Rotate {
                file,
                wrapping_key,
                token_key,
                ca,
                all,
            } => {
                let wanted = NewKeys {
                    wrapping_key: all || wrapping_key || !(token_key || ca),
                    token_key: all || token_key,
                    authority: all || ca,
                };
                format!("added {}", orch_apiserver::add_keys(&file, wanted)?.join(", "))
            }
            Self::Prune {
                file,
                kubeconfig,
                force,
                timeout,
            } => prune(&file, kubeconfig, force, timeout).await?,
            Self::Kubeconfig {
                file,
                server,
                output_file,
            } => return kubeconfig(&file, server, output_file).await,
        };
        Ok(writeln!(
            stdout(),
            "{outcome}; now copy the file to every server, and back it up"
        )?)
    }
}

async fn prune(file: &Path, path: PathBuf, force: bool, timeout: Span) -> anyhow::Result<String> {
    let kubeconfig = Kubeconfig::load(&path)?;
    let client = kubeconfig
        .client(kubeconfig.config()?)?
        .following(CurrentCredential::in_file(path, None))?;
    let Pruned {
        wrapping_keys,
        token_keys,
        authorities,
    } = orch_apiserver::prune_keys(file, &client, force, timeout.0).await?;
    let mut outcome = format!("removed {wrapping_keys} of the wrapping keys");
    if token_keys + authorities > 0 {
        outcome += &format!(", {token_keys} of the token keys and {authorities} of the CAs");
    }
    Ok(outcome)
}

async fn kubeconfig(file: &Path, server: ServerUrl, output_file: Option<PathBuf>) -> anyhow::Result<()> {
    let text = orch_apiserver::admin_kubeconfig(file, server).await;
    let text = text.context("this needs a running --server, and a current root key file of its cluster")?;
    match output_file {
        Some(path) => orch_files::write_private(&path, text.as_bytes())
            .with_context(|| format!("cannot write {}", path.display())),
        None => Ok(stdout().write_all(text.as_bytes())?),
    }
}
