//! Drives real supervisors. This binary is also the program that they run as: see [`play_a_part`].
#![allow(clippy::unwrap_used)]

mod confinement;
mod fixture;
mod lifetimes;
mod load;
mod logs;
mod protocol;
mod sockets;
mod tasks;

use std::path::Path;

use orch_supervisor::Lifetime;

use crate::fixture::{launcher, shell_task};

/// Does nothing as a test. Run with a part and a folder as its last arguments, it plays that part.
#[test]
fn play_a_part() {
    let arguments: Vec<String> = std::env::args().collect();
    let [.., part, folder] = arguments.as_slice() else {
        return;
    };
    let folder = Path::new(folder);
    match part.as_str() {
        "as-supervisor" => {
            let outcome = orch_supervisor::serve(folder).inspect_err(|error| eprintln!("{error}"));
            std::process::exit(outcome.is_err().into());
        }
        "as-independent-agent" => agent(folder, Lifetime::Independent),
        "as-tied-agent" => agent(folder, Lifetime::TiedToAgent),
        _ => {}
    }
}

/// Runs the script in `root` as the task `main`, and waits to be killed.
#[tokio::main(flavor = "current_thread")]
async fn agent(root: &Path, lifetime: Lifetime) {
    let connection = orch_supervisor::Supervisor::connect(&fixture::folder(root), &launcher(), lifetime)
        .await
        .unwrap();
    connection
        .supervisor
        .start(shell_task(root, "main", ". ./script"))
        .await
        .unwrap();
    std::fs::write(root.join("supervisor"), format!("{}\n", connection.supervisor.pid())).unwrap();
    tokio::time::sleep(fixture::DEADLINE).await;
}
