//! The flags of `orch ingress`.

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;

use clap::{ArgGroup, Args};
use ipnet::IpNet;
use orch_api::{Bytes, Span};

#[derive(Args)]
#[command(group = ArgGroup::new("listeners").args(["http", "https", "tcp"]).required(true).multiple(true))]
#[group(skip)]
pub struct Options {
    /// With a token that has the role `ingress`
    #[arg(long, value_name = "FILE")]
    pub(crate) kubeconfig: PathBuf,
    /// Where to keep the routes and certificates, for a start with no API
    #[arg(long, value_name = "DIR")]
    pub(crate) data_dir: PathBuf,
    /// Serve plain HTTP here
    #[arg(long, value_name = "ADDR")]
    pub(crate) http: Option<SocketAddr>,
    /// Serve HTTPS here
    #[arg(long, value_name = "ADDR")]
    pub(crate) https: Option<SocketAddr>,
    /// Serve the route of plain TCP that has this address's port; may be repeated
    #[arg(long, value_name = "ADDR", value_delimiter = ',')]
    pub(crate) tcp: Vec<SocketAddr>,
    /// Serve /healthz, /readyz and /metrics here, over plain HTTP
    #[arg(long, value_name = "ADDR")]
    pub(crate) listen: Option<SocketAddr>,
    #[command(flatten)]
    pub(crate) settings: Settings,
}

#[derive(Args, Clone)]
pub(crate) struct Settings {
    /// The address or range of a load balancer in front, which is believed about who the client is; may be repeated
    #[arg(long, value_name = "CIDR", value_delimiter = ',', value_parser = range)]
    pub(crate) trusted_proxy: Vec<IpNet>,
    /// That load balancer begins each connection with a header of the PROXY protocol
    #[arg(long, requires = "trusted_proxy")]
    pub(crate) proxy_protocol: bool,
    /// How many clients' connections may be open
    #[arg(
        long,
        value_name = "N",
        default_value_t = Settings::default().max_connections,
        value_parser = clap::value_parser!(u32).range(1..=10_000_000)
    )]
    pub(crate) max_connections: u32,
    /// The largest body of a request
    #[arg(long, value_name = "SIZE", default_value_t = Settings::default().max_body)]
    pub(crate) max_body: Bytes,
    /// How long an instance may take to begin its answer
    #[arg(long, value_name = "DURATION", default_value_t = Settings::default().timeout, value_parser = timeout)]
    pub(crate) timeout: Span,
    /// Write a line of JSON to standard output for each request
    #[arg(long)]
    pub(crate) access_log: bool,
    /// For `orch dev`: `HOST.localhost` stands for each host, and nothing is redirected.
    #[arg(skip)]
    pub(crate) is_local: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            trusted_proxy: Vec::new(),
            proxy_protocol: false,
            max_connections: 10_000,
            max_body: Bytes(16 << 30),
            timeout: Span::seconds(300),
            access_log: false,
            is_local: false,
        }
    }
}

impl Settings {
    pub(crate) fn trusts(&self, address: IpAddr) -> bool {
        self.trusted_proxy.iter().any(|range| range.contains(&address))
    }
}

fn range(text: &str) -> Result<IpNet, &'static str> {
    let one = || text.parse::<IpAddr>().map(IpNet::from);
    (text.parse().or_else(|_| one())).map_err(|_| "expected an address, or a range such as 10.0.0.0/24")
}

fn timeout(text: &str) -> Result<Span, String> {
    let span = text.parse::<Span>().map_err(|error| error.to_string())?;
    let is_usable = !span.0.is_zero() && span.0 <= Span::seconds(3600).0;
    (is_usable.then_some(span)).ok_or_else(|| "must be more than 0s, and at most 1h".into())
}
