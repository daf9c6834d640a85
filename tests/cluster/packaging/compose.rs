//! The Compose file, on a real engine.

use super::image::Image;
use super::*;

#[tokio::test]
#[ignore = "needs Docker, docker-compose, etcd and busybox-static"]
async fn the_compose_cluster_runs_a_job_and_outlives_a_server() {
    let sandbox = Sandbox::new();
    let image = Image::build(&sandbox);
    let port = Site::Loopback.listen_address(API_PORT).port().to_string();
    let compose = |arguments: &[&str]| {
        let mut command = sandbox.command("docker-compose");
        command
            .env("ORCH_IMAGE", &image.name)
            .env("ETCD_IMAGE", &image.name)
            .env("ORCH_PORT", &port);
        command
            .args(["-p", &image.prefix, "-f", &format!("{ROOT}/deploy/compose.yaml")])
            .args(arguments);
        command
    };
    let orchctl_on = |server| {
        let container = finish(&mut compose(&["ps", "-q", server]));
        let sandbox = &sandbox;
        move |arguments: &[&str]| {
            let mut command = sandbox.command("docker");
            command
                .args(["exec", "-i", container.trim(), "orchctl"])
                .args(arguments);
            command
        }
    };
    finish(&mut compose(&["up", "-d"]));
    forms(orchctl_on("server-1"), 3, 2).await;

    // From the host, as the docs have it.
    let kubeconfig = finish(&mut compose(&[
        "exec",
        "-T",
        "server-1",
        "cat",
        "/var/lib/orch/admin.kubeconfig",
    ]));
    let path = sandbox.path("compose.kubeconfig");
    std::fs::write(&path, kubeconfig.replace("server-1:7443", &format!("127.0.0.1:{port}"))).unwrap();
    runs_a_job(|arguments| {
        let mut command = sandbox.command(ORCHCTL);
        command.env("ORCH_KUBECONFIG", &path).args(arguments);
        command
    })
    .await;

    finish(&mut compose(&["stop", "server-1", "etcd-1"]));
    runs_a_job(orchctl_on("server-2")).await;
}

#[test]
fn the_default_images_are_those_of_this_version() {
    let version = env!("CARGO_PKG_VERSION");
    for (file, text) in [
        ("deploy/compose.yaml", format!(":-orch:{version}}}")),
        ("charts/orch-kubernetes/Chart.yaml", format!("appVersion: {version}\n")),
    ] {
        assert!(
            std::fs::read_to_string(format!("{ROOT}/{file}"))
                .unwrap()
                .contains(&text),
            "{file}"
        );
    }
}
