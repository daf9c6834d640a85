use std::collections::BTreeMap;
use std::fs;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use futures::TryStreamExt;
use orch_supervisor::{
    ConnectError, Connection, Exit, Launcher, Lifetime, LogError, LogOptions, LogSpec, StopPolicy, Supervisor, TaskId,
    TaskSpec, read_logs,
};
use rustix::process::{Pid, Signal};

pub(crate) const DEADLINE: Duration = Duration::from_secs(30);

/// A folder for one test. Dropping it ends the supervisor that serves it, and so its tasks.
pub(crate) struct Node(tempfile::TempDir);

pub(crate) fn launcher() -> Launcher {
    part("as-supervisor")
}

fn part(name: &str) -> Launcher {
    let arguments = ["--exact", "--nocapture", "play_a_part", name].map(Into::into).into();
    Launcher {
        program: std::env::current_exe().unwrap(),
        arguments,
        socket: None,
    }
}

/// Too deep for a socket address.
pub(crate) fn folder(root: &Path) -> PathBuf {
    root.join("deep".repeat(40))
}

pub(crate) fn shell_task(root: &Path, id: &str, script: &str) -> TaskSpec {
    TaskSpec {
        runs_to_completion: false,
        ports: None,
        id: TaskId::new(id),
        attempt: 1,
        command: ["sh", "-c", script].map(String::from).into(),
        environment: BTreeMap::new(),
        working_directory: root.into(),
        logs: LogSpec {
            directory: root.join("logs").join(id),
            max_files: 5,
            max_file_bytes: 10 << 20,
        },
        stop: StopPolicy::default(),
        confinement: orch_supervisor::Confinement::default(),
    }
}

impl Node {
    pub(crate) fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn folder(&self) -> PathBuf {
        folder(self.0.path())
    }

    pub(crate) fn task(&self, id: &str, script: &str) -> TaskSpec {
        shell_task(self.0.path(), id, script)
    }

    pub(crate) async fn try_connect(&self, lifetime: Lifetime) -> Result<Connection, ConnectError> {
        Supervisor::connect(&self.folder(), &launcher(), lifetime).await
    }

    pub(crate) async fn connect(&self) -> Connection {
        self.try_connect(Lifetime::Independent).await.unwrap()
    }

    pub(crate) fn command(&self, name: &str) -> Command {
        let Launcher { program, arguments, .. } = part(name);
        let mut command = Command::new(program);
        command.args(arguments).stdout(Stdio::null());
        command
    }

    /// An agent in a process group of its own, which runs `script`.
    pub(crate) fn spawn_agent(&self, name: &str, script: &str) -> Child {
        fs::write(self.path("script"), script).unwrap();
        self.command(name).arg(self.0.path()).process_group(0).spawn().unwrap()
    }

    /// Waits for a task to write a pid to the file.
    pub(crate) async fn pid_in(&self, name: &str) -> u32 {
        let read = || {
            fs::read_to_string(self.path(name))
                .ok()?
                .strip_suffix('\n')?
                .parse()
                .ok()
        };
        until(name, || read().is_some()).await;
        read().unwrap()
    }

    pub(crate) fn touch(&self, name: &str) {
        fs::write(self.path(name), "").unwrap();
    }

    pub(crate) async fn read(&self, id: &str, options: LogOptions) -> Result<Vec<u8>, LogError> {
        read_logs(self.path("logs").join(id), options, async {})
            .map_ok(Vec::from)
            .try_concat()
            .await
    }

    pub(crate) async fn text(&self, id: &str) -> String {
        String::from_utf8(self.read(id, LogOptions::default()).await.unwrap()).unwrap()
    }

    pub(crate) fn socket(&self) -> std::io::Result<std::os::unix::net::UnixStream> {
        let folder = fs::File::open(self.folder())?;
        let descriptor = std::os::fd::AsRawFd::as_raw_fd(&folder);
        let stream = std::os::unix::net::UnixStream::connect(format!("/proc/self/fd/{descriptor}/socket"))?;
        stream.set_read_timeout(Some(DEADLINE))?;
        Ok(stream)
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        let Ok(stream) = self.socket() else { return };
        let pid = rustix::net::sockopt::socket_peercred(&stream)
            .unwrap()
            .pid
            .as_raw_pid()
            .cast_unsigned();
        if pid != std::process::id() {
            kill(pid, Signal::TERM);
            let began = Instant::now();
            while is_alive(pid) && began.elapsed() < DEADLINE {
                std::thread::sleep(Duration::from_millis(2));
            }
        }
    }
}

pub(crate) async fn run(connection: &mut Connection, spec: TaskSpec) -> Exit {
    let id = connection.supervisor.start(spec).await.unwrap().id;
    let (ended, exit) = next_exit(connection).await.unwrap();
    assert_eq!(ended, id);
    exit
}

pub(crate) async fn next_exit(connection: &mut Connection) -> Option<(TaskId, Exit)> {
    tokio::time::timeout(DEADLINE, connection.exits.next()).await.unwrap()
}

pub(crate) async fn until(what: &str, mut condition: impl FnMut() -> bool) {
    let began = Instant::now();
    while !condition() {
        assert!(began.elapsed() < DEADLINE, "gave up waiting for {what}");
        tokio::time::sleep(Duration::from_millis(2)).await;
    }
}

/// Shell code that waits for [`Node::touch`].
pub(crate) fn await_file(name: &str) -> String {
    format!("until [ -e {name} ]; do sleep 0.01; done")
}

pub(crate) fn is_alive(pid: u32) -> bool {
    fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

pub(crate) fn pid(number: u32) -> Pid {
    Pid::from_raw(number.cast_signed()).unwrap()
}

pub(crate) fn kill(number: u32, signal: Signal) {
    let _ = rustix::process::kill_process(pid(number), signal);
}
