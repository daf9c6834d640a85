//! The units and their settings. `guest.rs` has systemd run them.

use std::fs;

use super::*;

/// Copies a file of `deploy/systemd` into the sandbox, with its paths and addresses moved there too.
fn localized(sandbox: &Sandbox, name: &str, addresses: &[(&str, &str)]) -> String {
    let mut text = fs::read_to_string(format!("{ROOT}/deploy/systemd/{name}")).unwrap();
    let folder = sandbox.path("");
    let program = format!("\"{ORCH}\"");
    let paths = [
        ("/etc/orch/", &*folder),
        ("/var/lib/", &folder),
        ("/usr/local/bin/orch", &program),
    ];
    for (written, local) in paths.iter().chain(addresses) {
        text = text.replace(written, local);
    }
    assert!(
        !text.contains("0.0.0."),
        "{name} names an address that is not this test's:\n{text}"
    );
    fs::write(sandbox.path(name), &text).unwrap();
    text
}

#[tokio::test]
#[ignore = "needs systemd-analyze"]
async fn systemd_finds_no_fault_in_the_units() {
    let sandbox = Sandbox::new();
    for unit in ["orch-server.service", "orch-tasks.service", "orch-agent.service"] {
        localized(&sandbox, unit, &[]);
        let output = sandbox
            .command("systemd-analyze")
            .args(["verify", &sandbox.path(unit)])
            .output()
            .unwrap();
        // A misspelt setting is only a warning.
        let complaints = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success() && !complaints.contains(unit), "{complaints}");
    }
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn the_units_commands_form_a_cluster_whose_tasks_outlive_the_agent() {
    let sandbox = Sandbox::new();
    let [api, client, peer] =
        [API_PORT, ETCD_CLIENT_PORT, ETCD_PEER_PORT].map(|port| Site::Loopback.listen_address(port).to_string());
    write_certificates(&sandbox.path("etcd"), "127.0.0.1");
    let line = format!(
        "--listen-client-urls https://{client} --advertise-client-urls https://{client} --listen-peer-urls http://{peer}
        --cert-file tls.crt --key-file tls.key --client-cert-auth --trusted-ca-file ca.crt"
    );
    let mut etcd = sandbox.command("etcd");
    etcd.args(line.split_whitespace()).current_dir(sandbox.path("etcd"));
    let _etcd = Process::spawn(&sandbox, Site::Loopback, "etcd", etcd);
    let start = |role: &str| {
        let addresses = [
            (", https://10.0.0.2:2379, https://10.0.0.3:2379", ""),
            (", https://10.0.0.2:7443, https://10.0.0.3:7443", ""),
            ("10.0.0.1:2379", &client),
            ("10.0.0.1:7443", &api),
            ("0.0.0.0:7443", &api),
        ];
        assert!(!localized(&sandbox, &format!("{role}.yaml"), &addresses).contains("10.0."));
        let unit = localized(&sandbox, &format!("orch-{role}.service"), &[]);
        let line = unit.lines().find_map(|line| line.strip_prefix("ExecStart=")).unwrap();
        let mut command = sandbox.command("sh");
        command.args(["-c", &format!("exec {line}")]);
        Process::spawn(&sandbox, Site::Loopback, role, command)
    };
    let orchctl = |arguments: &[&str]| {
        let mut command = sandbox.command(ORCHCTL);
        command
            .env("ORCH_KUBECONFIG", sandbox.path("orch/admin.kubeconfig"))
            .args(arguments);
        command
    };
    let server = start("server");
    server.prints("join-token are ready").await;
    fs::copy(sandbox.path("orch/join-token"), sandbox.path("join-token")).unwrap();
    let mut agent = start("agent");
    forms(orchctl, 1, 1).await;
    finish_in_time(orchctl(&["apply", "-f", &format!("{ROOT}/manifests/hello.yaml")])).await;
    let tasks = async || {
        listed(orchctl, "allocations")
            .await
            .first()
            .map(|first| first["status"]["tasks"].clone())
    };
    let pid = eventually("the task runs", async || tasks().await?[0]["pid"].as_u64()).await;

    // With this setting, a restart signals the agent alone.
    assert!(localized(&sandbox, "orch-agent.service", &[]).contains("\nKillMode=process\n"));
    agent.terminate().await;
    agent.start();
    runs_a_job(orchctl).await;
    assert!(is_alive(pid as u32));
    assert_eq!(tasks().await.unwrap()[0]["pid"], pid);
}
