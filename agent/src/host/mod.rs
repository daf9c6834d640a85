//! What of the machine the agent's flags open to tasks.

mod interfaces;
mod options;
mod subnet;

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::path::{Path, PathBuf};

use orch_api::{PortRange, Span, Task};

use self::interfaces::own_addresses;
pub use self::options::HostOptions;
pub use self::subnet::Subnet;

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
    pub no_service_network: bool,
    pub network_mtu: Option<u32>,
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
            no_service_network: options.no_service_network,
            network_mtu: options.network_mtu,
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
            host.paths.push((
                if path.is_absolute() {
                    path.components().collect()
                } else {
                    real.clone()
                },
                real,
            ));
        }
        for (name, path) in &options.host_volume {
            if host
                .volumes
                .insert(name.clone(), real_folder("--host-volume", path)?)
                .is_some()
            {
                return Err(format!("--host-volume names {name} twice"));
            }
        }
        for (name, subnet) in &options.host_network {
            let address = own_addresses().into_iter().find(|address| subnet.contains(*address));
            let Subnet { address: base, prefix } = subnet;
            let address = address.ok_or(format!(
                "--host-network {name}: this machine has no address in {base}/{prefix}"
            ))?;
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
            Some(user) => Err(format!(
                "it needs an agent with --allow-user {user} or --allow-privileged"
            )),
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
        _ if flag.is_some() => Err(format!(
            "--docker: {setting:?} is neither the full path of a socket nor `off`"
        )),
        _ => {
            tracing::warn!("this node runs no containers, as DOCKER_HOST names no socket on this machine");
            Ok(None)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::options::{parse_named, parse_ports, parse_user};
    use super::*;

    #[test]
    fn a_host_network_is_the_machines_address_on_it() {
        let describe = |flag| {
            let host_network = vec![parse_named(flag)?];
            Host::describe(&HostOptions {
                host_network,
                ..HostOptions::default()
            })
            .map(|host| host.networks["lan"])
        };
        assert_eq!(describe("lan=127.0.0.0/8"), Ok([127, 0, 0, 1].into()));
        assert!(
            describe("lan=240.0.0.0/8")
                .unwrap_err()
                .contains("no address in 240.0.0.0/8")
        );
        for flag in ["lan", "=127.0.0.0/8", "lan=127.0.0.1", "lan=127.0.0.0/33"] {
            assert!(describe(flag).is_err(), "{flag}");
        }
    }

    #[test]
    fn an_allowed_user_brings_no_other_right() {
        let host = Host {
            users: vec![parse_user("system/orch").unwrap()],
            ..Host::default()
        };
        let task = |user: &str| Task {
            user: user.into(),
            ..Task::default()
        };
        assert_eq!(host.permit("system", &task("orch")), Ok(()));
        for (namespace, user) in [("shop", "orch"), ("system", "root"), ("system", "orch:root")] {
            assert!(host.permit(namespace, &task(user)).is_err(), "{namespace}/{user}");
        }
        let mut privileged = task("orch");
        privileged.docker.privileged = true;
        assert!(host.permit("system", &privileged).is_err());
        assert!(
            ["orch", "/orch", "system/"]
                .into_iter()
                .all(|flag| parse_user(flag).is_err())
        );
    }

    #[test]
    fn a_port_range_has_its_lower_end_first() {
        assert_eq!(parse_ports("5-5"), Ok(PortRange { first: 5, last: 5 }));
        for written in ["5", "0-5", "6-5", "1-65536"] {
            assert!(parse_ports(written).is_err(), "{written}");
        }
    }
}
