//! Whether a machine can have the service network, and on what terms.

use std::ffi::OsStr;
use std::io::{self, Write};
use std::net::IpAddr;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use orch_api::Cidr;

use crate::links::Links;
use crate::namespace::{Namespace, tune};

/// What WireGuard adds to a packet over IPv6. Nothing else adds more.
const TUNNEL_OVERHEAD: u32 = 80;
const USUAL_MTU: u32 = 1500;
pub(crate) const LARGEST_MTU: u32 = 9000;

/// What this process lacks, as words to follow "it needs".
pub fn missing_right() -> Option<String> {
    if !rustix::process::geteuid().is_root() {
        return Some("an agent that runs as root".into());
    }
    if find_program("nft").is_none() {
        return Some("the program nft, from the package nftables".into());
    }
    let trial = Namespace::new().and_then(|namespace| {
        namespace.run(|| {
            tune("ipv4/ip_forward", "1")?;
            Links::open()?.bring_up("lo", Vec::new())
        })
    });
    let error = trial.err()?;
    Some(format!(
        "CAP_SYS_ADMIN, CAP_NET_ADMIN and a writable /proc/sys: {error}"
    ))
}

/// A route of the machine that the range would hide, or be hidden by.
pub fn route_in_the_way(range: Cidr) -> Option<String> {
    let links = Links::open().ok()?;
    // A VPN takes all traffic with routes that are wider still.
    let mut near = links
        .routes()
        .ok()?
        .into_iter()
        .filter(|route| route.to.prefix() >= 8 && route.to.overlaps(range));
    near.find_map(|route| match links.name(route.link) {
        Ok(name) if is_uplink(&name) => None,
        Ok(name) => Some(format!("{} on {name}", route.to)),
        Err(_) => Some(route.to.to_string()),
    })
}

/// That of this agent, or of another.
pub(crate) fn is_uplink(link: &str) -> bool {
    link.strip_prefix("orch").is_some_and(|slot| slot.parse::<u8>().is_ok())
}

/// The largest packet that fits in a tunnel from the link that has `address`.
pub fn tunnel_mtu(address: IpAddr) -> u32 {
    let measure = || {
        let links = Links::open().ok()?;
        let mut own = links
            .addresses()
            .ok()?
            .into_iter()
            .filter(|(own, _)| !own.is_loopback());
        let link = match own.find(|(own, _)| *own == address) {
            Some((_, link)) => link,
            None => links.routes().ok()?.iter().find(|route| route.to.prefix() == 0)?.link,
        };
        links.mtu(&links.name(link).ok()?)
    };
    measure().unwrap_or(USUAL_MTU).clamp(1280, LARGEST_MTU) - TUNNEL_OVERHEAD
}

/// The names of the links in the calling thread's namespace.
pub(crate) fn link_names() -> Vec<String> {
    let table = std::fs::read_to_string("/proc/thread-self/net/dev").unwrap_or_default();
    let names = table.lines().filter_map(|line| line.split_once(':'));
    names.map(|(name, _)| name.trim().into()).collect()
}

/// A service's `PATH` may lack the administrator's folders.
pub(crate) fn find_program(name: &str) -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let folders = std::env::split_paths(&path).chain(["/usr/sbin".into(), "/sbin".into()]);
    folders
        .map(|folder| folder.join(name))
        .find(|program| program.is_file())
}

/// Returns what it prints. If it fails, the error is the first line of its complaint.
pub(crate) fn run(name: &str, arguments: &[impl AsRef<OsStr>], input: &str) -> io::Result<String> {
    let program = find_program(name).ok_or_else(|| io::Error::other(format!("there is no program {name}")))?;
    let mut child = Command::new(program)
        .args(arguments)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()?;
    let stdin = child.stdin.take();
    let output = std::thread::scope(|scope| {
        // It may complain before it has read all, and then its complaint says more than a broken pipe.
        std::thread::Builder::new().spawn_scoped(scope, || stdin.map(|mut stdin| stdin.write_all(input.as_bytes())))?;
        child.wait_with_output()
    })?;
    if output.status.success() {
        return Ok(String::from_utf8_lossy(&output.stdout).into());
    }
    let complaint = String::from_utf8_lossy(&output.stderr);
    Err(io::Error::other(format!(
        "{name}: {}",
        complaint.lines().next().unwrap_or("it failed")
    )))
}
