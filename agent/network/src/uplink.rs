//! A router's namespace, and its link to the machine.
//!
//! The link has addresses of its own, in `169.254.0.0/16`, so that the machine need not know the cluster's. Two agents
//! on one machine may then be of clusters with the same range.

use std::fs;
use std::io;
use std::net::{IpAddr, Ipv4Addr, UdpSocket};
use std::ops::RangeInclusive;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use orch_api::Cidr;

use crate::error::{Result, Step};
use crate::forwarding;
use crate::keeper::Keeper;
use crate::links::Links;
use crate::machine::run;
use crate::namespace::Namespace;

const FIRST_TUNNEL_PORT: u16 = 7444;
/// At a gateway, where an agent answers the others. No service can have that number on the node.
pub const PROBE_PORT: u16 = FIRST_TUNNEL_PORT;
/// The link's name in the router.
pub(crate) const UPLINK: &str = "uplink";
/// In the router's folder.
pub(crate) const ROUTER: &str = "router";
const SLOT: &str = "slot";

/// Tells apart the agents of one machine.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Slot(u8);

/// Those on a node who may reach the same: the tasks of one namespace, or the node itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Tenant(pub u32);

impl Tenant {
    pub const NODE: Self = Self(1);
}

impl Slot {
    const COUNT: u8 = 80;
    /// How many ports of one number can be published, each on another address of the machine.
    pub const DOORS: u8 = 8;
    pub(crate) const TUNNEL_PORTS: RangeInclusive<u16> = FIRST_TUNNEL_PORT..=FIRST_TUNNEL_PORT + Self::COUNT as u16 - 1;

    /// Of the link on the machine, and of its table there.
    pub(crate) fn name(self) -> String {
        format!("orch{}", self.0)
    }

    pub(crate) fn number(self) -> u32 {
        self.0.into()
    }

    pub fn tunnel_port(self) -> u16 {
        FIRST_TUNNEL_PORT + u16::from(self.0)
    }

    /// On the packets that the machine's processes send through this uplink. It is "or" in ASCII.
    pub(crate) fn mark(self) -> u32 {
        0x6f72_0000 + self.number()
    }

    /// Above the addresses at which clouds have their services.
    pub(crate) fn block(self) -> Cidr {
        Cidr::around(Ipv4Addr::new(169, 254, 172 + self.0, 0), 24)
    }

    /// Where DNS is served, and where the machine sees tasks come from.
    pub fn router(self) -> Ipv4Addr {
        self.block().nth(1)
    }

    pub fn machine(self) -> Ipv4Addr {
        self.block().nth(2)
    }

    /// Stands for the machine's loopback, which the router cannot name.
    pub fn loopback(self) -> Ipv4Addr {
        self.block().nth(4)
    }

    /// Where a router reaches what is at this address of its machine.
    pub fn reach(self, address: IpAddr) -> Ipv4Addr {
        match address {
            IpAddr::V4(address) if address.is_loopback() => self.loopback(),
            IpAddr::V4(address) => address,
            // A task that listens on all addresses is there too.
            IpAddr::V6(_) => self.machine(),
        }
    }

    /// Where the machine sends what comes to a published port.
    pub fn door(self, index: u8) -> Ipv4Addr {
        self.block().nth(8 + u32::from(index))
    }

    /// Where the router sees a tenant's processes come from, if they are on the machine's network.
    pub fn address_of(self, tenant: Tenant) -> Option<Ipv4Addr> {
        (15 + tenant.0 < 255).then(|| self.block().nth(15 + tenant.0))
    }
}

pub struct Uplink {
    pub slot: Slot,
    pub router: Arc<Namespace>,
    pub(crate) folder: PathBuf,
}

impl Uplink {
    /// Finds it, or makes it. `known` is the router's namespace, if the caller has it from under an earlier keeper.
    pub fn open(folder: &Path, keeper: &mut Keeper, known: Option<Arc<Namespace>>) -> Result<Self> {
        let action = "make the router's namespace";
        let router = match (Namespace::open(&folder.join(ROUTER)), known) {
            (Ok(held), _) => Arc::new(held),
            (_, Some(known)) => known,
            (_, None) => Arc::new(Namespace::new().step(action)?),
        };
        keeper.hold(ROUTER, Some(&router)).step(action)?;
        let slot = match Self::slot_in(folder) {
            Some(slot) if is_linked(&router) => slot,
            _ => {
                leave_machine(folder, None).step("clear away an earlier router")?;
                take_slot(&router, folder).step("link the router to the machine")?
            }
        };
        Ok(Self {
            slot,
            router,
            folder: folder.into(),
        })
    }

    /// That of the router in `folder`, if an earlier run has made one.
    pub fn slot_in(folder: &Path) -> Option<Slot> {
        fs::read_to_string(folder.join(SLOT)).ok()?.parse().ok().map(Slot)
    }

    /// Leaves nothing of the router in `folder`, whole or not, nor on the machine. Its keeper then ends.
    pub fn remove(folder: &Path) -> Result<()> {
        let router = Namespace::open(&folder.join(ROUTER)).ok();
        leave_machine(folder, router.filter(is_linked)).step("take the router off the machine")?;
        match fs::remove_dir_all(folder) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            outcome => outcome.step("remove the router's folder"),
        }
    }
}

fn is_linked(router: &Namespace) -> bool {
    router.run(|| Links::open()?.index(UPLINK)).is_ok()
}

/// A link goes with its router, and its slot may since have passed to another agent.
fn leave_machine(folder: &Path, linked: Option<Namespace>) -> io::Result<()> {
    let links = Links::open()?;
    let is_ours = |slot: &Slot| linked.is_some() || links.index(&slot.name()).is_err();
    let Some(slot) = Uplink::slot_in(folder).filter(is_ours) else {
        return Ok(());
    };
    let name = slot.name();
    run(
        "nft",
        &["-f", "-"],
        &format!("table ip {name}\ndelete table ip {name}\n"),
    )?;
    forwarding::withdraw(&name, folder)?;
    links.remove_rule(slot.mark())?;
    // Last, as that frees the slot.
    linked.map_or(Ok(()), |router| router.run(|| Links::open()?.remove(UPLINK)))
}

/// The kernel gives a link's name to only one of those who ask.
fn take_slot(router: &Namespace, folder: &Path) -> io::Result<Slot> {
    let links = Links::open()?;
    let routes = links.routes()?;
    for slot in (0..Slot::COUNT).map(Slot) {
        let is_routed = routes
            .iter()
            .any(|route| route.to.prefix() >= 24 && route.to.overlaps(slot.block()));
        if is_routed || links.index(&slot.name()).is_ok() {
            continue;
        }
        if UdpSocket::bind((Ipv4Addr::UNSPECIFIED, slot.tunnel_port())).is_err() {
            continue;
        }
        fs::write(folder.join(SLOT), slot.0.to_string())?;
        match links.add_pair(&slot.name(), slot.machine(), router, UPLINK) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            outcome => return outcome.map(|()| slot),
        }
    }
    Err(io::Error::other(format!(
        "the machine has room for {} agents",
        Slot::COUNT
    )))
}
