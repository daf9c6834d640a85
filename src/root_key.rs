//! `orch root-key`.

use std::io::Write;
use std::path::PathBuf;

use anyhow::Context;
use orch_api::Keyring;
use orch_client::{Client, Kubeconfig};

#[derive(clap::Subcommand)]
pub(crate) enum RootKeyCommand {
    /// Make the key of a new cluster, for servers that cannot write their own
    #[command(after_help = "Example:\n  orch root-key create root.key")]
    Create { file: PathBuf },
    /// Add a wrapping key; the cluster moves to it once every server's file has it
    #[command(after_help = "Example:\n  orch root-key rotate /var/lib/orch/root.key")]
    Rotate { file: PathBuf },
    /// Remove the wrapping keys that the cluster has left; snapshots from before then need the old file
    #[command(after_help = "Example:\n  orch root-key prune /var/lib/orch/root.key --kubeconfig admin.kubeconfig")]
    Prune {
        file: PathBuf,
        /// To ask the cluster which key it uses
        #[arg(long, value_name = "FILE")]
        kubeconfig: PathBuf,
    },
}

impl RootKeyCommand {
    pub(crate) async fn run(self) -> anyhow::Result<()> {
        let outcome = match self {
            Self::Create { file } => orch_apiserver::create_root_key(&file).map(|()| "made a root key".into())?,
            Self::Rotate { file } => format!("added the wrapping key {}", orch_apiserver::add_wrapping_key(&file)?),
            Self::Prune { file, kubeconfig } => {
                let kubeconfig = Kubeconfig::load(&kubeconfig)?;
                let client = Client::new(kubeconfig.config()?, kubeconfig.token()?)?;
                let keyring: Keyring = client.get(&Keyring::key()).await.context("cannot read the keyring")?;
                let count = orch_apiserver::prune_wrapping_keys(&file, &keyring.status.wrapping_key)?;
                format!("removed {count} of the wrapping keys")
            }
        };
        Ok(writeln!(
            std::io::stdout(),
            "{outcome}; now copy the file to every server, and back it up"
        )?)
    }
}
