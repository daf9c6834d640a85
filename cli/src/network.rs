//! `orchctl cluster network`.

use orch_api::{Cidr, Cluster, Kind, ServiceNetwork};
use orch_client::Request;
use serde_json::json;

use crate::api::Api;
use crate::{CliError, Out};

/// Show or change the settings of the service network
#[derive(clap::Args)]
#[command(after_help = "Examples:
  orchctl cluster network
  orchctl cluster network --range 172.28.0.0/14   # before any allocation has an address
  orchctl cluster network --rotate-keys")]
pub(crate) struct NetworkCommand {
    /// Where allocations and services get their addresses
    #[arg(long, value_name = "CIDR")]
    range: Option<Cidr>,
    /// Whether traffic between nodes goes through WireGuard
    #[arg(long, value_name = "on|off", value_parser = clap::builder::BoolishValueParser::new(), hide_possible_values = true)]
    encryption: Option<bool>,
    /// Have every node take a new key now
    #[arg(long)]
    rotate_keys: bool,
}

impl NetworkCommand {
    pub(crate) async fn run(self, api: &Api, out: Out<'_>) -> Result<(), CliError> {
        let path = Kind::Cluster.path(&Cluster::key());
        let mut cluster: Cluster = api.json(|| Request::get(&path)).await?;
        let mut changes = json!({});
        if let Some(range) = self.range {
            changes["range"] = json!(range);
        }
        if let Some(is_encrypted) = self.encryption {
            changes["unencrypted"] = json!(!is_encrypted);
        }
        if self.rotate_keys {
            changes["keyGeneration"] = json!(cluster.spec.network.key_generation.wrapping_add(1));
        }
        if changes != json!({}) {
            let patch = json!({"spec": {"network": changes}});
            cluster = api
                .json(|| Request::new(http::Method::PATCH, &path).merge_patch(&patch))
                .await?;
        }
        writeln!(out, "{}", describe(&cluster.spec.network))?;
        if self.rotate_keys {
            writeln!(
                out,
                "The nodes are taking new keys; `orchctl get subnets -o wide` shows them."
            )?;
        }
        Ok(())
    }
}

fn describe(network: &ServiceNetwork) -> String {
    let mut subnets = network.subnets();
    let nodes = subnets.len();
    let addresses = subnets.next().map_or(0, |subnet| subnet.size() - 3);
    let traffic = if network.unencrypted {
        "not encrypted"
    } else {
        "encrypted with WireGuard"
    };
    format!(
        "The range is {}: services are in {}, and the rest has room for {nodes} nodes of {addresses} addresses.\n\
         Traffic between nodes is {traffic}.",
        network.range(),
        network.service_block(),
    )
}
