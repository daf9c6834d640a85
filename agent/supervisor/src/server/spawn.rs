//! Starts a process the way `posix_spawn` does, with a child that borrows our memory until it executes the program.
//!
//! `posix_spawn` itself cannot run code in the child, and `std::process::Command` forks as soon as it has to. The
//! child must enter itself in the task table, take on its confinement and lower its descriptor limit.
#![allow(unsafe_code)]

use std::ffi::{CString, c_char, c_int, c_void};
use std::fs::File;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::{io, ptr};

use rustix::io::Errno;
use rustix::process::{Pid, Resource, Rlimit, WaitOptions};

use super::setup;
use crate::{Confinement, Signal, StartError, StartErrorKind, TaskSpec, cgroup};

const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";
/// Far more than the child uses. Pages that it does not touch cost nothing.
const STACK_BYTES: usize = 256 << 10;
/// As `sd_listen_fds` expects.
const FIRST_SOCKET: RawFd = 3;

pub(super) struct ChildSetup<'a> {
    pub stdout: OwnedFd,
    pub stderr: OwnedFd,
    /// One for each of [`TaskSpec::sockets`].
    pub sockets: Vec<BorrowedFd<'a>>,
    pub cgroup_procs: Vec<File>,
    pub open_files: Rlimit,
    pub dies_with_supervisor: bool,
    /// Runs in the child, just before the program. It must not panic.
    pub register: &'a mut dyn FnMut() -> io::Result<()>,
}

#[derive(Clone, Copy)]
pub(super) enum Step {
    Prepare,
    Limit,
    Mount,
    JoinNetwork,
    ChangeUser,
    EnterDirectory,
    Register,
    Execute,
}

struct Child<'a> {
    child_setup: ChildSetup<'a>,
    confinement: &'a Confinement,
    /// Copies that lie above the descriptors that they are to become, so that none replaces another.
    sockets: Vec<OwnedFd>,
    /// Only the child knows its pid in time.
    listen_pid: CString,
    directory: CString,
    candidates: Vec<CString>,
    arguments: Vec<*const c_char>,
    environment: Vec<*const c_char>,
    failure: Option<(Step, io::Error)>,
}

/// Returns the pid once the program is executing.
pub(super) fn spawn<'a>(spec: &'a TaskSpec, child_setup: ChildSetup<'a>) -> Result<u32, StartError> {
    validate(spec)?;
    let arguments = c_strings(spec.command.iter().cloned())?;
    let environment = c_strings(variables(spec))?;
    let above = FIRST_SOCKET + child_setup.sockets.len() as RawFd;
    let copies = child_setup
        .sockets
        .iter()
        .map(|socket| rustix::io::fcntl_dupfd_cloexec(socket, above));
    let sockets = copies
        .collect::<Result<_, _>>()
        .map_err(|errno| describe(spec, Step::Prepare, &errno.into()))?;
    let pointers = |strings: &[CString]| {
        strings
            .iter()
            .map(|string| string.as_ptr())
            .chain([ptr::null()])
            .collect()
    };
    let mut child = Child {
        child_setup,
        confinement: &spec.confinement,
        sockets,
        listen_pid: CString::default(),
        directory: c_string(spec.working_directory.as_os_str().as_bytes())?,
        candidates: c_strings(candidates(spec))?,
        arguments: pointers(&arguments),
        environment: pointers(&environment),
        failure: None,
    };
    // In units of 16 bytes, which is how a stack must be aligned.
    let mut stack = Vec::<u128>::with_capacity(STACK_BYTES / 16);
    let stack_top = stack.spare_capacity_mut().as_mut_ptr_range().end;

    // Our handlers must not run in the child, where they would act on our memory.
    setup::block_signals();
    let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
    // SAFETY: CLONE_VFORK suspends this thread until the child executes or exits, so the child has `child`, `stack`
    // and our thread-local storage to itself, and they outlive its use of them.
    let pid = unsafe { libc::clone(run_child, stack_top.cast(), flags, (&raw mut child).cast()) };
    let clone_error = io::Error::last_os_error();
    setup::unblock_signals();

    if pid <= 0 {
        return Err(describe(spec, Step::Prepare, &clone_error));
    }
    let Some((step, error)) = child.failure else {
        return Ok(pid.cast_unsigned());
    };
    let _ = rustix::process::waitpid(Pid::from_raw(pid), WaitOptions::empty());
    Err(describe(spec, step, &error))
}

extern "C" fn run_child(child: *mut c_void) -> c_int {
    // SAFETY: `spawn` passes its `Child`, and is suspended.
    let child = unsafe { &mut *child.cast::<Child>() };
    child.failure = Some(
        child
            .prepare()
            .err()
            .unwrap_or_else(|| (Step::Execute, child.execute())),
    );
    // SAFETY: exits without running the handlers and destructors, which belong to the parent.
    unsafe { libc::_exit(127) }
}

impl Child<'_> {
    fn prepare(&mut self) -> Result<(), (Step, io::Error)> {
        let failed = |step| move |errno: Errno| (step, errno.into());
        let child_setup = &mut self.child_setup;
        rustix::process::setsid().map_err(failed(Step::Prepare))?;
        rustix::stdio::dup2_stdout(&child_setup.stdout).map_err(failed(Step::Prepare))?;
        rustix::stdio::dup2_stderr(&child_setup.stderr).map_err(failed(Step::Prepare))?;
        (child_setup.register)().map_err(|error| (Step::Register, error))?;
        crate::confinement::drop_oom_protection();
        if let Some(path) = &self.confinement.network {
            let entered = File::open(path).and_then(|namespace| crate::confinement::enter_network(&namespace));
            entered.map_err(|error| (Step::JoinNetwork, error))?;
        }
        self.confinement.view.enter().map_err(|error| (Step::Mount, error))?;
        cgroup::join(&child_setup.cgroup_procs).map_err(|error| (Step::Limit, error))?;
        if let Some(identity) = &self.confinement.identity {
            identity.assumer()().map_err(|error| (Step::ChangeUser, error))?;
        }
        // After the change of user, which clears the signal, and decides where the task may go.
        if child_setup.dies_with_supervisor {
            rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::KILL))
                .map_err(failed(Step::Prepare))?;
        }
        rustix::process::chdir(self.directory.as_c_str()).map_err(failed(Step::EnterDirectory))?;
        self.pass_sockets().map_err(|error| (Step::Prepare, error))?;
        // After the steps that open a file while all our descriptors are still open.
        rustix::process::setrlimit(Resource::Nofile, self.child_setup.open_files).map_err(failed(Step::Prepare))?;
        let default_action = [0_u64; 4];
        for signal in 1..=Signal::HIGHEST {
            // SAFETY: all zeros is the kernel's `sigaction` for SIG_DFL. The C library's wrapper would refuse the
            // signals that it reserves, and its own `posix_spawn` leaves those ignored.
            unsafe {
                libc::syscall(
                    libc::SYS_rt_sigaction,
                    signal,
                    &raw const default_action,
                    0_usize,
                    8_usize,
                )
            };
        }
        setup::unblock_signals();
        Ok(())
    }

    /// It replaces the child's copies of our own descriptors, so no step that uses one may follow.
    fn pass_sockets(&mut self) -> io::Result<()> {
        if self.sockets.is_empty() {
            return Ok(());
        }
        for (target, socket) in (FIRST_SOCKET..).zip(&self.sockets) {
            // SAFETY: the child has a descriptor table of its own, so this closes nothing of the parent's.
            if unsafe { libc::dup2(socket.as_raw_fd(), target) } < 0 {
                return Err(io::Error::last_os_error());
            }
        }
        self.listen_pid = CString::new(format!("LISTEN_PID={}", std::process::id()))?;
        self.environment.insert(0, self.listen_pid.as_ptr());
        Ok(())
    }

    /// Returns only on failure.
    fn execute(&self) -> io::Error {
        let mut reason = io::Error::from(Errno::NOENT);
        for candidate in &self.candidates {
            // SAFETY: both arrays end with a null pointer, and point at strings that `spawn` keeps alive.
            unsafe { libc::execve(candidate.as_ptr(), self.arguments.as_ptr(), self.environment.as_ptr()) };
            let error = io::Error::last_os_error();
            match Errno::from_io_error(&error) {
                Some(Errno::NOENT | Errno::NOTDIR) => {}
                Some(Errno::ACCESS) => reason = error,
                _ => return error,
            }
        }
        reason
    }
}

fn validate(spec: &TaskSpec) -> Result<(), StartError> {
    let id = spec.id.as_str();
    let problem = if !(1..=255).contains(&id.len()) || id.contains(char::is_control) {
        "a task's id must have 1 to 255 bytes and no control characters".into()
    } else if spec.command.first().is_none_or(String::is_empty) {
        "the command is empty".into()
    } else if let Some(name) = spec
        .environment
        .keys()
        .find(|name| name.is_empty() || name.contains('='))
    {
        format!("{name:?} cannot name an environment variable")
    } else if spec.working_directory.is_relative() || spec.logs.directory.is_relative() {
        "the working directory and the log folder must be absolute".into()
    } else {
        return Ok(());
    };
    Err(StartError::invalid(problem))
}

/// All but `LISTEN_PID`. Those about sockets are not in the spec, and so not in commands that run beside the task.
fn variables(spec: &TaskSpec) -> Vec<String> {
    let mut variables = spec.environment.clone();
    let names = Vec::from_iter(spec.sockets().iter().map(|socket| socket.name.as_str()));
    if !names.is_empty() {
        variables.remove("LISTEN_PID");
        variables.insert("LISTEN_FDS".into(), names.len().to_string());
        variables.insert("LISTEN_FDNAMES".into(), names.join(":"));
    }
    variables
        .iter()
        .map(|(name, value)| format!("{name}={value}"))
        .collect()
}

fn program(spec: &TaskSpec) -> &str {
    spec.command.first().map_or("", String::as_str)
}

/// The PATH to search, unless the program is named by a path.
fn search_path(spec: &TaskSpec) -> Option<&str> {
    (!program(spec).contains('/')).then(|| spec.environment.get("PATH").map_or(DEFAULT_PATH, String::as_str))
}

fn candidates(spec: &TaskSpec) -> Vec<String> {
    let program = program(spec);
    let within = |folder: &str| {
        if folder.is_empty() {
            program.into()
        } else {
            format!("{folder}/{program}")
        }
    };
    search_path(spec).unwrap_or_default().split(':').map(within).collect()
}

fn c_string(bytes: impl Into<Vec<u8>>) -> Result<CString, StartError> {
    CString::new(bytes).map_err(|_| StartError::invalid("the command, environment or directory holds a NUL byte"))
}

fn c_strings(strings: impl IntoIterator<Item = String>) -> Result<Vec<CString>, StartError> {
    strings.into_iter().map(c_string).collect()
}

pub(super) fn describe(spec: &TaskSpec, step: Step, error: &io::Error) -> StartError {
    let kind = match (step, Errno::from_io_error(error)) {
        (_, Some(Errno::AGAIN | Errno::NOMEM | Errno::MFILE | Errno::NFILE | Errno::NOSPC | Errno::DQUOT)) => {
            StartErrorKind::OutOfResources
        }
        (Step::EnterDirectory, _) => StartErrorKind::WorkingDirectory,
        (Step::Execute, Some(Errno::NOENT)) => StartErrorKind::NotFound,
        (Step::Execute, Some(Errno::ACCESS | Errno::PERM)) => StartErrorKind::PermissionDenied,
        (Step::Execute, Some(Errno::NOEXEC)) => StartErrorKind::BadFormat,
        (Step::Execute, Some(Errno::TOOBIG | Errno::NAMETOOLONG)) => StartErrorKind::Invalid,
        _ => StartErrorKind::Other,
    };
    let action = match (step, search_path(spec)) {
        (Step::Prepare, _) => "create a process".into(),
        (Step::EnterDirectory, _) => format!("enter the working directory {}", spec.working_directory.display()),
        (Step::Limit, _) => "set its limits".into(),
        (Step::Mount, _) => "set up its mounts".into(),
        (Step::JoinNetwork, _) => "join the network of its group".into(),
        (Step::ChangeUser, _) => "change to its user".into(),
        (Step::Register, _) => "record the task".into(),
        (Step::Execute, Some(path)) if kind == StartErrorKind::NotFound => {
            format!("find {:?} in the PATH {path}", program(spec))
        }
        (Step::Execute, _) => format!("run {:?}", program(spec)),
    };
    StartError {
        kind,
        message: format!("cannot {action}: {error}"),
    }
}
