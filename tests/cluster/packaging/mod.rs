//! What `deploy/` and the chart for Kubernetes make, run as a user would run it.

mod archive;
mod balancer;
mod compose;
mod guest;
mod image;
mod kubelet;
mod kubernetes;
mod systemd;

use std::process::Command;

use crate::harness::*;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// What it prints. It must succeed. It may take long, as it copies or packs the programs.
fn finish(command: &mut Command) -> String {
    let output = command
        .output()
        .unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    assert!(
        output.status.success(),
        "{command:?}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap()
}

/// A script in `deploy/`, given this build's programs. Without their symbols they take half as long to pack.
fn script(sandbox: &Sandbox, name: &str) -> Command {
    let folder = sandbox.path("built programs");
    std::fs::create_dir(&folder).unwrap();
    for (program, name) in [(ORCH, "orch"), (ORCHCTL, "orchctl")] {
        finish(
            sandbox
                .command("strip")
                .args([program, "-o", &format!("{folder}/{name}")]),
        );
    }
    let mut command = sandbox.command(&format!("{ROOT}/deploy/{name}"));
    command.args(["--from", &folder]).current_dir(sandbox.path(""));
    command
}

/// Runs `manifests/batch.yaml` to its end, and reads what its three tasks printed.
async fn runs_a_job(orchctl: impl Fn(&[&str]) -> Command) {
    let mut apply = orchctl(&["apply", "-f", "-", "--wait"]);
    apply.stdin(std::fs::File::open(format!("{ROOT}/manifests/batch.yaml")).unwrap());
    assert!(finish_in_time(apply).await.contains("squares"));
    let logs = finish_in_time(orchctl(&["logs", "squares"])).await;
    assert!(
        logs.contains("add up to 338350") && logs.matches("add up to").count() == 3,
        "{logs}"
    );
    finish_in_time(orchctl(&["delete", "job", "squares"])).await;
}

async fn finish_in_time(command: Command) -> String {
    let shown = format!("{command:?}");
    run(command).await.unwrap_or_else(|error| panic!("{shown}: {error}"))
}

/// The items of `orchctl get KIND -o json`, or none while that fails.
async fn listed(orchctl: impl Fn(&[&str]) -> Command, kind: &str) -> Vec<serde_json::Value> {
    let text = run(orchctl(&["get", kind, "-o", "json"])).await.unwrap_or_default();
    let list: serde_json::Value = serde_json::from_str(&text).unwrap_or_default();
    list["items"].as_array().cloned().unwrap_or_default()
}

/// Waits until there are this many API servers and ready nodes, and every controller has a leader.
async fn forms(orchctl: impl Fn(&[&str]) -> Command, servers: usize, nodes: usize) {
    until("the cluster has formed", async || {
        let count = async |kind, pointer, holds: fn(&str) -> bool| {
            let items = listed(&orchctl, kind).await;
            items
                .iter()
                .filter_map(|item| item.pointer(pointer)?.as_str())
                .filter(|text| holds(text))
                .count()
        };
        count("members", "/spec/component", |name| {
            name == orch_api::Member::API_SERVER
        })
        .await
            == servers
            && count("leases", "/spec/holder", |holder| !holder.is_empty()).await == orch_api::ControllerName::ALL.len()
            && count("nodes", "/status/phase", |phase| phase == "Ready").await == nodes
    })
    .await;
}

/// Writes `ca.crt`, and `tls.crt` and `tls.key` for a server of this name or its clients.
fn write_certificates(folder: &str, name: &str) {
    use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(DnType::CommonName, "etcd authority");
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    let key = KeyPair::generate().unwrap();
    let certificate = CertificateParams::new([name.to_owned()])
        .unwrap()
        .signed_by(&key, &authority)
        .unwrap();
    std::fs::create_dir_all(folder).unwrap();
    for (file, text) in [
        ("ca.crt", authority.pem()),
        ("tls.crt", certificate.pem()),
        ("tls.key", key.serialize_pem()),
    ] {
        std::fs::write(format!("{folder}/{file}"), text).unwrap();
    }
}
