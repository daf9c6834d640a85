//! Looking at, signalling and reaping processes.

use std::fs::File;
use std::io::{self, Read};
use std::time::{Duration, Instant};

use rustix::process::WaitOptions;

use crate::{Outcome, Signal, Usage};

/// Only a process that is stuck in the kernel, or that we may not signal, takes this long to die.
const SWEEP_DEADLINE: Duration = Duration::from_secs(5);

/// A line of `/proc/PID/stat`.
pub(super) struct Process {
    pub pid: u32,
    pub parent: u32,
    pub session: u32,
    pub start_ticks: u64,
    /// With the children that it has waited for.
    cpu_ticks: u64,
    resident_pages: u64,
    /// False for a zombie.
    pub alive: bool,
}

impl Process {
    pub(super) fn current() -> io::Result<Self> {
        Self::read("/proc/self/stat")
    }

    pub(super) fn find(pid: u32) -> Option<Self> {
        Self::read(&format!("/proc/{pid}/stat")).ok()
    }

    pub(super) fn all() -> io::Result<Vec<Self>> {
        let mut processes = Vec::new();
        for entry in std::fs::read_dir("/proc")? {
            processes.extend(
                entry?
                    .file_name()
                    .to_str()
                    .and_then(|name| Self::find(name.parse().ok()?)),
            );
        }
        Ok(processes)
    }

    fn read(path: &str) -> io::Result<Self> {
        let mut line = [0; 1024];
        let length = File::open(path)?.read(&mut line)?;
        Self::parse(&line[..length]).ok_or(io::ErrorKind::InvalidData.into())
    }

    fn parse(line: &[u8]) -> Option<Self> {
        let pid = str::from_utf8(line.split(|byte| *byte == b' ').next()?)
            .ok()?
            .parse()
            .ok()?;
        // The second field is the program's name in brackets, and can hold any bytes.
        let rest = str::from_utf8(line.rsplit(|byte| *byte == b')').next()?).ok()?;
        // Numbered as in proc(5).
        let field = |number: usize| rest.split_ascii_whitespace().nth(number - 3);
        // A process whose first thread has exited looks like a zombie while its other threads run.
        let alive = !matches!(field(3)?, "Z" | "X") || field(20)?.parse::<u32>().ok()? > 1;
        let parent = field(4)?.parse().ok()?;
        let session = field(6)?.parse().ok()?;
        let number = |index| field(index)?.parse::<u64>().ok();
        let cpu_ticks = (14..=17).filter_map(number).sum();
        let resident_pages = number(24).unwrap_or(0);
        Some(Self {
            pid,
            parent,
            session,
            start_ticks: number(22)?,
            cpu_ticks,
            resident_pages,
            alive,
        })
    }
}

pub fn session_of(pid: u32) -> Option<u32> {
    Process::find(pid).map(|process| process.session)
}

/// What the processes in the session of a task without a cgroup use. It reads the whole process table.
#[allow(unsafe_code)]
pub fn session_usage(leader: u32) -> io::Result<Usage> {
    // SAFETY: takes no pointers.
    let [ticks_per_second, page_bytes] =
        [libc::_SC_CLK_TCK, libc::_SC_PAGESIZE].map(|name| unsafe { libc::sysconf(name) }.max(1) as u64);
    let mut usage = Usage::default();
    for member in Process::all()?.iter().filter(|process| process.session == leader) {
        usage.cpu_time += Duration::from_millis(member.cpu_ticks * 1000 / ticks_per_second);
        usage.memory_bytes += member.resident_pages * page_bytes;
    }
    Ok(usage)
}

pub(super) fn signal(pid: u32, signal: Signal) -> io::Result<()> {
    kill(pid, 1, signal.number())
}

pub(super) fn signal_group(group: u32, signal: Signal) -> io::Result<()> {
    kill(group, -1, signal.number())
}

pub(super) fn group_is_empty(group: u32) -> bool {
    kill(group, -1, 0).is_err_and(|error| error.raw_os_error() == Some(libc::ESRCH))
}

#[allow(unsafe_code)]
fn kill(id: u32, sign: i32, signal: i32) -> io::Result<()> {
    // To the kernel, 0 means our own group and -1 means everyone.
    let Ok(id @ 2..) = i32::try_from(id) else {
        return Err(io::Error::from_raw_os_error(libc::ESRCH));
    };
    // SAFETY: takes no pointers. rustix would not send real-time signals.
    if unsafe { libc::kill(sign * id, signal) } == 0 {
        Ok(())
    } else {
        Err(io::Error::last_os_error())
    }
}

/// A child or a traced process that has ended. Its pid, and so its group's id, cannot be reused until it is passed to
/// [`reap`].
#[allow(unsafe_code)]
pub(super) fn ended_child() -> Option<(u32, Outcome)> {
    loop {
        // SAFETY: all zeros is a valid `siginfo_t`, in which `waitid` sets the fields of a child's signal or nothing.
        let (pid, code, status) = unsafe {
            let mut info: libc::siginfo_t = std::mem::zeroed();
            libc::waitid(libc::P_ALL, 0, &mut info, libc::WEXITED | libc::WNOHANG | libc::WNOWAIT);
            (info.si_pid(), info.si_code, info.si_status())
        };
        let outcome = match code {
            _ if pid <= 0 => return None,
            libc::CLD_TRAPPED if let_go_on(pid, status) => continue,
            // It is being killed, and we are told again when it has been.
            libc::CLD_TRAPPED => return None,
            libc::CLD_EXITED => Outcome::Exited(status),
            _ => Outcome::Signaled(Signal::from_number(status)),
        };
        return Some((pid.cast_unsigned(), outcome));
    }
}

/// Has [`ended_child`] tell of a process that is not our child. False if the system does not allow that.
pub(super) fn trace(pid: u32) -> bool {
    ptrace(libc::PTRACE_SEIZE.into(), pid.cast_signed(), 0)
}

/// A traced process halts at each signal. This has it act on the signal as it otherwise would.
fn let_go_on(pid: i32, status: i32) -> bool {
    match (status >> 8, status & 0xff) {
        (0, signal) => ptrace(libc::PTRACE_CONT.into(), pid, signal),
        (_, libc::SIGTRAP) => ptrace(libc::PTRACE_CONT.into(), pid, 0),
        // It was told to stop, and stays so until it is told to continue.
        _ => ptrace(libc::PTRACE_LISTEN.into(), pid, 0),
    }
}

#[allow(unsafe_code)]
fn ptrace(request: i64, pid: i32, data: i32) -> bool {
    // SAFETY: none of these requests takes a pointer.
    unsafe { libc::syscall(libc::SYS_ptrace, request, i64::from(pid), 0_i64, i64::from(data)) == 0 }
}

/// Kills a process, its session and its descendants, wherever those have gone. Blocks.
pub fn kill_family(leader: u32) {
    let mut family = std::collections::HashSet::from([leader]);
    let _ = kill(leader, 1, libc::SIGSTOP);
    // Each is halted first, so that none can start another unseen, or be orphaned before it is found.
    loop {
        let is_new =
            |one: &Process| !family.contains(&one.pid) && (family.contains(&one.parent) || one.session == leader);
        let found: Vec<_> = Process::all().unwrap_or_default().into_iter().filter(is_new).collect();
        let halted = found
            .iter()
            .filter(|one| kill(one.pid, 1, libc::SIGSTOP).is_ok())
            .count();
        family.extend(found.iter().map(|one| one.pid));
        if halted == 0 {
            break;
        }
    }
    for pid in family {
        let _ = signal(pid, Signal::KILL);
    }
}

pub(super) fn reap(pid: u32) {
    let _ = rustix::process::waitpid(rustix::process::Pid::from_raw(pid.cast_signed()), WaitOptions::NOHANG);
}

/// Kills what escaped its task's session. As we are a subreaper, each death makes the next generation our children.
pub(super) fn kill_descendants() {
    let began = Instant::now();
    while began.elapsed() < SWEEP_DEADLINE {
        match rustix::process::wait(WaitOptions::NOHANG) {
            Ok(Some(_)) => continue,
            Ok(None) => {}
            Err(_no_children) => return,
        }
        for child in Process::all()
            .into_iter()
            .flatten()
            .filter(|process| process.parent == std::process::id())
        {
            let _ = signal_group(child.pid, Signal::KILL);
            let _ = signal(child.pid, Signal::KILL);
        }
        std::thread::sleep(Duration::from_millis(1));
    }
}
