//! What of the machine the agent's flags open to tasks.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use orch_api::{PortRange, Span, Task};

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
    /// Publish containers' ports on this address; 0.0.0.0 for all of the machine's [default: the advertised one]
    #[arg(long, value_name = "IP")]
    pub publish_on: Option<IpAddr>,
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

/// Such as `10.0.0.0/8`.
#[derive(Clone, Copy, Debug)]
pub struct Subnet {
    address: IpAddr,
    prefix: u32,
}

/// The flags, checked against the machine. Its paths hold no symlinks.
#[derive(Clone, Debug, Default)]
pub(crate) struct Host {
    pub allow_privileged: bool,
    /// Each as `NAMESPACE/USER`.
    pub users: Vec<String>,
    /// Each as it was written, and as it really is.
    pub paths: Vec<(PathBuf, PathBuf)>,
    pub volumes: BTreeMap<String, PathBuf>,
    /// The node's address on each.
    pub networks: BTreeMap<String, IpAddr>,
    pub ports: PortRange,
    pub max_task_pids: u32,
    pub docker: Option<PathBuf>,
    pub docker_config: Option<PathBuf>,
    pub keep_images: Span,
    pub launcher: Option<PathBuf>,
    pub publish_on: Option<IpAddr>,
    pub share_images: bool,
    pub share_tmp: bool,
    pub keep_rendered_secrets: bool,
    /// Empty if none is named.
    pub namespaces: BTreeSet<String>,
    pub mix_namespaces: bool,
    pub share_user: bool,
}

impl Host {
    pub(crate) fn describe(options: &HostOptions) -> Result<Self, String> {
        let mut host = Self {
            allow_privileged: options.allow_privileged,
            users: options.allow_user.clone(),
            ports: options.port_range.clone().unwrap_or_default(),
            max_task_pids: options.max_task_pids.unwrap_or(4096),
            docker: docker_socket(options.docker.as_deref())?,
            docker_config: options.docker_config.clone(),
            keep_images: options.keep_images.unwrap_or(Span::seconds(72 * 3600)),
            launcher: options.launcher.clone(),
            publish_on: options.publish_on,
            share_images: options.share_images,
            share_tmp: options.share_tmp || options.share_user,
            keep_rendered_secrets: options.keep_rendered_secrets,
            namespaces: options.serve_namespace.iter().cloned().collect(),
            mix_namespaces: options.mix_namespaces || options.share_user,
            share_user: options.share_user,
            ..Self::default()
        };
        if let Some(path) = &host.docker_config {
            crate::logins::read_config(path)?;
        }
        for path in &options.allow_host_path {
            let real = real_folder("--allow-host-path", path)?;
            host.paths.push((if path.is_absolute() { path.components().collect() } else { real.clone() }, real));
        }
        for (name, path) in &options.host_volume {
            if host.volumes.insert(name.clone(), real_folder("--host-volume", path)?).is_some() {
                return Err(format!("--host-volume names {name} twice"));
            }
        }
        for (name, subnet) in &options.host_network {
            let address = own_addresses().into_iter().find(|address| subnet.contains(*address));
            let Subnet { address: base, prefix } = subnet;
            let address =
                address.ok_or(format!("--host-network {name}: this machine has no address in {base}/{prefix}"))?;
            if host.networks.insert(name.clone(), address).is_some() {
                return Err(format!("--host-network names {name} twice"));
            }
        }
        Ok(host)
    }

    /// The scheduler knows the agent's flags, but they may have changed since it placed the task.
    pub(crate) fn permit(&self, namespace: &str, task: &Task) -> Result<(), String> {
        let user = task.host_user().map(|user| format!("{namespace}/{user}"));
        match user.filter(|user| !self.users.contains(user)) {
            _ if self.allow_privileged => Ok(()),
            _ if task.needs_privilege() => Err("it needs an agent with --allow-privileged".into()),
            Some(user) => Err(format!("it needs an agent with --allow-user {user} or --allow-privileged")),
            None => Ok(()),
        }
    }
}

fn real_folder(flag: &str, path: &Path) -> Result<PathBuf, String> {
    match path.canonicalize() {
        Ok(real) if real.is_dir() => Ok(real),
        Ok(_) => Err(format!("{flag}: {} is not a folder", path.display())),
        Err(error) => Err(format!("{flag}: cannot use {}: {error}", path.display())),
    }
}

/// Only an engine on this machine will do, since containers mount the agent's folders.
fn docker_socket(flag: Option<&str>) -> Result<Option<PathBuf>, String> {
    let variable = std::env::var("DOCKER_HOST").ok().filter(|value| !value.is_empty());
    let setting = flag.or(variable.as_deref()).unwrap_or("/var/run/docker.sock");
    match setting.strip_prefix("unix://").unwrap_or(setting) {
        "off" => Ok(None),
        path if path.starts_with('/') => Ok(Some(path.into())),
        _ if flag.is_some() => Err(format!("--docker: {setting:?} is neither the full path of a socket nor `off`")),
        _ => {
            tracing::warn!("this node runs no containers, as DOCKER_HOST names no socket on this machine");
            Ok(None)
        }
    }
}

#[allow(unsafe_code)]
fn own_addresses() -> Vec<IpAddr> {
    let (mut addresses, mut list) = (Vec::new(), std::ptr::null_mut());
    // SAFETY: the list is only read, each address as the type that its family names, and is freed once afterwards.
    unsafe {
        if libc::getifaddrs(&mut list) != 0 {
            return addresses;
        }
        for entry in std::iter::successors(list.as_ref(), |entry| entry.ifa_next.as_ref()) {
            let address = entry.ifa_addr;
            match address.as_ref().map(|address| i32::from(address.sa_family)) {
                Some(libc::AF_INET) => {
                    addresses.push((*address.cast::<libc::sockaddr_in>()).sin_addr.s_addr.to_ne_bytes().into());
                }
                Some(libc::AF_INET6) => {
                    addresses.push((*address.cast::<libc::sockaddr_in6>()).sin6_addr.s6_addr.into())
                }
                _ => {}
            }
        }
        libc::freeifaddrs(list);
    }
    addresses
}

impl Subnet {
    pub(crate) fn contains(self, address: IpAddr) -> bool {
        match (self.address, address) {
            (IpAddr::V4(ours), IpAddr::V4(other)) => (ours.to_bits() ^ other.to_bits()).leading_zeros() >= self.prefix,
            (IpAddr::V6(ours), IpAddr::V6(other)) => (ours.to_bits() ^ other.to_bits()).leading_zeros() >= self.prefix,
            _ => false,
        }
    }
}

impl FromStr for Subnet {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parsed = text
            .split_once('/')
            .and_then(|(address, prefix)| Some(Self { address: address.parse().ok()?, prefix: prefix.parse().ok()? }));
        let fits = |subnet: &Self| subnet.prefix <= if subnet.address.is_ipv4() { 32 } else { 128 };
        parsed.filter(fits).ok_or("write a network as ADDRESS/BITS, such as 10.0.0.0/8")
    }
}

fn parse_named<T: FromStr<Err: ToString>>(text: &str) -> Result<(String, T), String> {
    let (name, value) = text.split_once('=').filter(|(name, _)| !name.is_empty()).ok_or("begin with a name and =")?;
    Ok((name.into(), value.parse().map_err(|error: T::Err| error.to_string())?))
}

fn parse_user(text: &str) -> Result<String, &'static str> {
    let parts = text.split_once('/').filter(|(namespace, user)| !namespace.is_empty() && !user.is_empty());
    parts.map(|_| text.into()).ok_or("write a namespace and a user, such as orch-system/orch")
}

fn parse_ports(text: &str) -> Result<PortRange, String> {
    let range = text
        .split_once('-')
        .and_then(|(first, last)| Some(PortRange { first: first.parse().ok()?, last: last.parse().ok()? }));
    let range = range.filter(|range| (1..=range.last).contains(&range.first));
    range.ok_or("write two ports from 1 to 65535, the lower first, such as 20000-32000".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_network_is_the_machines_address_on_it() {
        let describe = |flag| {
            let host_network = vec![parse_named(flag)?];
            Host::describe(&HostOptions { host_network, ..HostOptions::default() }).map(|host| host.networks["lan"])
        };
        assert_eq!(describe("lan=127.0.0.0/8"), Ok([127, 0, 0, 1].into()));
        assert!(describe("lan=240.0.0.0/8").unwrap_err().contains("no address in 240.0.0.0/8"));
        for flag in ["lan", "=127.0.0.0/8", "lan=127.0.0.1", "lan=127.0.0.0/33"] {
            assert!(describe(flag).is_err(), "{flag}");
        }
    }

    #[test]
    fn an_allowed_user_brings_no_other_right() {
        let host = Host { users: vec![parse_user("system/orch").unwrap()], ..Host::default() };
        let task = |user: &str| Task { user: user.into(), ..Task::default() };
        assert_eq!(host.permit("system", &task("orch")), Ok(()));
        for (namespace, user) in [("shop", "orch"), ("system", "root"), ("system", "orch:root")] {
            assert!(host.permit(namespace, &task(user)).is_err(), "{namespace}/{user}");
        }
        let mut privileged = task("orch");
        privileged.docker.privileged = true;
        assert!(host.permit("system", &privileged).is_err());
        assert!(["orch", "/orch", "system/"].into_iter().all(|flag| parse_user(flag).is_err()));
    }

    #[test]
    fn a_port_range_has_its_lower_end_first() {
        assert_eq!(parse_ports("5-5"), Ok(PortRange { first: 5, last: 5 }));
        for written in ["5", "0-5", "6-5", "1-65536"] {
            assert!(parse_ports(written).is_err(), "{written}");
        }
    }
}
