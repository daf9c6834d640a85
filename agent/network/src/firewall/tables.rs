//! Keeps both tables at what is wanted, with a transaction for each batch of changes.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::io;
use std::net::SocketAddrV4;
use std::sync::Arc;

use orch_api::Protocol;

use super::elements::{Element, Owner, Written};
use super::rules::{Layout, ROUTER_TABLE, picker};
use crate::machine::run;
use crate::namespace::{Namespace, tune};

pub(crate) struct Tables {
    layout: Layout,
    router: Arc<Namespace>,
    of_router: Table,
    of_machine: Table,
    /// The counts that have a chain.
    pickers: BTreeSet<usize>,
    /// As the machine listed its table just after that was made.
    listing: String,
}

#[derive(Default)]
struct Table {
    wanted: BTreeMap<Owner, BTreeSet<Element>>,
    to_delete: BTreeSet<Element>,
    to_add: BTreeSet<Element>,
    /// The kernel has the rest. Otherwise the table is made anew, which disturbs no connection.
    is_installed: bool,
}

impl Table {
    fn set(&mut self, owner: Owner, new: BTreeSet<Element>) {
        let old = self.wanted.remove(&owner).unwrap_or_default();
        for gone in old.difference(&new) {
            if !self.to_add.remove(gone) {
                self.to_delete.insert(gone.clone());
            }
        }
        for come in new.difference(&old) {
            if !self.to_delete.remove(come) {
                self.to_add.insert(come.clone());
            }
        }
        if !new.is_empty() {
            self.wanted.insert(owner, new);
        }
    }

    /// What makes the kernel's table the wanted one. Until that has worked, the table counts as not installed.
    fn take_script(&mut self, name: &str, rules: impl FnOnce() -> String) -> String {
        let mut script = String::new();
        if !std::mem::take(&mut self.is_installed) {
            script = format!("table ip {name}\ndelete table ip {name}\n{}", rules());
            self.to_delete.clear();
            self.to_add = self.wanted.values().flatten().cloned().collect();
        }
        for (verb, elements) in [("delete", &mut self.to_delete), ("add", &mut self.to_add)] {
            let mut by_set = BTreeMap::<_, Vec<_>>::new();
            for Written { set, key, value } in std::mem::take(elements).iter().map(Element::written) {
                by_set.entry(set).or_default().push(match value {
                    Some(value) if verb == "add" => format!("{key} : {value}"),
                    _ => key,
                });
            }
            for (set, elements) in by_set {
                let _ = writeln!(script, "{verb} element ip {name} {set} {{ {} }}", elements.join(", "));
            }
        }
        script
    }
}

fn load(script: &str) -> io::Result<()> {
    run("nft", &["-f", "-"], script).map(drop)
}

impl Tables {
    pub(crate) fn new(layout: Layout, router: Arc<Namespace>) -> Self {
        Self {
            layout,
            router,
            of_router: Table::default(),
            of_machine: Table::default(),
            pickers: BTreeSet::new(),
            listing: String::new(),
        }
    }

    pub(crate) fn set(&mut self, owner: Owner, elements: impl IntoIterator<Item = Element>) {
        let (of_machine, of_router) = elements.into_iter().partition(Element::is_of_machine);
        self.of_machine.set(owner.clone(), of_machine);
        self.of_router.set(owner, of_router);
    }

    /// The ways that the next commit closes: the protocol, what a client asks for, and where that has led.
    pub(crate) fn closing(&self) -> BTreeSet<(Protocol, SocketAddrV4, SocketAddrV4)> {
        let way = |element: &Element| match element {
            Element::Backend(frontend, _, to) => Some((frontend.protocol, frontend.address, *to)),
            Element::Door(protocol, door, to) => Some((*protocol, *door, *to)),
            _ => None,
        };
        let renumbered = BTreeSet::from_iter(self.of_router.to_add.iter().filter_map(way));
        self.of_router
            .to_delete
            .iter()
            .filter_map(way)
            .filter(|way| !renumbered.contains(way))
            .collect()
    }

    pub(crate) fn commit(&mut self) -> io::Result<()> {
        // A change fails if someone has removed what it changes, and the second attempt makes the whole table.
        self.commit_router().or_else(|_| self.commit_router())?;
        self.commit_machine().or_else(|_| self.commit_machine())
    }

    fn commit_router(&mut self) -> io::Result<()> {
        let table = &mut self.of_router;
        let new = if table.is_installed {
            Vec::from_iter(&table.to_add)
        } else {
            self.pickers.clear();
            table.wanted.values().flatten().collect()
        };
        let mut pickers = String::new();
        for element in new {
            if let Element::Count(_, count) = element
                && self.pickers.insert(*count)
            {
                pickers += &picker(*count);
            }
        }
        let script = table.take_script(ROUTER_TABLE, || self.layout.of_router()) + &pickers;
        if !script.is_empty() {
            self.router.run(|| {
                load(&script)?;
                // Only now are they sure to exist. A connection that was cut is not picked up again, but is refused;
                // and no segment of a live one is.
                tune("netfilter/nf_conntrack_tcp_loose", "0")?;
                tune("netfilter/nf_conntrack_tcp_be_liberal", "1")
            })?;
        }
        table.is_installed = true;
        Ok(())
    }

    fn commit_machine(&mut self) -> io::Result<()> {
        let is_new = !self.of_machine.is_installed;
        let script = self
            .of_machine
            .take_script(&self.layout.slot.name(), || self.layout.of_machine());
        if !script.is_empty() {
            load(&script)?;
        }
        if is_new {
            self.listing = self.list()?;
        }
        self.of_machine.is_installed = true;
        Ok(())
    }

    fn list(&self) -> io::Result<String> {
        let listing = run("nft", &["--terse", "list", "table", "ip", &self.layout.slot.name()], "")?;
        // It may have been flushed even as it was made.
        if listing.contains("masquerade") {
            Ok(listing)
        } else {
            Err(io::Error::other("the table has lost its rules"))
        }
    }

    /// If the machine's firewall has flushed or changed the table there, the next commit makes it anew.
    pub(crate) fn inspect(&mut self) {
        self.of_machine.is_installed &= self.list().is_ok_and(|listing| listing == self.listing);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_script_has_only_what_has_changed() {
        let user = |uid, last| Element::User(uid, [169, 254, 172, last].into());
        let owner = |number| Owner::Address([10, 0, 0, number].into());
        let mut table = Table::default();
        table.set(owner(1), [user(1, 17), user(2, 17)].into());
        table.set(owner(2), [user(3, 18)].into());
        assert!(
            table
                .take_script("t", || "RULES\n".into())
                .starts_with("table ip t\ndelete table ip t\nRULES\nadd")
        );

        table.is_installed = true;
        table.set(owner(1), [user(1, 17), user(2, 19)].into());
        table.set(owner(3), [user(4, 18)].into());
        table.set(owner(3), [].into());
        assert_eq!(
            table.take_script("t", String::new),
            "delete element ip t users { 2 }\nadd element ip t users { 2 : 169.254.172.19 }\n"
        );
    }
}
