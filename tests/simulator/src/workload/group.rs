//! One generated group. Each method adds what one feature brings.

use fastrand::Rng;
use orch_api::JobType;
use serde_json::{Value, json};

use super::network::add_network_field;
use super::program::{Program, SETTING};
use super::routes::{add_routes, add_socket, sought_route};
use crate::feature::{Dice, Feature, pick};

pub(crate) const PLUGIN: &str = "disks";
pub(crate) const HOST_VOLUME: &str = "disk";
pub(crate) const HOST_PATH: &str = "/srv";
pub(crate) const HOST_NETWORK: &str = "private";

/// A label that each node has, as `a` or `b`.
pub(crate) const ZONE: &str = "zone";
/// A taint.
pub(crate) const GPU: &str = "gpu";

const SIGNALS: [&str; 8] = [
    "SIGHUP", "SIGINT", "SIGQUIT", "SIGKILL", "SIGUSR1", "SIGUSR2", "SIGTERM", "SIGWINCH",
];

type Part<Builder> = fn(&mut Builder, &mut Rng);

pub(super) struct GroupBuilder<'a> {
    job_type: JobType,
    /// Also the name of its secret, its config map and its service.
    job: &'a str,
    other_job: Option<&'a str>,
    /// A volume must mean the same to the agents of both releases.
    meets_older_release: bool,
    group: Value,
    main: Value,
    other_tasks: Vec<Value>,
}

impl<'a> GroupBuilder<'a> {
    pub(super) fn build(dice: Dice, job_type: JobType, job: &'a str, name: &str, other_job: Option<&'a str>) -> Value {
        let mut builder = Self::plain(&mut dice.plain(), job_type, job, name);
        builder.other_job = other_job;
        builder.meets_older_release = dice.has(Feature::OlderRelease);
        // Each may look at what those before it have added.
        let parts: [(Feature, Part<Self>); 24] = [
            (Feature::SlowTasks, |this, _| {
                this.main["command"] = json!([Program::Slow.name()])
            }),
            (Feature::DeafTasks, |this, _| {
                this.main["command"] = json!([Program::Deaf.name()])
            }),
            (Feature::Containers, Self::container),
            (Feature::Lifecycles, Self::lifecycles),
            (Feature::Ports, Self::ports),
            (Feature::EnvFrom, Self::env_from),
            (Feature::Templates, Self::template),
            (Feature::Peers, Self::peers),
            (Feature::Checks, Self::checks),
            (Feature::LocalVolumes, |this, _| {
                this.mount(json!({"name": "data", "local": {}}))
            }),
            (Feature::HostFolders, Self::host_folder),
            (Feature::CsiVolumes, Self::csi_volume),
            (Feature::Placement, Self::placement),
            (Feature::Exclusive, |this, _| this.group["exclusive"] = true.into()),
            (Feature::DisconnectPolicy, Self::disconnect),
            (Feature::Canaries, Self::canaries),
            (Feature::AutoRevert, |this, _| this.update("autoRevert", true)),
            (Feature::Pace, Self::pace),
            (Feature::RestartPolicy, Self::restart),
            (Feature::StopPolicy, Self::stop),
            (Feature::ServiceNetwork, Self::service_network),
            (Feature::Details, Self::details),
            (Feature::Ingress, Self::ingress),
            (Feature::Vault, Self::vault),
        ];
        for (feature, add) in parts {
            if let Some(mut random) = dice.roll(feature) {
                add(&mut builder, &mut random);
            }
        }
        builder.group["tasks"] = [builder.main].into_iter().chain(builder.other_tasks).collect();
        builder.group
    }

    /// Its waits are far shorter than the defaults, so that they end within a history.
    fn plain(random: &mut Rng, job_type: JobType, job: &'a str, name: &str) -> Self {
        let mut group = json!({"name": name, "reschedule": {"delay": "1s", "maxDelay": "4s"}});
        if !job_type.is_per_node() {
            group["count"] = pick(random, &[1, 2, 2, 3, 3]).into();
        }
        if !job_type.is_batch() {
            group["update"] = json!({"healthyDeadline": "12s", "progressDeadline": "30s", "probation": "10s"});
        }
        let resources = json!({"cpu": pick(random, &["250m", "250m", "500m", "750m"])});
        let main = json!({"name": "main", "command": [Program::Works.name()], "args": ["release-1"], "resources": resources, "stop": {"timeout": "3s"}});
        Self {
            job_type,
            job,
            other_job: None,
            meets_older_release: false,
            group,
            main,
            other_tasks: Vec::new(),
        }
    }

    fn is_container(&self) -> bool {
        self.main["image"].is_string()
    }

    fn update(&mut self, field: &str, value: impl Into<Value>) {
        if !self.job_type.is_batch() {
            self.group["update"][field] = value.into();
        }
    }

    fn container(&mut self, random: &mut Rng) {
        self.main["image"] = format!("{}:latest", self.job).into();
        self.main["docker"] = json!({"pull": pick(random, &["ifMissing", "ifMissing", "always", "never"])});
    }

    fn lifecycles(&mut self, random: &mut Rng) {
        for name in ["prestart", "sidecar", "poststart", "poststop", "second"] {
            if random.u8(..5) < if name == "second" { 1 } else { 2 } {
                let mut task = json!({"name": name, "command": [Program::Works.name()], "resources": {"cpu": "50m"}});
                if name != "second" {
                    task["lifecycle"] = name.into();
                }
                if name == "prestart" && random.u8(..4) == 0 {
                    task["once"] = true.into();
                }
                self.other_tasks.push(task);
            }
        }
    }

    fn ports(&mut self, random: &mut Rng) {
        let mut port = json!({"name": "http"});
        match random.u8(..8) {
            0 => port["static"] = 8080.into(),
            1 => port["protocols"] = json!(["tcp", "udp"]),
            2 => port["hostNetwork"] = HOST_NETWORK.into(),
            3 if self.is_container() => port["containerPort"] = 80.into(),
            _ => {}
        }
        self.group["ports"] = json!([port]);
        self.group["services"] =
            json!([{"name": self.job, "port": "http", "tags": ["v1"], "meta": {"zone": "${node.name}"}}]);
        self.main["env"]["PORT"] = "${ORCH_PORT_http}".into();
    }

    /// In an upgrade, the operator tries these fields later.
    fn service_network(&mut self, random: &mut Rng) {
        if self.meets_older_release {
            return;
        }
        if self.group["ports"].is_null() {
            self.ports(random);
        }
        let is_container = self.is_container();
        for _ in 0..3 {
            add_network_field(&mut self.group, is_container, random);
        }
    }

    /// In an upgrade, the operator tries these fields later.
    fn ingress(&mut self, random: &mut Rng) {
        if self.meets_older_release || self.job_type.is_batch() || self.group["network"]["mode"] == "host" {
            return;
        }
        if self.group["ports"].is_null() {
            self.ports(random);
        }
        add_routes(&mut self.group, self.job, random);
        if random.u8(..6) == 0 {
            push(&mut self.group["services"][0]["routes"], sought_route(random));
        }
        let has_one_process = !self.is_container() && self.other_tasks.iter().all(|task| task["name"] != "second");
        let is_plain = self.group["network"].is_null() && self.group["ports"][0]["protocols"].is_null();
        if has_one_process && is_plain && self.group["checks"][0]["tcp"].is_null() && random.u8(..6) == 0 {
            add_socket(&mut self.group);
        }
        // Mostly, canaries go by their errors, and have an instance to be compared with.
        if let Some(canaries) = self.group["update"]["canaries"].as_u64()
            && random.u8(..4) > 0
        {
            self.update("autoPromote", true);
            self.group["count"] = (canaries + 1).into();
        }
    }

    /// In an upgrade, the operator tries these fields later.
    fn vault(&mut self, random: &mut Rng) {
        if self.meets_older_release {
            return;
        }
        self.main["identity"] = json!({"audience": ["cloud"], "ttl": "1h"});
        self.main["vault"] = json!({"role": self.job});
        let mut template = json!({"destination": "secrets/login", "data": "{{ vault \"creds\" }}"});
        if random.bool() {
            template["onChange"] = on_change(random, true);
        }
        if random.u8(..3) == 0 {
            self.main["vault"] = json!({"env": false, "onChange": on_change(random, true)});
        }
        push(&mut self.main["templates"], template);
    }

    fn env_from(&mut self, random: &mut Rng) {
        self.main["envFrom"] = json!([{pick(random, &["configMap", "secret"]): self.job}]);
    }

    fn template(&mut self, random: &mut Rng) {
        let read = format!(
            "{} \"{}\" \"{SETTING}\"",
            pick(random, &["configMap", "secret"]),
            self.job
        );
        let mut template = json!({"destination": pick(random, &["local/app.conf", "secrets/app.conf"]), "data": format!("{{{{ {read} }}}}")});
        match random.u8(..6) {
            0 => {
                template["data"] = format!("{SETTING}=[[ {read} ]]").into();
                template["delimiters"] = json!(["[[", "]]"]);
                template["env"] = true.into();
                template["mode"] = "0600".into();
            }
            1 => {}
            _ => template["onChange"] = on_change(random, true),
        }
        push(&mut self.main["templates"], template);
    }

    fn peers(&mut self, random: &mut Rng) {
        if self.job_type.is_batch() {
            return;
        }
        if self.group["ports"].is_null() {
            self.ports(random);
        }
        let data = format!("{{{{ range service \"{}\" }}}}{{{{ .Port }}}} {{{{ end }}}}", self.job);
        push(
            &mut self.main["templates"],
            json!({"destination": "local/peers", "data": data, "onChange": on_change(random, false)}),
        );
    }

    fn checks(&mut self, random: &mut Rng) {
        let mut check = json!({"name": "alive", "interval": pick(random, &["1s", "2s"])});
        if self.group["ports"].is_null() || random.u8(..3) == 0 {
            check["command"] = json!(["ping"]);
            check["task"] = "main".into();
        } else {
            check["port"] = "http".into();
            if random.bool() {
                check["tcp"] = json!({});
                check["service"] = self.job.into();
            } else {
                let scheme = pick(random, &["http", "https"]);
                check["http"] =
                    json!({"path": "/health", "method": "HEAD", "scheme": scheme, "headers": {"Host": "shop"}});
                check["timeout"] = "1s".into();
            }
        }
        match random.u8(..8) {
            0 | 1 => check["restart"] = json!({"failures": 2, "grace": "6s"}),
            2 => self.update("healthCheck", "running"),
            3 => self.update("healthCheck", "checks"),
            _ => {}
        }
        self.group["checks"] = json!([check]);
    }

    fn mount(&mut self, volume: Value) {
        let name = volume["name"].clone();
        push(&mut self.main["mounts"], json!({"volume": name, "path": name}));
        push(&mut self.group["volumes"], volume);
    }

    fn host_folder(&mut self, random: &mut Rng) {
        let mut volume = json!({"name": "host"});
        if random.bool() {
            volume["hostVolume"] = HOST_VOLUME.into();
        } else {
            volume["hostPath"] = format!("{HOST_PATH}/{}", self.job).into();
        }
        if random.u8(..3) == 0 && !self.meets_older_release {
            volume[pick(random, &["shared", "disposable", "readOnly"])] = true.into();
        }
        self.mount(volume);
    }

    /// The operator gives a Volume that is not for one instance an access mode with many writers.
    fn csi_volume(&mut self, random: &mut Rng) {
        let source = format!("{}-{}", self.job, self.group["name"].as_str().unwrap_or_default());
        let is_per_allocation = !self.job_type.is_per_node() && random.u8(..5) > 0;
        self.mount(json!({"name": "disk", "source": source, "perAllocation": is_per_allocation}));
    }

    fn placement(&mut self, random: &mut Rng) {
        let is_free_to_choose = !self.job_type.is_per_node();
        match random.u8(..8) {
            0 | 1 => self.group["constraints"] = json!([condition(random)]),
            2 if is_free_to_choose => {
                let mut affinity = condition(random);
                affinity["weight"] = pick(random, &[-50, 80]).into();
                self.group["affinities"] = json!([affinity]);
            }
            3 if is_free_to_choose => self.group["spread"] = json!([{"attribute": format!("labels.{ZONE}")}]),
            4 if is_free_to_choose => self.group["distinctNodes"] = true.into(),
            5 if self.other_job.is_some() => self.group["avoid"] = json!([{"job": self.other_job}]),
            6 => self.main["env"]["ZONE"] = format!("${{node.labels.{ZONE}}}").into(),
            _ => self.group["tolerations"] = json!([{"key": GPU}]),
        }
    }

    fn disconnect(&mut self, random: &mut Rng) {
        self.group["disconnect"] = match random.u8(..5) {
            0 | 1 => json!({"replace": false}),
            2 => json!({"replaceExclusive": true}),
            _ => json!({"lostAfter": pick(random, &["15s", "1h"])}),
        };
    }

    fn canaries(&mut self, random: &mut Rng) {
        let mut volumes = self.group["volumes"].as_array().into_iter().flatten();
        let has_data = volumes.any(|volume| volume["source"].is_null() && volume["readOnly"] != true);
        let may_overlap = !has_data && self.group["exclusive"] != true && self.group["disconnect"]["replace"] != false;
        if self.job_type == JobType::Service && may_overlap {
            self.update("canaries", random.u8(1..3));
            self.update("autoPromote", random.bool());
        }
    }

    fn pace(&mut self, random: &mut Rng) {
        match (self.job_type, random.u8(..4)) {
            (JobType::Batch, 0 | 1) => self.group["parallelism"] = 1.into(),
            (JobType::Batch | JobType::Sysbatch, _) => self.group["timeout"] = pick(random, &["6s", "5m"]).into(),
            (JobType::Service, 0) => self.group["drain"] = json!({"maxParallel": 2}),
            (_, 1) => self.update("minAvailable", random.u8(1..3)),
            (_, 2) => self.update("minHealthyTime", "4s"),
            _ => self.update("maxParallel", 2),
        }
    }

    fn restart(&mut self, random: &mut Rng) {
        self.group["restart"] = match random.u8(..4) {
            0 => json!({"attempts": 1, "interval": "8s", "onExhausted": "wait"}),
            1 => json!({"attempts": 1, "delay": "2s", "onExhausted": "reschedule"}),
            _ => json!({"attempts": 0}),
        };
        if random.u8(..3) == 0 {
            self.group["reschedule"]["attempts"] = random.u8(..3).into();
        }
    }

    fn stop(&mut self, random: &mut Rng) {
        let stop = &mut self.main["stop"];
        match random.u8(..3) {
            0 => stop["delay"] = "2s".into(),
            1 => stop["command"] = json!(["drain"]),
            _ => stop["signal"] = pick(random, &SIGNALS).into(),
        }
    }

    fn details(&mut self, random: &mut Rng) {
        let checksum = format!("sha256:{}", "0".repeat(64));
        let mut artifact =
            json!({"url": "https://example.com/app.tar.gz", "checksum": checksum, "destination": "local/app"});
        if random.bool() {
            artifact["unpack"] = true.into();
        } else {
            artifact["mode"] = "0755".into();
        }
        self.main["artifacts"] = json!([artifact]);
        self.main["workingDir"] = "${ORCH_LOCAL_DIR}".into();
        self.main["logs"] = json!({"maxFiles": 2, "maxFileSize": "1Mi"});
        self.main["resources"]["memory"] = pick(random, &["256Mi", "1Gi"]).into();
        self.main["resources"]["memoryMax"] = "2Gi".into();
        if let Some(mount) = self.main.pointer_mut("/mounts/0")
            && random.bool()
        {
            mount["subPath"] = "part".into();
        }
        if random.u8(..4) == 0 {
            self.main["user"] = "nobody".into();
            push(
                &mut self.main["mounts"],
                json!({"file": "local/app", "path": "/opt/app", "readOnly": true}),
            );
        }
        if self.is_container() {
            self.container_details(random);
        }
    }

    fn container_details(&mut self, random: &mut Rng) {
        let docker = &mut self.main["docker"];
        docker["labels"] = json!({"team": "shop"});
        docker["runtime"] = "runc".into();
        docker["shmSize"] = "64Mi".into();
        docker["pullSecret"] = "registry".into();
        if random.u8(..4) == 0 {
            docker["privileged"] = true.into();
            docker["capAdd"] = json!(["NET_ADMIN"]);
            docker["devices"] = json!(["/dev/fuse"]);
        }
        let dns = json!({"servers": ["192.0.2.53"], "searches": ["example.com"]});
        self.group["network"] = if self.group["ports"].is_null() && random.bool() {
            json!({"mode": "host"})
        } else {
            json!({"mode": "bridge", "hostname": "${ORCH_JOB}", "dns": dns})
        };
    }
}

fn push(list: &mut Value, item: Value) {
    match list.as_array_mut() {
        Some(items) => items.push(item),
        None => *list = json!([item]),
    }
}

fn on_change(random: &mut Rng, may_skip_turns: bool) -> Value {
    let mut on_change = match random.u8(..6) {
        0 | 1 => return json!({"action": "restart", "splay": pick(random, &["0s", "2s"])}),
        2 => json!({"action": "command", "command": ["reload"]}),
        3 => json!({"action": "none"}),
        _ => json!({"action": "signal", "signal": pick(random, &SIGNALS)}),
    };
    if may_skip_turns && random.u8(..4) == 0 {
        on_change["atOnce"] = true.into();
    }
    on_change
}

/// One that some nodes meet.
fn condition(random: &mut Rng) -> Value {
    let zone = format!("labels.{ZONE}");
    let (attribute, operator, value) = pick(
        random,
        &[
            (&*zone, "=", json!("a")),
            (&*zone, "!=", json!("a")),
            (&*zone, "in", json!(["a", "c"])),
            (&*zone, "notIn", json!(["a"])),
            (&*zone, "containsAny", json!(["a", "b"])),
            (&*zone, "exists", Value::Null),
            ("labels.retired", "absent", Value::Null),
            ("node.name", "regexp", json!("[01]$")),
            ("node.name", "<", json!("node2")),
            ("node.name", ">", json!("node0")),
            ("cpu.cores", ">=", json!("1")),
            ("cpu.cores", "<=", json!("4")),
            ("agent.version", "version", json!(">= 0.1")),
        ],
    );
    let mut condition = json!({"attribute": attribute, "operator": operator});
    if !value.is_null() {
        let field = if value.is_array() { "values" } else { "value" };
        condition[field] = value;
    }
    condition
}
