//! A task's own view of the machine's files. It needs root and Linux 5.12.
#![allow(unsafe_code)]

use std::fs::{self, Permissions};
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, Mode, OFlags, ResolveFlags};
use rustix::mount::{MountFlags, MountPropagationFlags, MoveMountFlags, OpenTreeFlags};
use rustix::thread::{LinkNameSpaceType, UnshareFlags};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The default is the machine's view, and costs no mount namespace.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct View {
    pub passage: Option<Passage>,
    pub binds: Vec<Bind>,
}

/// Lets the task reach `destination` through a folder above it that is closed to it, and shows it nothing else there.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Passage {
    pub closed: PathBuf,
    pub destination: PathBuf,
}

/// Both paths must exist. One with a symlink in it is refused, so that what was checked is what is mounted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Bind {
    pub source: PathBuf,
    pub target: PathBuf,
    pub read_only: bool,
}

impl View {
    /// Whether this process could make a view's mounts.
    pub fn is_possible() -> bool {
        rustix::process::geteuid().is_root() && copy_mounts(Path::new("/proc"), true).is_ok()
    }

    /// Tries it on a thread of its own: a chroot or a security module can forbid what [`Self::is_possible`] allows.
    pub fn can_be_entered() -> bool {
        let trial = || {
            std::thread::Builder::new()
                .spawn(leave_the_machines_mounts)
                .ok()?
                .join()
                .ok()?
                .ok()
        };
        Self::is_possible() && trial().is_some()
    }

    /// Moves the caller into a mount namespace with this view.
    pub(crate) fn enter(&self) -> io::Result<()> {
        if *self == Self::default() {
            return Ok(());
        }
        leave_the_machines_mounts()?;
        // All sources first, as a mount may hide the next one.
        let sources = self.binds.iter().map(|bind| copy_mounts(&bind.source, bind.read_only));
        let sources = sources.collect::<io::Result<Vec<_>>>()?;
        if let Some(Passage { closed, destination }) = &self.passage {
            let kept = copy_mounts(destination, false)?;
            rustix::mount::mount(
                "tmpfs",
                closed,
                "tmpfs",
                MountFlags::NOSUID | MountFlags::NODEV,
                c"mode=755",
            )?;
            fs::create_dir_all(destination)?;
            for folder in destination.ancestors().take_while(|folder| folder != closed) {
                fs::set_permissions(folder, Permissions::from_mode(0o755))?;
            }
            attach(&kept, destination)?;
        }
        sources
            .iter()
            .zip(&self.binds)
            .try_for_each(|(source, bind)| attach(source, &bind.target))
    }
}

impl Bind {
    /// Mounts it in the caller's own namespace.
    pub fn mount(&self) -> io::Result<()> {
        attach(&copy_mounts(&self.source, self.read_only)?, &self.target)
    }

    /// Mounts it for a task that already runs, and has a view of its own.
    pub fn mount_for(&self, pid: u32) -> io::Result<()> {
        let path = format!("/proc/{pid}/ns/mnt");
        let mounts = fs::File::open(&path)?;
        if fs::read_link(&path)? == fs::read_link("/proc/self/ns/mnt")? {
            return Err(io::Error::other("it has the machine's mounts"));
        }
        let source = copy_mounts(&self.source, self.read_only)?;
        let target = self.target.clone();
        let entering = std::thread::Builder::new().spawn(move || {
            // SAFETY: only the sharing of descriptors is dangerous to end.
            unsafe { rustix::thread::unshare_unsafe(UnshareFlags::FS) }?;
            rustix::thread::move_into_link_name_space(mounts.as_fd(), Some(LinkNameSpaceType::Mount))?;
            attach(&source, &target)
        });
        entering?
            .join()
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

fn leave_the_machines_mounts() -> io::Result<()> {
    // SAFETY: only the sharing of descriptors is dangerous to end.
    unsafe { rustix::thread::unshare_unsafe(UnshareFlags::NEWNS) }?;
    // The machine's mounts and unmounts still reach the task, and none of the task's reach the machine.
    Ok(rustix::mount::mount_change(
        "/",
        MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC,
    )?)
}

fn open_exactly(path: &Path) -> io::Result<OwnedFd> {
    Ok(rustix::fs::openat2(
        CWD,
        path,
        OFlags::PATH | OFlags::CLOEXEC,
        Mode::empty(),
        ResolveFlags::NO_SYMLINKS,
    )?)
}

/// A copy of all that is at and below `path`, mounted nowhere yet. Unmounting it leaves the original alone.
fn copy_mounts(path: &Path, read_only: bool) -> io::Result<OwnedFd> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE
        | OpenTreeFlags::OPEN_TREE_CLOEXEC
        | OpenTreeFlags::AT_EMPTY_PATH
        | OpenTreeFlags::AT_RECURSIVE;
    let tree = rustix::mount::open_tree(open_exactly(path)?, "", flags)?;
    // `struct mount_attr`: what to set, of which 1 is read-only; what to clear; the propagation; a user namespace.
    let attributes = [
        read_only.into(),
        0,
        MountPropagationFlags::DOWNSTREAM.bits().into(),
        0_u64,
    ];
    let reach = libc::AT_EMPTY_PATH | libc::AT_RECURSIVE;
    let size = size_of_val(&attributes);
    // SAFETY: the kernel only reads the path and the attributes, whose size it is told. rustix lacks this call.
    let outcome = unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            tree.as_raw_fd(),
            c"".as_ptr(),
            reach,
            attributes.as_ptr(),
            size,
        )
    };
    if outcome == 0 {
        Ok(tree)
    } else {
        Err(io::Error::last_os_error())
    }
}

fn attach(tree: &OwnedFd, target: &Path) -> io::Result<()> {
    let flags = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
    Ok(rustix::mount::move_mount(tree, "", open_exactly(target)?, "", flags)?)
}
