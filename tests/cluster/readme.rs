//! The commands in the README, in its order, as a newcomer types them.

use crate::harness::*;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn commands() -> Vec<String> {
    let readme = std::fs::read_to_string(format!("{ROOT}/README.md")).unwrap();
    let blocks = readme
        .split("```sh\n")
        .skip(1)
        .map(|rest| rest.split("```").next().unwrap().replace("\\\n", ""));
    let lines = blocks.flat_map(|block| block.lines().map(String::from).collect::<Vec<_>>());
    lines
        .filter(|line| !line.is_empty() && !line.starts_with('#'))
        .collect()
}

#[tokio::test]
async fn the_commands_in_the_readme_work() {
    let sandbox = Sandbox::new();
    let [dev, server] = [(); 2].map(|()| Site::Loopback.listen_address(API_PORT).to_string());
    std::os::unix::fs::symlink(format!("{ROOT}/manifests"), sandbox.path("manifests")).unwrap();
    let programs = std::path::Path::new(ORCH).parent().unwrap().display();
    let shell = |line: &str| {
        let mut command = sandbox.command("sh");
        command
            .args(["-c", &format!("exec {line}")])
            .current_dir(sandbox.path(""));
        command
            .env("PATH", format!("{programs}:/usr/bin:/bin"))
            .env("ORCH_DEV_LISTEN", &dev);
        command.env("DOCKER_HOST", format!("unix://{}", sandbox.path("no-docker.sock")));
        command
    };
    let mut running = Vec::new();
    let mut printed = String::new();
    for written in commands() {
        // This build stands in for cargo's, and the test's own folder and ports for the machine's.
        let line = written.replace("cargo run --", "orch").replace("/var/lib/", "");
        let line = line.replace("0.0.0.0:7443", &server).replace("10.0.0.1", &server);
        let addresses = line
            .split([' ', '/', ',', '='])
            .filter_map(|word| word.split(':').next()?.parse().ok());
        assert!(
            addresses
                .into_iter()
                .all(|address: std::net::Ipv4Addr| address.is_loopback()),
            "{line}"
        );
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            ["tests/run"] | ["cargo", "build"] | ["cargo", "install", "--locked", "--path", "."] => {}
            ["export", r#"PATH="$PWD/target/debug:$PATH""#] => {}
            ["orch", role @ ("dev" | "server" | "agent"), ..] => {
                let process = Process::spawn(&sandbox, Site::Loopback, role, shell(&line));
                match role {
                    "dev" => process.prints("Hello from").await,
                    "server" => {
                        process.prints("join-token are ready").await;
                        std::fs::copy(sandbox.path("orch/join-token"), sandbox.path("join-token")).unwrap();
                    }
                    _ => {
                        let list = || shell("orchctl --kubeconfig orch/admin.kubeconfig get nodes");
                        until("the node is ready", async || {
                            run(list()).await.unwrap().contains(" Ready ")
                        })
                        .await;
                    }
                }
                running.push(process);
            }
            ["orchctl", ..] => {
                printed += &run(shell(&line))
                    .await
                    .unwrap_or_else(|error| panic!("{written}: {error}"))
            }
            _ => panic!("this test does not know how to run `{written}`"),
        }
    }
    assert!(running.len() == 3 && running.iter_mut().all(Process::is_running));
    assert!(
        ["example", "Running", "Ready"]
            .iter()
            .all(|word| printed.contains(word)),
        "{printed}"
    );
}
