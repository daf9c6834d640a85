//! Starts supervisors for agents, from a service of its own.
//!
//! systemd cannot start a service again while its cgroup has children with limits. So the tasks need a unit that is not
//! the agent's, and only a process in that unit can put them there without root. An agent connects, sends the
//! supervisor's command with a NUL after each word, and reads that supervisor's stderr.

use std::ffi::OsStr;
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::{UnixDatagram, UnixListener, UnixStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags};

use super::{ServeError, processes, setup};
use crate::{Hierarchy, Signal};

const REQUEST_PATIENCE: Duration = Duration::from_secs(5);
const LONGEST_REQUEST_BYTES: u64 = 16 << 10;

/// Returns after SIGTERM, once each supervisor has stopped its tasks.
pub fn serve_launches(socket: &Path) -> Result<(), ServeError> {
    let failed = |action| move |source| ServeError::System { action, source };
    let wakeup = setup::catch_signals().map_err(failed("catch signals"))?;
    Hierarchy::divide_own_service();
    if UnixStream::connect(socket).is_ok() {
        return Err(ServeError::AlreadyRunning(socket.into()));
    }
    let _ = std::fs::remove_file(socket);
    let listener = UnixListener::bind(socket).map_err(failed("listen on its socket"))?;
    listener.set_nonblocking(true).map_err(failed("listen on its socket"))?;
    if let Some(manager) = std::env::var_os("NOTIFY_SOCKET") {
        let told = UnixDatagram::unbound().and_then(|line| line.send_to(b"READY=1", manager));
        told.map_err(failed("tell systemd that it is ready"))?;
    }
    let mut supervisors = Vec::<Child>::new();
    while !setup::told_to_terminate() {
        let _ = rustix::event::poll(
            &mut [
                PollFd::new(&wakeup, PollFlags::IN),
                PollFd::new(&listener, PollFlags::IN),
            ],
            None,
        );
        let _ = rustix::io::read(wakeup, &mut [0; 8]);
        supervisors.retain_mut(|supervisor| matches!(supervisor.try_wait(), Ok(None)));
        let Ok((mut agent, _)) = listener.accept() else {
            continue;
        };
        match launch(&agent) {
            Ok(supervisor) => supervisors.push(supervisor),
            Err(error) => drop(write!(agent, "the launcher cannot start it: {error}")),
        }
    }
    drop(listener);
    for supervisor in &supervisors {
        let _ = processes::signal(supervisor.id(), Signal::TERM);
    }
    for supervisor in &mut supervisors {
        let _ = supervisor.wait();
    }
    Ok(())
}

fn launch(agent: &UnixStream) -> io::Result<Child> {
    if rustix::net::sockopt::socket_peercred(agent)?.uid != rustix::process::geteuid() {
        return Err(io::Error::other("it serves only agents of its own user"));
    }
    let mut request = Vec::new();
    agent.set_read_timeout(Some(REQUEST_PATIENCE))?;
    agent.take(LONGEST_REQUEST_BYTES).read_to_end(&mut request)?;
    let mut words = request
        .strip_suffix(b"\0")
        .ok_or(io::ErrorKind::InvalidInput)?
        .split(|byte| *byte == 0)
        .map(OsStr::from_bytes);
    let mut command = Command::new(words.next().unwrap_or_default());
    command
        .args(words)
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(OwnedFd::from(agent.try_clone()?))
        .spawn()
}
