//! Runs a command beside a process task, as a child of the agent.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt};
use orch_supervisor::{Context, Hierarchy};
use rustix::fs::OFlags;
use rustix::process::{Pid, Signal};
use rustix::pty::OpenptFlags;
use rustix::termios::Winsize;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::net::unix::pipe;
use tokio::process::{Child, Command};
use tokio_util::sync::CancellationToken;

use crate::drivers::{DriverError, Exec, ExecOptions, Output, Terminal};

/// How long output may pause once the command has ended. What it left running may hold the pipe for ever.
const LINGER: Duration = Duration::from_millis(200);

/// Kills the command and all that it has started, unless it has been waited for.
struct KillOnDrop(Child);

impl Drop for KillOnDrop {
    fn drop(&mut self) {
        // Here and now: once the child is dropped, its pid may come to name another process.
        if let Some(pid) = self.0.id() {
            orch_supervisor::kill_family(pid);
        }
    }
}

pub(super) fn spawn(context: &Context, cgroups: Option<&Hierarchy>, options: &ExecOptions) -> io::Result<Exec> {
    let (program, arguments) = options.command.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    let mut command = Command::new(program);
    context.apply(command.args(arguments).as_std_mut(), cgroups, options.tty)?;
    let terminal = if options.tty {
        let (ours, theirs) = open_terminal()?;
        command
            .env("TERM", "xterm")
            .stdin(theirs.try_clone()?)
            .stdout(theirs.try_clone()?)
            .stderr(theirs);
        Some(ours)
    } else {
        let stdin = if options.stdin { Stdio::piped() } else { Stdio::null() };
        command.stdin(stdin).stdout(Stdio::piped()).stderr(Stdio::piped());
        None
    };
    let mut group = KillOnDrop(command.spawn()?);
    let stdin = group.0.stdin.take();
    let stdout = group.0.stdout.take();
    let stderr = group.0.stderr.take();
    let ended = CancellationToken::new();
    let on_end = ended.clone().drop_guard();
    let leader = group.0.id().and_then(|pid| Pid::from_raw(pid.cast_signed()));
    let leaves_nothing = options.leaves_nothing;
    let exit = async move {
        let mut group = group;
        let _on_end = on_end;
        let status = group
            .0
            .wait()
            .await
            .map_err(DriverError::system("wait for the command"))?;
        if leaves_nothing && let Some(leader) = leader {
            let _ = rustix::process::kill_process_group(leader, Signal::KILL);
        }
        Ok(status.code().unwrap_or(128 + status.signal().unwrap_or(0)))
    }
    .boxed();
    let Some(terminal) = terminal else {
        let stdout = stdout.map(|pipe| chunks(pipe, Output::Stdout, ended.clone()));
        let stderr = stderr.map(|pipe| chunks(pipe, Output::Stderr, ended));
        let output = futures::stream::select_all(stdout.into_iter().chain(stderr)).boxed();
        return Ok(Exec {
            stdin: stdin.map(|pipe| Box::pin(pipe) as _),
            output,
            terminal: Terminal(None),
            exit,
        });
    };
    let input = pipe::Sender::from_owned_fd_unchecked(terminal.try_clone()?)?;
    let output = chunks(
        pipe::Receiver::from_owned_fd_unchecked(terminal.try_clone()?)?,
        Output::Stdout,
        ended,
    );
    let resize = move |ws_col, ws_row| {
        let _ = rustix::termios::tcsetwinsize(
            &terminal,
            Winsize {
                ws_col,
                ws_row,
                ws_xpixel: 0,
                ws_ypixel: 0,
            },
        );
        std::future::ready(()).boxed()
    };
    let stdin = options.stdin.then(|| Box::pin(input) as _);
    Ok(Exec {
        stdin,
        output,
        terminal: Terminal(Some(Arc::new(resize))),
        exit,
    })
}

/// Our end, which does not block, and the command's.
fn open_terminal() -> io::Result<(OwnedFd, OwnedFd)> {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let ours = rustix::pty::openpt(flags)?;
    rustix::pty::unlockpt(&ours)?;
    rustix::fs::fcntl_setfl(&ours, OFlags::NONBLOCK)?;
    let theirs = rustix::pty::ioctl_tiocgptpeer(&ours, flags)?;
    Ok((ours, theirs))
}

fn chunks(
    source: impl AsyncRead + Send + Unpin + 'static,
    wrap: fn(Bytes) -> Output,
    ended: CancellationToken,
) -> BoxStream<'static, io::Result<Output>> {
    futures::stream::unfold((source, ended), move |(mut source, ended)| async move {
        let mut chunk = Vec::with_capacity(16 << 10);
        // A terminal reports its end as an error.
        let length = tokio::select! {
            biased;
            length = source.read_buf(&mut chunk) => length.unwrap_or(0),
            () = ended.cancelled().then(|()| tokio::time::sleep(LINGER)) => 0,
        };
        (length > 0).then(|| (Ok(wrap(chunk.into())), (source, ended)))
    })
    .boxed()
}
