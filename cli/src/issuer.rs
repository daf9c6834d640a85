//! `orchctl cluster issuer`.

use orch_api::wire::JWKS_PATH;
use orch_api::{Cluster, Kind};
use orch_client::Request;
use serde_json::json;

use crate::api::Api;
use crate::{CliError, Out};

/// Show or set the address under which the cluster issues workload identities
#[derive(clap::Args)]
#[command(after_help = "Examples:
  orchctl cluster issuer
  orchctl cluster issuer https://id.example/prod")]
pub(crate) struct IssuerCommand {
    /// An https URL, below which verifiers find /.well-known/openid-configuration
    #[arg(value_parser = parse_address)]
    url: Option<String>,
    /// Go back to the default, which only names the cluster
    #[arg(long, conflicts_with = "url")]
    unset: bool,
}

fn parse_address(text: &str) -> Result<String, &'static str> {
    let address = text.trim().trim_end_matches('/');
    if address.is_empty() || address.contains("/.well-known") {
        return Err("give an https URL, up to where /.well-known would begin");
    }
    Ok(address.into())
}

impl IssuerCommand {
    pub(crate) async fn run(self, api: &Api, out: Out<'_>) -> Result<(), CliError> {
        let path = Kind::Cluster.path(&Cluster::key());
        let request = || {
            if self.url.is_none() && !self.unset {
                return Request::get(&path);
            }
            Request::new(http::Method::PATCH, &path).merge_patch(&json!({"spec": {"issuer": self.url}}))
        };
        let cluster: Cluster = api.json(request).await?;
        let issuer = cluster.issuer();
        if cluster.spec.issuer.is_empty() {
            writeln!(out, "Issuer:  {issuer} (the default, which is no address)")?;
            writeln!(out, "Keys:    {}{JWKS_PATH}", api.client.server().await?)?;
        } else {
            writeln!(out, "Issuer:  {issuer}")?;
            writeln!(out, "Keys:    {issuer}{JWKS_PATH}")?;
        }
        Ok(())
    }
}
