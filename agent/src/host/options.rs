use std::net::IpAddr;
use std::path::PathBuf;
use std::str::FromStr;

use orch_api::{PortRange, Span};

use super::subnet::Subnet;

/// The flags of `orch agent` that say what tasks may use.
#[derive(clap::Args, Clone, Debug, Default)]
pub struct HostOptions {
    /// Run tasks that can take over the machine: as a named user, or in a container with privileges or devices
    #[arg(long)]
    pub allow_privileged: bool,
    /// Let the process tasks of one namespace run as this user of the machine; may be repeated
    #[arg(long, value_name = "NAMESPACE/USER", value_parser = parse_user)]
    pub allow_user: Vec<String>,
    /// A folder within which a volume's hostPath may lie; may be repeated
    #[arg(long, value_name = "DIR")]
    pub allow_host_path: Vec<PathBuf>,
    /// A folder that jobs can mount by name; may be repeated
    #[arg(long, value_name = "NAME=DIR", value_parser = parse_named::<PathBuf>)]
    pub host_volume: Vec<(String, PathBuf)>,
    /// A network on which the node has an address, for ports to name; may be repeated
    #[arg(long, value_name = "NAME=CIDR", value_parser = parse_named::<Subnet>)]
    pub host_network: Vec<(String, Subnet)>,
    /// Where dynamic ports come from [default: 20000-32000]
    #[arg(long, value_name = "FIRST-LAST", value_parser = parse_ports)]
    pub port_range: Option<PortRange>,
    /// How many processes and threads one task may have [default: 4096]
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u32).range(16..=4_000_000))]
    pub max_task_pids: Option<u32>,
    /// The Docker engine's socket, or `off` [default: DOCKER_HOST, or /var/run/docker.sock]
    #[arg(long, value_name = "SOCKET")]
    pub docker: Option<String>,
    /// A Docker config.json with the node's own logins or credential helpers, for tasks without a docker.pullSecret
    #[arg(long, value_name = "FILE")]
    pub docker_config: Option<PathBuf>,
    /// How long an image that the agent pulled stays once nothing uses it [default: 72h]
    #[arg(long, value_name = "DURATION")]
    pub keep_images: Option<Span>,
    /// The socket of an `orch launcher`, which then starts the tasks' supervisor in its own systemd unit
    #[arg(long, value_name = "SOCKET")]
    pub launcher: Option<PathBuf>,
    /// Publish allocations' ports on this address; 0.0.0.0 for all of the machine's [default: the advertised one]
    #[arg(long, value_name = "IP")]
    pub publish_on: Option<IpAddr>,
    /// Keep the node off the service network: containers use Docker's bridge, and tasks have the machine's resolver
    #[arg(long)]
    pub no_service_network: bool,
    /// The largest packet on the service network [default: 80 less than on the link of the advertised address]
    #[arg(long, value_name = "BYTES", value_parser = clap::value_parser!(u32).range(576..=8920), conflicts_with = "no_service_network")]
    pub network_mtu: Option<u32>,
    /// Let every namespace run an image that another pulled with its login
    #[arg(long)]
    pub share_images: bool,
    /// Let process tasks use the machine's /tmp, /var/tmp and /dev/shm, and not their own
    #[arg(long)]
    pub share_tmp: bool,
    /// Leave secrets that were rendered outside secrets/ in an allocation's folder when it ends
    #[arg(long)]
    pub keep_rendered_secrets: bool,
    /// Run only this namespace's work; may be repeated [default: any as root, and otherwise the first to come]
    #[arg(long, value_name = "NAME")]
    pub serve_namespace: Vec<String>,
    /// Run the work of every namespace, even if its tasks can then read each other's secrets
    #[arg(long, conflicts_with = "serve_namespace")]
    pub mix_namespaces: bool,
    /// Process tasks run as the agent's user even if that is root, and share what that user does, as in `orch dev`.
    #[arg(skip)]
    pub share_user: bool,
}

pub(super) fn parse_named<T: FromStr<Err: ToString>>(text: &str) -> Result<(String, T), String> {
    let (name, value) = text
        .split_once('=')
        .filter(|(name, _)| !name.is_empty())
        .ok_or("begin with a name and =")?;
    Ok((name.into(), value.parse().map_err(|error: T::Err| error.to_string())?))
}

pub(super) fn parse_user(text: &str) -> Result<String, &'static str> {
    let parts = text
        .split_once('/')
        .filter(|(namespace, user)| !namespace.is_empty() && !user.is_empty());
    parts
        .map(|_| text.into())
        .ok_or("write a namespace and a user, such as orch-system/orch")
}

pub(super) fn parse_ports(text: &str) -> Result<PortRange, String> {
    let range = text.split_once('-').and_then(|(first, last)| {
        Some(PortRange {
            first: first.parse().ok()?,
            last: last.parse().ok()?,
        })
    });
    let range = range.filter(|range| (1..=range.last).contains(&range.first));
    range.ok_or("write two ports from 1 to 65535, the lower first, such as 20000-32000".into())
}
