//! Process-wide state: session, limits, descriptors and signal handlers.
#![allow(unsafe_code)]

use std::fs::File;
use std::os::fd::{BorrowedFd, IntoRawFd};
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering};
use std::{io, mem, ptr};

use rustix::event::EventfdFlags;
use rustix::process::{Resource, Rlimit};

static WAKEUP: AtomicI32 = AtomicI32::new(-1);
static TERMINATE: AtomicBool = AtomicBool::new(false);

#[derive(Clone, Copy)]
pub(super) struct OpenFileLimits {
    pub own: u64,
    /// The limit that we were started with. A higher one breaks programs that use `select`.
    pub for_tasks: Rlimit,
}

pub(super) fn become_supervisor() -> io::Result<OpenFileLimits> {
    // Also when tied to the agent: Ctrl-C is for the agent, which then stops tasks in its own order. This fails only
    // for a group leader, that is, when run by hand from a shell.
    let _ = rustix::process::setsid();
    rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
    close_inherited_descriptors()?;
    let for_tasks = rustix::process::getrlimit(Resource::Nofile);
    let _ = rustix::process::setrlimit(
        Resource::Nofile,
        Rlimit {
            current: for_tasks.maximum,
            ..for_tasks
        },
    );
    Ok(OpenFileLimits {
        own: rustix::process::getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX),
        for_tasks,
    })
}

/// Otherwise they would leak into every task, and hold the agent's pipes and locks after its death.
fn close_inherited_descriptors() -> io::Result<()> {
    for entry in std::fs::read_dir("/proc/self/fd")? {
        let Some(descriptor @ 3..) = entry?.file_name().to_str().and_then(|name| name.parse().ok()) else {
            continue;
        };
        // SAFETY: Rust opens everything with close-on-exec, so nothing in this process owns a descriptor without it.
        unsafe {
            if libc::fcntl(descriptor, libc::F_GETFD) == 0 {
                libc::close(descriptor);
            }
        }
    }
    Ok(())
}

/// Lets go of the agent's working directory and stdio. The agent takes the end of stderr to mean that we listen, and
/// tasks inherit stdin.
pub(super) fn detach() -> io::Result<()> {
    std::env::set_current_dir("/")?;
    let null = File::options().read(true).write(true).open("/dev/null")?;
    rustix::stdio::dup2_stdin(&null)?;
    rustix::stdio::dup2_stdout(&null)?;
    Ok(rustix::stdio::dup2_stderr(&null)?)
}

/// Returns a descriptor that turns readable when a child ends or we are told to terminate. Unlike a signalfd, this
/// works even if the program has other threads.
pub(super) fn catch_signals() -> io::Result<BorrowedFd<'static>> {
    let wakeup = rustix::event::eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?.into_raw_fd();
    WAKEUP.store(wakeup, Ordering::SeqCst);
    let handler = on_signal as extern "C" fn(i32) as libc::sighandler_t;
    for (signal, handler) in [
        (libc::SIGCHLD, handler),
        (libc::SIGTERM, handler),
        (libc::SIGINT, handler),
        (libc::SIGHUP, libc::SIG_IGN),
        (libc::SIGPIPE, libc::SIG_IGN),
        (libc::SIGXFSZ, libc::SIG_IGN),
    ] {
        // SAFETY: all zeros is a valid `sigaction` with an empty mask, and the handler is async-signal-safe.
        let failed = unsafe {
            let mut action: libc::sigaction = mem::zeroed();
            action.sa_sigaction = handler;
            action.sa_flags = libc::SA_RESTART;
            libc::sigaction(signal, &action, ptr::null_mut()) != 0
        };
        if failed {
            return Err(io::Error::last_os_error());
        }
    }
    unblock_signals();
    // SAFETY: the descriptor is never closed.
    Ok(unsafe { BorrowedFd::borrow_raw(wakeup) })
}

pub(super) fn block_signals() {
    // SAFETY: all zeros is a valid signal set, and the pointers outlive the calls.
    unsafe {
        let mut all: libc::sigset_t = mem::zeroed();
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, ptr::null_mut());
    }
}

pub(super) fn unblock_signals() {
    // SAFETY: all zeros is a valid, empty signal set, and the pointer outlives the call.
    unsafe {
        let none: libc::sigset_t = mem::zeroed();
        libc::pthread_sigmask(libc::SIG_SETMASK, &none, ptr::null_mut());
    }
}

pub(super) fn told_to_terminate() -> bool {
    TERMINATE.swap(false, Ordering::SeqCst)
}

extern "C" fn on_signal(signal: i32) {
    if signal != libc::SIGCHLD {
        TERMINATE.store(true, Ordering::SeqCst);
    }
    // SAFETY: the descriptor was stored before the handler was installed, and is never closed.
    let wakeup = unsafe { BorrowedFd::borrow_raw(WAKEUP.load(Ordering::SeqCst)) };
    let _ = rustix::io::write(wakeup, &1_u64.to_ne_bytes());
}
