//! The `config` of a Docker task.

use super::context::{Group, Program};
use super::names;
use super::scope::Scope;
use crate::block::{Attribute, Block};
use crate::fields::{Yaml, map};

pub(super) fn translate(config: &mut Block, task: &str, scope: &Scope, group: &mut Group) -> Program {
    let report = config.report;
    let line = config.line_of("image");
    let image = scope.fill(&config.text("image").unwrap_or_default(), line);
    let image = image
        .trim_start_matches("docker://")
        .trim_start_matches("https://")
        .trim_start_matches("http://");
    if image.contains("${") {
        report.differs(
            line,
            "orch fills nothing into an image's name; use an image for several platforms, or a group for each",
        );
    }
    // Nomad's `command` is only the first argument for the image's entrypoint.
    let line = config.line_of("args");
    let entrypoint = config.texts("entrypoint");
    let length = entrypoint.len();
    let first = config.text("command").into_iter().collect();
    let mut command = scope.fill_command([entrypoint, first, config.texts("args")].concat(), line);
    let args = command.split_off(length);
    if command == [""] {
        report.differs(
            line,
            "an empty entrypoint is left out: move the program from `args` to `command`",
        );
        command.clear();
    }
    network(config, scope, group);
    let is_privileged = config.is("privileged");
    let capabilities = config.texts("cap_add");
    let capabilities: Vec<_> = capabilities
        .iter()
        .map(|name| name.to_uppercase().replace("CAP_", ""))
        .collect();
    let device = |mut device: Block| {
        let host = device.text("host_path").unwrap_or_default();
        let inside = device.text("container_path").unwrap_or_else(|| host.clone());
        [host, inside]
            .into_iter()
            .chain(device.text("cgroup_permissions"))
            .collect::<Vec<_>>()
            .join(":")
    };
    // Podman's are written as orch's are.
    let mut devices = config.texts("devices");
    devices.extend(config.blocks("devices").into_iter().map(device));
    if is_privileged || !capabilities.is_empty() || !devices.is_empty() {
        report.needs(config.node.line, "an agent with --allow-privileged");
    }
    let pull_secret = config.discard("auth").map(|line| {
        let name = names::plain(&format!("{}-{task}-registry", scope.known["JOB"]), "-");
        report.needs(
            line,
            format!("the Secret {name}, with the registry's username and password"),
        );
        name
    });
    let is_latest = image
        .rsplit('/')
        .next()
        .is_some_and(|last| last.ends_with(":latest") || !last.contains(':'));
    let labels = config
        .pairs("labels")
        .into_iter()
        .filter_map(|Attribute { name: key, line, value }| {
            let value = scope.fill(&value, line);
            if value.split("${").skip(1).any(orch_api::is_orch_variable) {
                report.differs(
                    line,
                    format!("the label {key} is left out: orch fills nothing into a container's labels"),
                );
                return None;
            }
            Some((key, value))
        });
    let docker = map! {
        "pull": (config.is("force_pull") || is_latest).then_some("always"),
        "pullSecret": pull_secret,
        "privileged": is_privileged,
        "capAdd": capabilities,
        "devices": devices,
        "runtime": config.text("runtime"),
        "shmSize": shared_memory(config),
        "labels": Yaml::of(labels),
    };
    Program {
        image: Some(image.into()),
        command,
        args,
        docker,
        mounts: mounts(config, scope, group),
    }
}

/// Docker's driver takes bytes, and Podman's a unit too.
fn shared_memory(config: &mut Block) -> Option<String> {
    let line = config.line_of("shm_size");
    let written = config.text("shm_size")?.to_lowercase();
    let digits = written.trim_end_matches('b');
    let scaled = |(unit, shift): (&str, u8)| {
        Some(
            digits
                .strip_suffix(unit)?
                .parse::<u64>()
                .ok()?
                .saturating_mul(1 << shift),
        )
    };
    let bytes = [("", 0), ("k", 10), ("m", 20), ("g", 30)].into_iter().find_map(scaled);
    if bytes.is_none() {
        config
            .report
            .differs(line, format!("shm_size {written:?} is left out: give it in bytes"));
    }
    bytes
        .filter(|bytes| *bytes > 0)
        .map(|bytes| format!("{}Mi", bytes.div_ceil(1 << 20)))
}

fn network(config: &mut Block, scope: &Scope, Group { network, .. }: &mut Group) {
    let report = config.report;
    let line = config.line_of("network_mode");
    match config.text("network_mode").as_deref() {
        Some("host") => network.host_containers += 1,
        None | Some("bridge" | "default") => network.bridged_containers += 1,
        Some(mode) => {
            network.bridged_containers += 1;
            report.differs(
                line,
                format!("network_mode {mode} is left out: the containers of a group share one network"),
            );
        }
    }
    let line = config.line_of("ports");
    let listed = config.texts("ports").into_iter().map(|name| Attribute {
        name,
        line,
        value: String::new(),
    });
    for Attribute {
        name: label,
        line,
        value: inner,
    } in listed.chain(config.pairs("port_map"))
    {
        match network.find(&label) {
            Some(port) => {
                port.is_published = true;
                port.inner = inner.parse().ok().or(port.inner);
            }
            None => report.differs(
                line,
                format!("the port {label} is left out: the group's network does not have it"),
            ),
        }
    }
    if let Some(hostname) = config.text("hostname").map(|name| scope.fill(&name, line))
        && *network.hostname.get_or_insert_with(|| hostname.clone()) != hostname
    {
        config.differs(format!(
            "the hostname {hostname} is left out: the containers of a group share one"
        ));
    }
    for (list, name) in [
        (&mut network.servers, "dns_servers"),
        (&mut network.searches, "dns_search_domains"),
    ] {
        let own = scope.fill_all(config.texts(name), line);
        if list.is_empty() {
            *list = own;
        } else if !own.is_empty() && *list != own {
            config.differs(format!(
                "{name} is left out: the containers of a group share the first that is given"
            ));
        }
    }
}

fn mounts(config: &mut Block, scope: &Scope, Group { volumes, .. }: &mut Group) -> Vec<Yaml> {
    let line = config.line_of("volumes");
    let has_driver = config.text("volume_driver").is_some();
    let mut mounts = Vec::new();
    for volume in config.texts("volumes") {
        let mut parts = volume.splitn(3, ':');
        let (Some(source), Some(target), options) = (parts.next(), parts.next(), parts.next().unwrap_or("rw")) else {
            config.report.differs(
                line,
                format!("the volume {volume:?} is left out: write it as SOURCE:TARGET"),
            );
            continue;
        };
        for option in options
            .split(',')
            .filter(|option| !matches!(*option, "ro" | "rw" | "rprivate" | "private"))
        {
            config.report.differs(
                line,
                format!("the option {option} of a volume is left out: orch has only readOnly"),
            );
        }
        let is_read_only = options.split(',').any(|option| option == "ro");
        mounts.push(volumes.bind(
            [source, target],
            has_driver && !source.contains('/'),
            is_read_only,
            line,
            scope,
        ));
    }
    for mut mount in config.blocks("mount").into_iter().chain(config.blocks("mounts")) {
        let r#type = mount.text("type").unwrap_or("volume".into());
        let line = mount.node.line;
        let (Some(source), Some(target)) = (mount.text("source"), mount.text("target")) else {
            mount.differs(format!(
                "this {type} mount is left out: use a folder under /local, or a volume"
            ));
            mount.abandon();
            continue;
        };
        mount
            .block("bind_options")
            .node
            .values
            .retain(|option| option.value != "rprivate" && option.value != "private");
        mounts.push(volumes.bind([&source, &target], r#type != "bind", mount.is("readonly"), line, scope));
    }
    mounts
}
