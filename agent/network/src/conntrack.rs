//! The flows that a router has translated. Each stays with its instance until it ends or is cut.

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddrV4};

use netlink_packet_core::NLM_F_DUMP;
use netlink_packet_netfilter::conntrack::{
    self, ConntrackAttribute, ConntrackMessage, IPTuple, ProtoInfo, ProtoInfoTCP, ProtoTuple, Tuple,
};
use netlink_packet_netfilter::{NetfilterHeader, NetfilterMessage, NetfilterMessageInner, NetfilterProtoFamily};
use netlink_sys::protocols::NETLINK_NETFILTER;
use orch_api::Protocol;

use crate::namespace::Namespace;
use crate::netlink::Netlink;

/// Of the kernel's states of TCP, the first, and the last in which an answer may still be owed.
const SYN_SENT: u8 = 1;
const CLOSE_WAIT: u8 = 5;

pub struct Flows(Netlink);

#[derive(Clone, Debug, PartialEq)]
pub struct Flow {
    pub protocol: Protocol,
    pub client: SocketAddrV4,
    /// What the client asked for.
    pub destination: SocketAddrV4,
    /// Where it was sent.
    pub server: SocketAddrV4,
    /// It is TCP, and its server has answered.
    pub is_connected: bool,
    original: Vec<Tuple>,
}

fn request(message: ConntrackMessage) -> NetfilterMessage {
    NetfilterMessage::new(NetfilterHeader::new(NetfilterProtoFamily::IPv4, 0, 0), message)
}

impl Flows {
    pub fn of(router: &Namespace) -> io::Result<Self> {
        router.run(|| Netlink::open(NETLINK_NETFILTER)).map(Self)
    }

    /// Without the connections that both ends have closed.
    pub fn list(&self) -> io::Result<Vec<Flow>> {
        let answers = self.0.ask(request(ConntrackMessage::Get(Vec::new())), NLM_F_DUMP)?;
        Ok(answers.into_iter().filter_map(read).collect())
    }

    /// The next datagram of it is sent anew, and the next segment gets a reset.
    pub(crate) fn cut(&self, flow: Flow) -> io::Result<()> {
        let removal = ConntrackMessage::Delete(vec![ConntrackAttribute::CtaTupleOrig(flow.original)]);
        match self.0.ask(request(removal), 0) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            outcome => outcome.map(drop),
        }
    }
}

fn read(message: NetfilterMessage) -> Option<Flow> {
    let NetfilterMessageInner::Conntrack(ConntrackMessage::New(attributes)) = message.inner else {
        return None;
    };
    let mut original = Vec::new();
    let mut reply = Vec::new();
    let mut state = None;
    for attribute in attributes {
        match attribute {
            ConntrackAttribute::CtaTupleOrig(tuple) => original = tuple,
            ConntrackAttribute::CtaTupleReply(tuple) => reply = tuple,
            ConntrackAttribute::CtaProtoInfo(details) => state = tcp_state(&details),
            _ => {}
        }
    }
    let (protocol, [client, destination]) = ends(&original)?;
    let (_, [server, _]) = ends(&reply)?;
    state
        .is_none_or(|state| (SYN_SENT..=CLOSE_WAIT).contains(&state))
        .then_some(Flow {
            protocol,
            client,
            destination,
            server,
            is_connected: state > Some(SYN_SENT),
            original,
        })
}

fn tcp_state(details: &[ProtoInfo]) -> Option<u8> {
    let [ProtoInfo::TCP(details)] = details else {
        return None;
    };
    details.iter().find_map(|detail| match detail {
        ProtoInfoTCP::State(state) => Some(*state),
        _ => None,
    })
}

/// The source and the destination.
fn ends(tuple: &[Tuple]) -> Option<(Protocol, [SocketAddrV4; 2])> {
    let mut protocol = None;
    let [mut from, mut to] = [SocketAddrV4::new(Ipv4Addr::UNSPECIFIED, 0); 2];
    for part in tuple {
        match part {
            Tuple::Ip(addresses) => {
                for address in addresses {
                    match address {
                        IPTuple::SourceAddress(IpAddr::V4(address)) => from.set_ip(*address),
                        IPTuple::DestinationAddress(IpAddr::V4(address)) => to.set_ip(*address),
                        _ => {}
                    }
                }
            }
            Tuple::Proto(details) => {
                for detail in details {
                    match detail {
                        ProtoTuple::Protocol(conntrack::Protocol::Tcp) => protocol = Some(Protocol::Tcp),
                        ProtoTuple::Protocol(conntrack::Protocol::Udp) => protocol = Some(Protocol::Udp),
                        ProtoTuple::SourcePort(port) => from.set_port(*port),
                        ProtoTuple::DestinationPort(port) => to.set_port(*port),
                        _ => {}
                    }
                }
            }
            _ => {}
        }
    }
    Some((protocol?, [from, to]))
}
