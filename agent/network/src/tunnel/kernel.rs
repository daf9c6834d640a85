//! Configures the kernel's WireGuard.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use netlink_packet_core::NLM_F_DUMP;
use netlink_packet_generic::ctrl::nlas::GenlCtrlAttrs;
use netlink_packet_generic::ctrl::{GenlCtrl, GenlCtrlCmd};
use netlink_packet_generic::{GenlFamily, GenlMessage};
use netlink_packet_wireguard::{
    WireguardAddressFamily, WireguardAllowedIp, WireguardAllowedIpAttr as Allowed, WireguardAttribute as Attribute,
    WireguardCmd, WireguardMessage, WireguardPeer, WireguardPeerAttribute as PeerAttribute, WireguardPeerFlags,
};
use netlink_sys::protocols::NETLINK_GENERIC;
use orch_api::Cidr;
use orch_api::wire::network::Peer;

use crate::firewall::TUNNEL;
use crate::key::{PrivateKey, decode_public};
use crate::netlink::Netlink;

/// They must fit in an attribute of 64 KiB.
const PEERS_AT_ONCE: usize = 200;
/// Setting it begins a handshake at once. So of two nodes, the one that learns of the other last connects them.
const KEEPALIVE_SECONDS: u16 = 25;

struct Device {
    netlink: Netlink,
    family: u16,
}

/// Call it in the router's namespace. `changed` are those of `peers` that the device may not have as they are.
pub(super) fn configure(key: PrivateKey, port: u16, peers: &BTreeMap<Cidr, Peer>, changed: &[&Peer]) -> io::Result<()> {
    let device = Device::open()?;
    device.set(vec![Attribute::PrivateKey(key.0), Attribute::ListenPort(port)])?;
    let wanted = BTreeSet::from_iter(peers.values().filter_map(|peer| decode_public(&peer.public_key)));
    let stale = device.public_keys()?.into_iter().filter(|key| !wanted.contains(key));
    let removals = stale.map(|key| {
        WireguardPeer(vec![
            PeerAttribute::PublicKey(key),
            PeerAttribute::Flags(WireguardPeerFlags::RemoveMe),
        ])
    });
    let all = Vec::from_iter(removals.chain(changed.iter().copied().filter_map(describe)));
    for some in all.chunks(PEERS_AT_ONCE) {
        device.set(vec![Attribute::Peers(some.into())])?;
    }
    Ok(())
}

fn describe(peer: &Peer) -> Option<WireguardPeer> {
    let allowed = WireguardAllowedIp(vec![
        Allowed::Family(WireguardAddressFamily::Ipv4),
        Allowed::IpAddr(peer.subnet.first().into()),
        Allowed::Cidr(peer.subnet.prefix()),
    ]);
    Some(WireguardPeer(vec![
        PeerAttribute::PublicKey(decode_public(&peer.public_key)?),
        PeerAttribute::Endpoint(peer.endpoint),
        PeerAttribute::PersistentKeepalive(KEEPALIVE_SECONDS),
        PeerAttribute::AllowedIps(vec![allowed]),
    ]))
}

impl Device {
    fn open() -> io::Result<Self> {
        let netlink = Netlink::open(NETLINK_GENERIC)?;
        let mut query = GenlMessage::from_payload(GenlCtrl {
            cmd: GenlCtrlCmd::GetFamily,
            nlas: vec![GenlCtrlAttrs::FamilyName(WireguardMessage::family_name().into())],
        });
        query.finalize();
        let mut facts = netlink
            .ask(query, 0)?
            .into_iter()
            .flat_map(|answer| answer.payload.nlas);
        let family = facts.find_map(|fact| match fact {
            GenlCtrlAttrs::FamilyId(family) => Some(family),
            _ => None,
        });
        let family = family.ok_or(io::ErrorKind::Unsupported)?;
        Ok(Self { netlink, family })
    }

    fn ask(&self, cmd: WireguardCmd, mut attributes: Vec<Attribute>, flags: u16) -> io::Result<Vec<Attribute>> {
        attributes.insert(0, Attribute::IfName(TUNNEL.into()));
        let mut request = GenlMessage::from_payload(WireguardMessage { cmd, attributes });
        request.set_resolved_family_id(self.family);
        request.finalize();
        let answers = self.netlink.ask(request, flags)?;
        Ok(answers
            .into_iter()
            .flat_map(|answer| answer.payload.attributes)
            .collect())
    }

    fn set(&self, attributes: Vec<Attribute>) -> io::Result<()> {
        self.ask(WireguardCmd::SetDevice, attributes, 0).map(drop)
    }

    fn public_keys(&self) -> io::Result<Vec<[u8; 32]>> {
        let mut keys = Vec::new();
        for attribute in self.ask(WireguardCmd::GetDevice, Vec::new(), NLM_F_DUMP)? {
            let Attribute::Peers(peers) = attribute else { continue };
            for attribute in peers.into_iter().flat_map(|peer| peer.0) {
                if let PeerAttribute::PublicKey(key) = attribute {
                    keys.push(key);
                }
            }
        }
        Ok(keys)
    }
}
