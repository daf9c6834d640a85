//! The release archive.

use super::*;

#[tokio::test]
async fn the_programs_in_the_archive_run_a_job_outside_the_checkout() {
    let sandbox = Sandbox::new();
    let archive = finish(script(&sandbox, "make-archive").args(["--output", "new folder"]));
    let archive = archive.trim_end();
    let sum = format!("{archive}.sha256");
    finish(
        sandbox
            .command("sha256sum")
            .args(["--check", &sum])
            .current_dir(sandbox.path("new folder")),
    );
    finish(sandbox.command("tar").args(["-xf", archive, "-C", &sandbox.path("")]));
    let folder = sandbox.path(&format!(
        "orch-{}-linux-{}",
        env!("CARGO_PKG_VERSION"),
        std::env::consts::ARCH
    ));
    for file in [
        "LICENSE",
        "docs/operators/packaging.md",
        "deploy/systemd/orch-agent.service",
        "charts/example/Chart.yaml",
    ] {
        assert!(std::fs::exists(format!("{folder}/{file}")).unwrap(), "{file}");
    }
    let program = |name: &str, arguments: &[&str]| {
        let mut command = sandbox.command(&format!("{folder}/bin/{name}"));
        command.args(arguments).current_dir(&folder);
        command
    };
    let address = Site::Loopback.listen_address(API_PORT).to_string();
    let command = program("orch", &["dev", "--listen", &address, "-f", "manifests/hello.yaml"]);
    let mut dev = Process::spawn(&sandbox, Site::Loopback, "dev", command);
    dev.prints("Hello from").await;
    runs_a_job(|arguments| program("orchctl", arguments)).await;
    dev.terminate().await;
}

#[tokio::test]
async fn the_scripts_refuse_bad_arguments() {
    let sandbox = Sandbox::new();
    for (name, arguments, complaint) in [
        ("make-archive", &["--from"][..], "usage:"),
        ("make-archive", &["--from", "/nowhere"], "does not hold the programs"),
        ("build-image", &["--tga", "x"], "usage:"),
        ("build-image", &["--add", "no-such-program"], "there is no program"),
    ] {
        let mut command = sandbox.command(&format!("{ROOT}/deploy/{name}"));
        command.args(arguments);
        let error = run(command).await.unwrap_err();
        assert!(error.contains(complaint), "{error}");
    }
}
