//! Hosts on which the commands of docs/operators/production.md are run as they stand.

use std::net::Ipv4Addr;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::time::{Duration, Instant};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

use crate::harness::*;

const PAGE: &str = include_str!("../../../docs/operators/production.md");
/// Where every user of a host finds the real `orch`.
pub(super) const PROGRAM: &str = "/run/drill/orch";

/// What the page's commands write goes to memory that only this host has.
const PRIVATE_FILES: &str = r#"
    mount -t tmpfs -o mode=755 tmpfs /run
    mkdir -p /run/drill/work/charts
    touch /run/drill/orch /run/drill/orchctl
    mount --bind -o ro "$1" /run/drill/orch
    mount --bind -o ro "$2" /run/drill/orchctl
    cp -r "$3/charts/orch" /run/drill/work/charts
    for folder in /etc /opt /usr/local /var/lib /var/log; do
        mkdir -p "/run/upper$folder" "/run/scratch$folder"
        mount -t overlay -o "lowerdir=$folder,upperdir=/run/upper$folder,workdir=/run/scratch$folder" overlay "$folder"
    done
"#;

/// The commands under a heading.
pub(super) fn step(heading: &str) -> &'static str {
    let (_, section) = PAGE
        .split_once(&format!("\n### {heading}\n"))
        .unwrap_or_else(|| panic!("no {heading:?}"));
    section.split_once("```sh\n").unwrap().1.split_once("```").unwrap().0
}

pub(super) struct Machine {
    site: Site,
    address: Ipv4Addr,
    root: String,
}

impl Machine {
    /// Each has what the page asks for in its working folder.
    pub(super) async fn all(sandbox: &Sandbox, hosts: &[Host]) -> Vec<Self> {
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority.distinguished_name.push(DnType::CommonName, "etcd");
        let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
        let mut machines = Vec::new();
        for site in hosts.iter().map(Host::site) {
            let Site::Host { address, keeper } = site else {
                unreachable!()
            };
            let mut command = site.command(sandbox, "sh");
            command.args(["-ec", PRIVATE_FILES, "sh", ORCH, ORCHCTL, env!("CARGO_MANIFEST_DIR")]);
            run(command).await.unwrap();
            let machine = Self {
                site,
                address,
                root: format!("/proc/{keeper}/root"),
            };
            let key = KeyPair::generate().unwrap();
            let own = CertificateParams::new([address.to_string()])
                .unwrap()
                .signed_by(&key, &authority)
                .unwrap();
            machine.give("etcd-ca.pem", &authority.pem());
            machine.give("etcd.pem", &own.pem());
            machine.give("etcd.key", &key.serialize_pem());
            machine.give("orch", &format!("#!/bin/sh\nexec {PROGRAM} \"$@\""));
            machine.give("orchctl", "#!/bin/sh\nexec /run/drill/orchctl \"$@\"");
            machines.push(machine);
        }
        machines
    }

    /// Where the test finds a file of this host.
    pub(super) fn path(&self, path: &str) -> String {
        format!("{}{path}", self.root)
    }

    /// Puts a file into the working folder.
    pub(super) fn give(&self, name: &str, contents: &str) {
        let path = self.path(&format!("/run/drill/work/{name}"));
        std::fs::write(&path, contents).unwrap();
        std::fs::set_permissions(path, PermissionsExt::from_mode(0o755)).unwrap();
    }

    fn shell(&self, sandbox: &Sandbox, script: &str) -> Command {
        let mut command = self.site.command(sandbox, "sh");
        command.args([
            "-ec",
            &format!("cd /run/drill/work; PATH=/usr/local/bin:$PATH\n{script}"),
        ]);
        command
            .env("HOST", self.address.to_string())
            .env("ORCH_KUBECONFIG", "/var/lib/orch/admin.kubeconfig");
        command
            .env("ORCH_AGENT_CPU", "4")
            .env("ORCH_AGENT_MEMORY", "8Gi")
            .env("ORCH_AGENT_DOCKER", "off");
        command
    }

    /// What the script prints: if it succeeds, or else as the error.
    pub(super) async fn attempt(&self, sandbox: &Sandbox, script: &str) -> Result<String, String> {
        let name = format!("shell-{}", self.address);
        let earlier = std::fs::read(sandbox.path(&format!("{name}.log"))).map_or(0, |log| log.len());
        let mut shell = Process::spawn(sandbox, self.site, &name, self.shell(sandbox, script));
        let began = Instant::now();
        while shell.is_running() {
            // A rollout of the whole control plane takes longer than other commands.
            assert!(began.elapsed() < 3 * PATIENCE, "{script} hangs");
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        let printed = shell.output().split_off(earlier);
        if shell.exit().await.success() {
            Ok(printed)
        } else {
            Err(printed)
        }
    }

    pub(super) async fn run(&self, sandbox: &Sandbox, script: &str) -> String {
        self.attempt(sandbox, script)
            .await
            .unwrap_or_else(|printed| panic!("{script}\n{printed}"))
    }

    pub(super) fn spawn(&self, sandbox: &Sandbox, name: &str, command: &str) -> Process {
        let name = format!("{name}-{}", self.address);
        Process::spawn(
            sandbox,
            self.site,
            &name,
            self.shell(sandbox, &format!("exec {command}")),
        )
    }
}
