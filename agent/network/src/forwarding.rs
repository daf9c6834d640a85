//! Has the machine forward what comes from and goes to an uplink, and nothing that it did not forward before.

use std::fs;
use std::io;
use std::path::Path;

use crate::machine::{find_program, is_uplink, link_names, run};
use crate::namespace::tune;

const SWITCH: &str = "ipv4/ip_forward";
/// In the router's folder, if forwarding was off: the links that the machine had then.
const CLOSED_LINKS: &str = "closed-links";

/// The links between which the machine is not to forward.
pub(crate) fn closed_links(folder: &Path) -> io::Result<Vec<String>> {
    let record = folder.join(CLOSED_LINKS);
    if fs::read_to_string(Path::new("/proc/sys/net").join(SWITCH))?.trim() == "0" {
        fs::write(&record, other_links().join("\n"))?;
    }
    Ok(fs::read_to_string(record)
        .unwrap_or_default()
        .lines()
        .map(String::from)
        .collect())
}

fn other_links() -> Vec<String> {
    link_names().into_iter().filter(|name| !is_uplink(name)).collect()
}

/// Those that Docker makes for its networks.
pub(crate) fn container_bridges() -> Vec<String> {
    let is_id = |id: &str| id.len() == 12 && id.chars().all(|digit| digit.is_ascii_hexdigit());
    let is_bridge = |name: &String| name == "docker0" || name.strip_prefix("br-").is_some_and(is_id);
    link_names().into_iter().filter(is_bridge).collect()
}

/// Docker and ufw have iptables drop what is forwarded, and no other table can overrule that.
pub(crate) fn allow(uplink: &str) -> io::Result<()> {
    tune(SWITCH, "1")?;
    let listed = forward_rules();
    if listed.iter().all(|rule| rule == "-P FORWARD ACCEPT") {
        return Ok(());
    }
    // An administrator's rules for containers come first, as they do for Docker's own.
    let position = listed
        .iter()
        .position(|rule| rule == "-A FORWARD -j DOCKER-USER")
        .unwrap_or(0)
        + 1;
    for direction in ["-i", "-o"] {
        if !listed.contains(&accepting(direction, uplink)) {
            iptables(&[
                "-I",
                "FORWARD",
                &position.to_string(),
                direction,
                uplink,
                "-j",
                "ACCEPT",
            ])?;
        }
    }
    Ok(())
}

/// Forwarding stays on if the machine has gained a link that may need it.
pub(crate) fn withdraw(uplink: &str, folder: &Path) -> io::Result<()> {
    let listed = forward_rules();
    for direction in ["-i", "-o"] {
        if listed.contains(&accepting(direction, uplink)) {
            iptables(&["-D", "FORWARD", direction, uplink, "-j", "ACCEPT"])?;
        }
    }
    let closed = fs::read_to_string(folder.join(CLOSED_LINKS)).unwrap_or_default();
    let is_known = |name: &String| name == uplink || closed.lines().any(|known| known == name);
    if link_names().iter().all(is_known) {
        tune(SWITCH, "0")?;
    }
    Ok(())
}

fn accepting(direction: &str, uplink: &str) -> String {
    format!("-A FORWARD {direction} {uplink} -j ACCEPT")
}

/// The first is the policy. There are none on a machine where iptables is absent or does not work.
fn forward_rules() -> Vec<String> {
    let listing = find_program("iptables").and_then(|_| iptables(&["-S", "FORWARD"]).ok());
    listing.unwrap_or_default().lines().map(String::from).collect()
}

fn iptables(arguments: &[&str]) -> io::Result<String> {
    run("iptables", &[&["--wait", "2"], arguments].concat(), "")
}
