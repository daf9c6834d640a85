//! Child processes that can be killed, frozen and started again.

use std::fs::File;
use std::process::{Child, Command, ExitStatus};

use super::{PATIENCE, Sandbox, Signal, Site, eventually, process_table, until};

pub(crate) struct Process {
    pub(crate) name: String,
    command: Command,
    site: Site,
    log: String,
    child: Child,
}

impl Process {
    /// `command` must come from `site`. Both its output streams go to `NAME.log`.
    pub(crate) fn spawn(sandbox: &Sandbox, site: Site, name: &str, mut command: Command) -> Self {
        let log = sandbox.path(&format!("{name}.log"));
        let file = File::options().create(true).append(true).open(&log).unwrap();
        command.stdout(file.try_clone().unwrap()).stderr(file);
        let child = command
            .spawn()
            .unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
        Self {
            name: name.into(),
            command,
            site,
            log,
            child,
        }
    }

    pub(crate) fn pid(&self) -> u32 {
        self.child.id()
    }

    pub(crate) fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    pub(crate) fn signal(&self, signal: Signal) {
        // On a host our child is nsenter, which waits for the real program and passes no signal on.
        let children = process_table::living()
            .into_iter()
            .filter(|(_, parent)| *parent == self.pid());
        let program = children.map(|(pid, _)| pid).find(|_| self.site != Site::Loopback);
        process_table::send_signal(program.unwrap_or(self.pid()), signal);
    }

    /// Sends SIGKILL, and returns once the process is gone.
    pub(crate) fn kill(&mut self) {
        if self.is_running() {
            self.signal(Signal::KILL);
            // nsenter stops itself whenever its child is stopped.
            process_table::send_signal(self.pid(), Signal::CONT);
            self.child.wait().unwrap();
        }
    }

    /// Sends SIGTERM, and expects a clean exit.
    pub(crate) async fn terminate(&mut self) {
        self.signal(Signal::TERM);
        let status = self.exit().await;
        assert!(status.success(), "{} ended with {status}", self.name);
    }

    pub(crate) async fn exit(&mut self) -> ExitStatus {
        eventually(&format!("{} exits", self.name), async || self.child.try_wait().unwrap()).await
    }

    /// Runs the same command again.
    pub(crate) fn start(&mut self) {
        assert!(!self.is_running(), "{} is still running", self.name);
        self.child = self.command.spawn().unwrap();
    }

    /// Stops it cleanly, and runs another program with the same arguments. Only for a process on loopback.
    pub(crate) async fn restart_on(&mut self, sandbox: &Sandbox, program: &str) {
        self.terminate().await;
        let mut command = sandbox.command(program);
        command.args(self.command.get_args());
        *self = Self::spawn(sandbox, self.site, &self.name, command);
    }

    /// Kills it, and runs it again with further flags.
    pub(crate) fn restart_with(&mut self, flags: &[&str]) {
        self.kill();
        self.command.args(flags);
        self.start();
    }

    /// All that it has printed, over all its runs.
    pub(crate) fn output(&self) -> String {
        std::fs::read_to_string(&self.log).unwrap()
    }

    pub(crate) async fn prints(&self, text: &str) {
        until(&format!("{} prints {text:?}", self.name), async || {
            self.output().contains(text)
        })
        .await;
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

/// Runs a command to its end. Returns its standard output if it succeeds, and its standard error if it fails.
pub(crate) async fn run(command: Command) -> Result<String, String> {
    let shown = format!("{command:?}");
    let finishing = tokio::process::Command::from(command).kill_on_drop(true).output();
    let output = tokio::time::timeout(PATIENCE, finishing)
        .await
        .unwrap_or_else(|_| panic!("{shown} hangs"));
    let output = output.unwrap_or_else(|error| panic!("cannot run {shown}: {error}"));
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    if output.status.success() {
        Ok(text(&output.stdout))
    } else {
        Err(text(&output.stderr))
    }
}
