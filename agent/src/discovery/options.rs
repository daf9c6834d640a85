//! The flags that turn DNS on.

use std::net::{IpAddr, SocketAddr};

use crate::host::Subnet;

#[derive(clap::Args, Clone, Debug, Default)]
pub struct DnsOptions {
    /// Answer DNS queries for SERVICE.NAMESPACE.orch.internal here, over UDP and TCP; may be repeated
    #[arg(long, value_name = "IP[:PORT]", value_delimiter = ',', value_parser = parse_address)]
    pub dns_listen: Vec<SocketAddr>,
    /// The resolver that is asked for all other names [default: they are refused]
    #[arg(long, value_name = "IP[:PORT]", value_parser = parse_address, requires = "dns_listen")]
    pub dns_forward: Option<SocketAddr>,
    /// A network that may use the forwarder besides the node's own tasks; may be repeated
    #[arg(long, value_name = "CIDR", value_delimiter = ',', requires = "dns_forward")]
    pub dns_allow: Vec<Subnet>,
}

fn parse_address(text: &str) -> Result<SocketAddr, &'static str> {
    let bare = || text.parse().map(|address: IpAddr| SocketAddr::new(address, 53));
    text.parse()
        .or_else(|_| bare())
        .map_err(|_| "write an IP address, with or without a port")
}
