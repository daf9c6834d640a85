//! What sets a task apart from the supervisor, and how a further command gets the same.
#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::ffi::CString;
use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use rustix::fs::{FileType, Mode, OFlags};
use rustix::process::{Gid, Uid};
use rustix::thread::LinkNameSpaceType;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::cgroup::{self, Cgroup};
use crate::{Hierarchy, Limits, TaskId, View};

/// For a pipe, which has no name: only those who may look into a process that holds it can reach it.
pub(crate) const OPEN_TO_ALL: Mode = Mode::from_raw_mode(0o666);

/// A task must be killed before its agent is, when memory runs out. It allocates nothing, so a forked child may call it.
pub(crate) fn drop_oom_protection() {
    let file = rustix::fs::open(
        c"/proc/self/oom_score_adj",
        OFlags::WRONLY | OFlags::CLOEXEC,
        Mode::empty(),
    );
    // It fails only if that would lower the score, and we lack the right.
    let _ = file.and_then(|file| rustix::io::write(file, b"0"));
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Confinement {
    /// They hold only where the supervisor has a [`Hierarchy`].
    pub limits: Option<Limits>,
    /// None for the supervisor's own.
    pub identity: Option<Identity>,
    pub view: View,
    /// A network namespace to run in, if the supervisor [joins networks](crate::Supervisor::joins_networks).
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("x-since" = "0.2.0"))]
    pub network: Option<PathBuf>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Identity {
    pub uid: u32,
    pub gid: u32,
    pub groups: Vec<u32>,
    /// Whether programs such as `sudo` work.
    pub may_gain_privileges: bool,
}

/// All that is needed to run a command as if a running task had started it.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Context {
    pub(crate) id: TaskId,
    pub(crate) pid: u32,
    pub(crate) environment: BTreeMap<String, String>,
    pub(crate) working_directory: PathBuf,
    pub(crate) identity: Option<Identity>,
    pub(crate) has_cgroup: bool,
    pub(crate) has_view: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    #[schemars(extend("x-since" = "0.2.0"))]
    pub(crate) has_network: bool,
}

/// It allocates nothing.
pub(crate) fn enter_network(namespace: &File) -> io::Result<()> {
    Ok(rustix::thread::move_into_link_name_space(
        namespace.as_fd(),
        Some(LinkNameSpaceType::Network),
    )?)
}

impl Identity {
    /// Returns what makes the calling thread this user. That allocates nothing, and leaves other threads alone, even
    /// those of a parent whose memory the caller shares.
    pub(crate) fn assumer(&self) -> impl Fn() -> io::Result<()> + Send + Sync + use<> {
        let Self {
            uid,
            gid,
            may_gain_privileges,
            ..
        } = *self;
        let groups: Vec<_> = self.groups.iter().map(|gid| Gid::from_raw_unchecked(*gid)).collect();
        move || {
            // To the kernel, this number means "no change".
            if uid == u32::MAX || gid == u32::MAX {
                return Err(rustix::io::Errno::INVAL.into());
            }
            let uid = Uid::from_raw(uid);
            let gid = Gid::from_raw(gid);
            rustix::thread::set_thread_groups(&groups)?;
            rustix::thread::set_thread_res_gid(gid, gid, gid)?;
            rustix::thread::set_thread_res_uid(uid, uid, uid)?;
            if !may_gain_privileges {
                rustix::thread::set_no_new_privs(true)?;
            }
            Ok(())
        }
    }
}

impl Context {
    /// The task's main process, which leads its session.
    pub fn pid(&self) -> u32 {
        self.pid
    }

    /// Gives `command` the task's environment, folder, cgroup, network, mounts and user, and a session of its own.
    /// With `has_terminal`, its stdin becomes the session's terminal.
    pub fn apply(&self, command: &mut Command, hierarchy: Option<&Hierarchy>, has_terminal: bool) -> io::Result<()> {
        let procs_files = match hierarchy {
            Some(hierarchy) if self.has_cgroup => Cgroup::of(hierarchy, &self.id).procs_files()?,
            _ => Vec::new(),
        };
        let owner = self
            .identity
            .as_ref()
            .map(|identity| Uid::from_raw_unchecked(identity.uid));
        let mounts = if self.has_view {
            Some(File::open(format!("/proc/{}/ns/mnt", self.pid))?)
        } else {
            None
        };
        let network = self
            .has_network
            .then(|| File::open(format!("/proc/{}/ns/net", self.pid)))
            .transpose()?;
        let directory = CString::new(self.working_directory.as_os_str().as_bytes())?;
        let assume = self.identity.as_ref().map(Identity::assumer);
        let enter = move || {
            rustix::process::setsid()?;
            // So that `/dev/stdout` and its kin can be opened.
            if has_terminal {
                rustix::process::ioctl_tiocsctty(rustix::stdio::stdin())?;
                rustix::fs::fchown(rustix::stdio::stdin(), owner, None)?;
            }
            for stream in [rustix::stdio::stdin(), rustix::stdio::stdout(), rustix::stdio::stderr()] {
                if FileType::from_raw_mode(rustix::fs::fstat(stream)?.st_mode) == FileType::Fifo {
                    rustix::fs::fchmod(stream, OPEN_TO_ALL)?;
                }
            }
            drop_oom_protection();
            // What it leaves behind stays its descendant, for `kill_family` to find.
            rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
            match cgroup::join(&procs_files) {
                // Only root may move a process from one service's cgroup to another's.
                Err(error)
                    if error.kind() == io::ErrorKind::PermissionDenied && !rustix::process::geteuid().is_root() => {}
                outcome => outcome?,
            }
            if let Some(network) = &network {
                enter_network(network)?;
            }
            if let Some(mounts) = &mounts {
                rustix::thread::move_into_link_name_space(mounts.as_fd(), Some(LinkNameSpaceType::Mount))?;
            }
            if let Some(assume) = &assume {
                assume()?;
            }
            Ok(rustix::process::chdir(directory.as_c_str())?)
        };
        command.env_clear().envs(&self.environment);
        // SAFETY: `enter` only makes system calls. It neither allocates nor locks.
        unsafe { command.pre_exec(enter) };
        Ok(())
    }
}
