//! Network namespaces.
#![allow(unsafe_code)]

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::thread::{LinkNameSpaceType, UnshareFlags};

const NSFS_MAGIC: u32 = 0x6e73_6673;
const OWN: &str = "/proc/thread-self/ns/net";

pub struct Namespace(File);

impl Namespace {
    /// It ends with this handle, unless a keeper holds it.
    pub(crate) fn new() -> io::Result<Self> {
        on_a_thread(|| {
            // SAFETY: only the sharing of descriptors is dangerous to end.
            unsafe { rustix::thread::unshare_unsafe(UnshareFlags::NEWNET) }?;
            File::open(OWN).map(Self)
        })
    }

    pub fn open(path: &Path) -> io::Result<Self> {
        let file = File::open(path)?;
        if u32::try_from(rustix::fs::fstatfs(&file)?.f_type) != Ok(NSFS_MAGIC) {
            return Err(io::Error::new(io::ErrorKind::NotFound, "that is no namespace"));
        }
        Ok(Self(file))
    }

    /// That of a process, unless it is this one's own.
    pub fn of_process(pid: u32) -> io::Result<Self> {
        let namespace = Self::open(format!("/proc/{pid}/ns/net").as_ref())?;
        if namespace.is_same_as(&Self::open(OWN.as_ref())?) {
            return Err(io::Error::other("it is on the machine's network"));
        }
        Ok(namespace)
    }

    /// Where another process can open it, for as long as this handle lives.
    pub(crate) fn path(&self) -> PathBuf {
        format!("/proc/{}/fd/{}", std::process::id(), self.descriptor()).into()
    }

    pub(crate) fn is_same_as(&self, other: &Self) -> bool {
        let inode = |namespace: &Self| namespace.0.metadata().ok().map(|found| found.ino());
        inode(self) == inode(other)
    }

    pub(crate) fn descriptor(&self) -> RawFd {
        self.0.as_raw_fd()
    }

    /// A socket that `work` opens stays in the namespace, and so does a program that it starts.
    pub fn run<T: Send>(&self, work: impl FnOnce() -> io::Result<T> + Send) -> io::Result<T> {
        on_a_thread(|| {
            rustix::thread::move_into_link_name_space(self.0.as_fd(), Some(LinkNameSpaceType::Network))?;
            work()
        })
    }
}

/// So that no other work is ever left in the wrong namespace.
fn on_a_thread<T: Send>(work: impl FnOnce() -> io::Result<T> + Send) -> io::Result<T> {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().spawn_scoped(scope, work)?;
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

/// Sets a parameter of the calling thread's namespace. `name` is a path below `/proc/sys/net`.
pub(crate) fn tune(name: &str, value: &str) -> io::Result<()> {
    fs::write(Path::new("/proc/sys/net").join(name), value)
        .map_err(|error| io::Error::new(error.kind(), format!("{name}: {error}")))
}
