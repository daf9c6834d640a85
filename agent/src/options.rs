//! The flags of `orch agent`.

use std::net::IpAddr;
use std::path::PathBuf;

use orch_api::{Bytes, Cpu};
use orch_client::ServerUrl;

use crate::{DnsOptions, HostOptions};

/// The flags of `orch agent`.
#[derive(clap::Args, Clone, Debug)]
pub struct Options {
    /// API servers, separated by commas. The agent learns the others from the cluster
    #[arg(long, value_name = "URL", value_delimiter = ',', required = true)]
    pub server: Vec<ServerUrl>,
    /// A copy of the file join-token from a server's data folder
    #[arg(long, value_name = "FILE")]
    pub token_file: PathBuf,
    /// Where the agent keeps its identity, its state, and the tasks' folders and logs
    #[arg(long, value_name = "DIR")]
    pub data_dir: PathBuf,
    /// The node's name [default: the one that it last had, or the host name]
    #[arg(long)]
    pub name: Option<String>,
    /// A label for the node; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_label)]
    pub label: Vec<(String, String)>,
    /// A taint, which keeps new work off the node; may be repeated
    #[arg(long, value_name = "KEY")]
    pub taint: Vec<String>,
    /// Where the node's tasks can be reached [default: the address from which it reaches the API]
    #[arg(long, value_name = "IP")]
    pub advertise: Option<IpAddr>,
    /// The node's cores, such as 32 or 1500m [default: detected]
    #[arg(long, value_name = "CORES")]
    pub cpu: Option<Cpu>,
    /// The node's memory, such as 128Gi [default: detected]
    #[arg(long, value_name = "SIZE")]
    pub memory: Option<Bytes>,
    /// What allocations may not use, such as cpu=1,memory=1Gi,disk=5Gi [default: 10% of memory and 5% of the disk, up to 1Gi each]
    #[arg(long, value_name = "RESOURCES", value_parser = parse_reserve)]
    pub reserve: Option<Reserve>,
    #[command(flatten)]
    pub host: HostOptions,
    #[command(flatten)]
    pub dns: DnsOptions,
}

/// What is not named has its default.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Reserve {
    pub cpu: Cpu,
    pub memory: Option<Bytes>,
    pub disk: Option<Bytes>,
}

fn parse_label(text: &str) -> Result<(String, String), String> {
    let (key, value) = text.split_once('=').ok_or("write a label as KEY=VALUE")?;
    Ok((key.into(), value.into()))
}

fn parse_reserve(text: &str) -> Result<Reserve, String> {
    let mut reserve = Reserve::default();
    for part in text.split(',') {
        match part.trim().split_once('=') {
            Some(("cpu", amount)) => reserve.cpu = amount.parse()?,
            Some(("memory", amount)) => reserve.memory = Some(amount.parse()?),
            Some(("disk", amount)) => reserve.disk = Some(amount.parse()?),
            _ => return Err(format!("{part:?} is not cpu=CORES, memory=SIZE or disk=SIZE")),
        }
    }
    Ok(reserve)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reserve_names_any_of_the_resources() {
        let all = Reserve {
            cpu: Cpu(1000),
            memory: Some(Bytes(1 << 30)),
            disk: Some(Bytes(0)),
        };
        assert_eq!(parse_reserve("cpu=1, memory=1Gi,disk=0"), Ok(all));
        assert_eq!(
            parse_reserve("cpu=500m"),
            Ok(Reserve {
                cpu: Cpu(500),
                ..Reserve::default()
            })
        );
        for written in ["", "1", "gpu=1", "cpu=many"] {
            assert!(parse_reserve(written).is_err(), "{written}");
        }
    }
}
