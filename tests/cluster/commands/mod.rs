//! orchctl's commands, and the calls to agents behind some of them.

mod contexts;
mod describe;
mod diagnosis;
mod exec;
mod mistakes;
mod objects;
mod routes;
mod secrets;
mod task_control;
mod terminal;

use std::process::{Command, Stdio};

use tokio::io::AsyncWriteExt;

use crate::harness::*;

struct Outcome {
    code: i32,
    bytes: Vec<u8>,
    out: String,
    errors: String,
}

/// Runs a command to its end, with this on its standard input.
async fn outcome(command: Command, input: &[u8]) -> Outcome {
    let shown = format!("{command:?}");
    let mut command = tokio::process::Command::from(command);
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .kill_on_drop(true);
    let mut child = command.spawn().unwrap();
    let mut stdin = child.stdin.take().unwrap();
    // A command need not read its input.
    let writing = async move { drop(stdin.write_all(input).await) };
    let both = tokio::time::timeout(PATIENCE, async { tokio::join!(writing, child.wait_with_output()) });
    let output = both.await.unwrap_or_else(|_| panic!("{shown} hangs")).1.unwrap();
    let [out, errors] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes).into_owned());
    Outcome {
        code: output.status.code().unwrap(),
        bytes: output.stdout,
        out,
        errors,
    }
}

fn words(line: &str) -> Vec<&str> {
    line.split(' ').collect()
}

/// What orchctl prints. It must succeed.
async fn say(cluster: &Cluster, line: &str) -> String {
    cluster.orchctl(&words(line)).await
}

async fn feed(cluster: &Cluster, line: &str, input: &str) -> Outcome {
    outcome(cluster.orchctl_command(&words(line)), input.as_bytes()).await
}

/// What orchctl complains of. It must fail.
async fn complaint(cluster: &Cluster, line: &str) -> String {
    run(cluster.orchctl_command(&words(line))).await.expect_err(line)
}

/// kubectl or orchctl, as an administrator of one server.
fn client_of(cluster: &Cluster, server: &Server, program: &str) -> Command {
    let mut command = cluster.sandbox.command(program);
    command.args(["--kubeconfig", &server.file("admin.kubeconfig")]);
    command
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}
