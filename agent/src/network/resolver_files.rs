//! The files that stand in for `/etc/resolv.conf` and `/etc/hosts` in an allocation's tasks.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::net::Ipv4Addr;
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use orch_api::{DnsSettings, Uid};
use orch_network::Slot;
use orch_network::dns::{RESOLV_CONF, ZONE, machine_configuration};
use orch_supervisor::Bind;

use super::guest::Guest;
use super::knowledge::Knowledge;
use super::setup::Setup;

const NSSWITCH_CONF: &str = "/etc/nsswitch.conf";

/// Those of one allocation, in its folder.
#[derive(Clone)]
pub(crate) struct ResolverFiles(PathBuf);

/// Keeps those of all guests true.
pub(super) struct Resolvers {
    /// That of the router that answers, if one does.
    pub slot: Option<Slot>,
    /// The same when the files were written, and the machine's own file then.
    written_for: Option<(Option<Slot>, Option<Stamp>)>,
    /// The guests whose processes may have lost their mounts. An agent that has just started knows no process yet.
    unchecked: BTreeSet<Uid>,
}

/// Changes when a file is edited or replaced.
type Stamp = (u64, i64, i64);

impl Resolvers {
    pub(super) fn new(slot: Option<Slot>) -> Self {
        Self {
            slot,
            written_for: None,
            unchecked: BTreeSet::new(),
        }
    }

    /// Those of `guests`, and of all if the resolvers have changed.
    pub(super) fn write(&mut self, setup: &Setup, known: &Knowledge, guests: &BTreeSet<Uid>) {
        let stamp = fs::metadata(RESOLV_CONF)
            .ok()
            .map(|file| (file.ino(), file.mtime(), file.mtime_nsec()));
        let has_changed = self.written_for.replace((self.slot, stamp)) != self.written_for;
        let all = has_changed.then(|| known.guests.keys().copied().collect());
        for &allocation in all.as_ref().unwrap_or(guests) {
            let Some(guest) = known.guests.get(&allocation) else {
                continue;
            };
            let files = ResolverFiles::of(&setup.allocations, allocation);
            if let Err(error) = files.write(guest, known.address_of(allocation), self.slot.map(Slot::router)) {
                tracing::warn!("cannot tell {} its resolver: {error}", guest.full_name());
            }
        }
        self.unchecked.extend(all.into_iter().flatten());
        self.unchecked.retain(|&allocation| {
            let Some(guest) = known.guests.get(&allocation) else {
                return false;
            };
            let tasks = setup.running_tasks(allocation);
            for (task, follows_group) in &guest.resolving {
                let files = ResolverFiles::of(&setup.allocations, allocation);
                // It fails for one that has just ended, or has the machine's mounts.
                let _ = tasks
                    .iter()
                    .find(|(name, _)| name == task)
                    .map(|(_, pid)| files.mount_again(*pid, *follows_group));
            }
            tasks.is_empty()
        });
    }
}

impl ResolverFiles {
    pub(super) fn of(allocations: &Path, allocation: Uid) -> Self {
        Self(allocations.join(allocation.to_string()))
    }

    /// One with the group's `network.dns`, or one without.
    pub(crate) fn resolv_conf(&self, follows_group: bool) -> PathBuf {
        self.0.join(if follows_group {
            "resolv-of-group.conf"
        } else {
            "resolv.conf"
        })
    }

    pub(crate) fn hosts(&self) -> PathBuf {
        self.0.join("hosts")
    }

    /// A mount cannot be made on a link, nor where the machine has no file.
    pub(crate) fn binds_for_process(&self, follows_group: bool) -> Vec<Bind> {
        let files = [
            (self.resolv_conf(follows_group), RESOLV_CONF),
            (self.0.join("nsswitch.conf"), NSSWITCH_CONF),
        ];
        let binds = files
            .into_iter()
            .filter(|(source, _)| source.exists())
            .filter_map(|(source, target)| {
                Some(Bind {
                    source,
                    target: Path::new(target)
                        .canonicalize()
                        .ok()
                        .filter(|target| target.is_file())?,
                    read_only: true,
                })
            });
        binds.collect()
    }

    /// Without a `resolver` of orch's, the tasks have the machine's.
    fn write(&self, guest: &Guest, address: Option<Ipv4Addr>, resolver: Option<Ipv4Addr>) -> io::Result<()> {
        let text = |settings: &DnsSettings| resolv_conf(&guest.namespace, settings, resolver);
        rewrite(&self.resolv_conf(false), &text(&DnsSettings::default()))?;
        if guest.dns != DnsSettings::default() {
            rewrite(&self.resolv_conf(true), &text(&guest.dns))?;
        }
        if !guest.resolving.is_empty()
            && let Some(text) = without_resolved(&fs::read_to_string(NSSWITCH_CONF).unwrap_or_default())
        {
            rewrite(&self.0.join("nsswitch.conf"), &text)?;
        }
        let own = address.map(|address| format!("{address}\t{}\n", guest.hostname));
        // A container may have added to it.
        if let Some(own) = own.filter(|own| !fs::read_to_string(self.hosts()).is_ok_and(|has| has.contains(own))) {
            rewrite(
                &self.hosts(),
                &format!("127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n{own}"),
            )?;
        }
        Ok(())
    }

    /// A mount goes with the file that it was made on, as when a DHCP client replaces that.
    fn mount_again(&self, pid: u32, follows_group: bool) -> io::Result<()> {
        let identity = |path: &Path| fs::metadata(path).map(|file| (file.dev(), file.ino()));
        for bind in self.binds_for_process(follows_group) {
            let seen = format!("/proc/{pid}/root{}", bind.target.display());
            if identity(seen.as_ref())? == identity(&bind.target)? {
                bind.mount_for(pid)?;
            }
        }
        Ok(())
    }
}

fn resolv_conf(namespace: &str, settings: &DnsSettings, resolver: Option<Ipv4Addr>) -> String {
    if resolver.is_none() && *settings == DnsSettings::default() {
        return String::from_utf8_lossy(&fs::read(RESOLV_CONF).unwrap_or_default()).into();
    }
    let mut configuration = machine_configuration();
    let mut searches = settings.searches.clone();
    if searches.is_empty() {
        searches.extend(configuration.get_last_search_or_domain().cloned());
    }
    if !settings.servers.is_empty() {
        configuration.nameservers = settings.servers.iter().flat_map(|server| server.parse()).collect();
    } else if let Some(resolver) = resolver {
        configuration.nameservers = vec![resolver.into()];
        configuration.ndots = configuration.ndots.max(1);
        searches.insert(0, format!("{namespace}.{ZONE}"));
    }
    searches.retain(|domain| domain != "." && !domain.is_empty() && !domain.contains(char::is_whitespace));
    configuration.set_search(searches);
    configuration.to_string()
}

/// With the module of systemd-resolved, the C library would never read `resolv.conf`. None if it does not have that.
fn without_resolved(nsswitch: &str) -> Option<String> {
    let has_it = |line: &&str| line.starts_with("hosts:") && line.split_whitespace().any(|word| word == "resolve");
    let line = nsswitch.lines().find(has_it)?;
    Some(nsswitch.replace(line, "hosts: files myhostname dns"))
}

/// In place, since it is mounted. It is never empty meanwhile.
fn rewrite(path: &Path, text: &str) -> io::Result<()> {
    let old = fs::metadata(path).map_or(0, |file| file.len());
    if old == text.len() as u64 && fs::read(path).is_ok_and(|old| old == text.as_bytes()) {
        return Ok(());
    }
    let file = File::options().write(true).create(true).truncate(false).open(path)?;
    file.set_permissions(fs::Permissions::from_mode(0o644))?;
    file.write_all_at(text.as_bytes(), 0)?;
    file.set_len(text.len() as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_machine_that_asks_systemd_gets_another_nsswitch() {
        let fedora = "passwd: files\nhosts:  files myhostname resolve [!UNAVAIL=return] dns\n";
        assert_eq!(
            without_resolved(fedora).unwrap(),
            "passwd: files\nhosts: files myhostname dns\n"
        );
        assert_eq!(without_resolved("# hosts: resolve\nhosts: files dns\n"), None);
    }
}
