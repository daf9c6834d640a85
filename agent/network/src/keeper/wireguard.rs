//! WireGuard for a kernel that has none: boringtun's protocol, between a TUN device and a UDP socket.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use boringtun::noise::handshake::parse_handshake_anon;
use boringtun::noise::rate_limiter::RateLimiter;
use boringtun::noise::{Packet, Tunn, TunnResult};
use boringtun::x25519::{PublicKey, StaticSecret};
use orch_api::Cidr;
use orch_api::wire::network::Peer;
use parking_lot::{Mutex, RwLock};
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::io::Errno;
use rustix::net::{RecvFlags, sockopt};
use tun_rs::{DeviceBuilder, GROTable, IDEAL_BATCH_SIZE, SyncDevice, VIRTIO_NET_HDR_LEN};

use crate::firewall::TUNNEL;
use crate::key::{PrivateKey, decode_public};
use crate::machine::LARGEST_MTU;
use crate::namespace::Namespace;

/// How often the protocol's timers are looked at.
const TICK: Duration = Duration::from_millis(250);
/// In a second. Beyond that, a sender must first prove its address.
const MOST_HANDSHAKES: u64 = 1000;
const SOCKET_BUFFER_BYTES: usize = 4 << 20;
/// For a packet with the protocol's header and tag.
const DATAGRAM_BYTES: usize = LARGEST_MTU as usize + 256;
/// For the packets that the kernel hands over as one, or is handed.
const BURST_BYTES: usize = VIRTIO_NET_HDR_LEN + u16::MAX as usize;

pub(super) struct WireGuard {
    shared: Arc<Shared>,
    receiver: Option<JoinHandle<()>>,
}

struct Shared {
    device: SyncDevice,
    /// None once the tunnel is closed, so that its port is free.
    socket: RwLock<Option<UdpSocket>>,
    is_closed: AtomicBool,
    /// None until it has a key.
    sessions: RwLock<Option<Sessions>>,
}

struct Sessions {
    key: PrivateKey,
    secret: StaticSecret,
    public: PublicKey,
    limiter: RateLimiter,
    by_subnet: BTreeMap<Ipv4Addr, Arc<Session>>,
    by_key: HashMap<[u8; 32], Arc<Session>>,
    by_index: HashMap<u32, Arc<Session>>,
}

struct Session {
    /// The upper 24 bits of the number by which the peer's packets name it.
    index: u32,
    subnet: Cidr,
    advertised: SocketAddr,
    /// Where the peer was last heard from, which differs behind NAT.
    endpoint: Mutex<SocketAddr>,
    noise: Mutex<Tunn>,
}

impl WireGuard {
    pub(super) fn open(router: &Namespace, port: u16) -> io::Result<Self> {
        let socket = UdpSocket::bind((Ipv6Addr::UNSPECIFIED, port))
            .or_else(|_| UdpSocket::bind((Ipv4Addr::UNSPECIFIED, port)))?;
        let _ = sockopt::set_socket_recv_buffer_size_force(&socket, SOCKET_BUFFER_BYTES);
        let _ = sockopt::set_socket_send_buffer_size(&socket, SOCKET_BUFFER_BYTES);
        // With offload, a burst of TCP passes the router's rules as one packet.
        let device = router.run(|| DeviceBuilder::new().name(TUNNEL).offload(true).build_sync())?;
        let shared = Arc::new(Shared {
            device,
            socket: RwLock::new(Some(socket)),
            is_closed: AtomicBool::new(false),
            sessions: RwLock::default(),
        });
        let start = |work: fn(&Shared)| {
            let shared = shared.clone();
            std::thread::Builder::new().name("wireguard".into()).spawn(move || {
                // A keeper with half a tunnel must make way for a new one.
                if std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| work(&shared))).is_err() {
                    std::process::abort();
                }
            })
        };
        start(Shared::send_all)?;
        let receiver = Some(start(Shared::receive_all)?);
        Ok(Self { shared, receiver })
    }

    pub(super) fn connect(&self, key: PrivateKey, peers: Vec<Peer>) {
        let mut guard = self.shared.sessions.write();
        let mut kept = guard
            .take()
            .filter(|old| old.key == key)
            .map(|old| old.by_key)
            .unwrap_or_default();
        let sessions = guard.insert(Sessions::new(key));
        let mut new = Vec::new();
        for peer in &peers {
            let Some(public) = decode_public(&peer.public_key) else {
                continue;
            };
            match kept
                .remove(&public)
                .filter(|old| old.subnet == peer.subnet && old.advertised == peer.endpoint)
            {
                Some(session) => sessions.insert(public, session),
                None => new.push((public, peer)),
            }
        }
        for (public, peer) in new {
            let session = sessions.begin(public, peer);
            // The peer may have tried before this node knew it, and would wait 5 s to try again.
            let mut buffer = [0; 256];
            let greeting = session.noise.lock().format_handshake_initiation(&mut buffer, false);
            self.shared.send(greeting, peer.endpoint);
            sessions.insert(public, session);
        }
    }
}

impl Drop for WireGuard {
    fn drop(&mut self) {
        self.shared.is_closed.store(true, Ordering::Relaxed);
        let _ = self.receiver.take().map(JoinHandle::join);
        *self.shared.socket.write() = None;
    }
}

impl Sessions {
    fn new(key: PrivateKey) -> Self {
        let secret = StaticSecret::from(key.0);
        let public = PublicKey::from(&secret);
        Self {
            key,
            secret,
            public,
            limiter: RateLimiter::new(&public, MOST_HANDSHAKES),
            by_subnet: BTreeMap::new(),
            by_key: HashMap::new(),
            by_index: HashMap::new(),
        }
    }

    fn begin(&self, public: [u8; 32], peer: &Peer) -> Arc<Session> {
        let mut candidates = std::iter::repeat_with(|| fastrand::u32(..1 << 24));
        let index = candidates
            .find(|index| !self.by_index.contains_key(index))
            .unwrap_or_default();
        // `session_of` has limited the rate already, and a second limit would ask for a second proof.
        let unlimited = Arc::new(RateLimiter::new(&self.public, u64::MAX));
        Arc::new(Session {
            index,
            subnet: peer.subnet,
            advertised: peer.endpoint,
            endpoint: Mutex::new(peer.endpoint),
            noise: Mutex::new(Tunn::new(
                self.secret.clone(),
                public.into(),
                None,
                None,
                index,
                Some(unlimited),
            )),
        })
    }

    fn insert(&mut self, public: [u8; 32], session: Arc<Session>) {
        self.by_subnet.insert(session.subnet.first(), session.clone());
        self.by_index.insert(session.index, session.clone());
        self.by_key.insert(public, session);
    }

    fn toward(&self, packet: &[u8]) -> Option<&Session> {
        let IpAddr::V4(address) = Tunn::dst_address(packet)? else {
            return None;
        };
        let (_, session) = self.by_subnet.range(..=address).next_back()?;
        session.subnet.contains(address).then_some(session)
    }

    fn session_of(&self, packet: &Packet) -> Option<&Arc<Session>> {
        let index = match packet {
            Packet::HandshakeInit(greeting) => {
                let sender = parse_handshake_anon(&self.secret, &self.public, greeting).ok()?;
                return self.by_key.get(&sender.peer_static_public);
            }
            Packet::HandshakeResponse(packet) => packet.receiver_idx,
            Packet::PacketCookieReply(packet) => packet.receiver_idx,
            Packet::PacketData(packet) => packet.receiver_idx,
        };
        self.by_index.get(&(index >> 8))
    }
}

impl Shared {
    /// Returns whether there was anything to send. A datagram that fails is lost like any other.
    fn send(&self, result: TunnResult, to: SocketAddr) -> bool {
        let TunnResult::WriteToNetwork(datagram) = result else {
            return false;
        };
        let _ = self
            .socket
            .read_recursive()
            .as_ref()
            .map(|socket| socket.send_to(datagram, to));
        true
    }

    /// Until the device is removed.
    fn send_all(&self) {
        let mut burst = vec![0; BURST_BYTES];
        let mut packets = Vec::from_iter((0..IDEAL_BATCH_SIZE).map(|_| vec![0; LARGEST_MTU as usize]));
        let mut lengths = [0; IDEAL_BATCH_SIZE];
        let mut datagram = vec![0; DATAGRAM_BYTES];
        loop {
            let count = match self.device.recv_multiple(&mut burst, &mut packets, &mut lengths, 0) {
                Ok(count) => count,
                Err(error) if matches!(Errno::from_io_error(&error), Some(Errno::BADFD | Errno::FAULT)) => return,
                Err(_) => continue,
            };
            let sessions = self.sessions.read();
            for (packet, length) in packets.iter().zip(lengths).take(count) {
                let packet = &packet[..length];
                if let Some(session) = sessions.as_ref().and_then(|all| all.toward(packet)) {
                    let sealed = session.noise.lock().encapsulate(packet, &mut datagram);
                    let endpoint = *session.endpoint.lock();
                    self.send(sealed, endpoint);
                }
            }
        }
    }

    /// Until the tunnel is closed.
    fn receive_all(&self) {
        let Some(socket) = &*self.socket.read() else { return };
        let mut datagram = vec![0; DATAGRAM_BYTES];
        let mut packets = Vec::from_iter((0..IDEAL_BATCH_SIZE).map(|_| Vec::with_capacity(BURST_BYTES)));
        let mut merger = GROTable::default();
        let mut ticked_at = Instant::now();
        while !self.is_closed.load(Ordering::Relaxed) {
            let _ = rustix::event::poll(
                &mut [PollFd::new(socket, PollFlags::IN)],
                Timespec::try_from(TICK).ok().as_ref(),
            );
            let sessions = self.sessions.read();
            let mut count = 0;
            for _ in 0..packets.len() {
                let Ok((length, _, Some(from))) = rustix::net::recvfrom(socket, &mut datagram[..], RecvFlags::DONTWAIT)
                else {
                    break;
                };
                if let (Some(sessions), Ok(from)) = (&*sessions, from.try_into()) {
                    count += usize::from(self.unseal(sessions, &datagram[..length], from, &mut packets[count]));
                }
            }
            let _ = self
                .device
                .send_multiple(&mut merger, &mut packets[..count], VIRTIO_NET_HDR_LEN);
            if let Some(sessions) = &*sessions
                && ticked_at.elapsed() >= TICK
            {
                ticked_at = Instant::now();
                sessions.limiter.reset_count();
                for session in sessions.by_index.values() {
                    let due = session.noise.lock().update_timers(&mut datagram);
                    let endpoint = *session.endpoint.lock();
                    self.send(due, endpoint);
                }
            }
        }
    }

    /// Returns whether the datagram held a packet, which is then in `packet`, after room for the device's header.
    fn unseal(&self, sessions: &Sessions, datagram: &[u8], from: SocketAddr, packet: &mut Vec<u8>) -> bool {
        packet.resize(VIRTIO_NET_HDR_LEN + datagram.len().max(256), 0);
        let room = &mut packet[VIRTIO_NET_HDR_LEN..];
        let parsed = match sessions.limiter.verify_packet(Some(from.ip()), datagram, room) {
            Ok(parsed) => parsed,
            Err(demand) => {
                self.send(demand, from);
                return false;
            }
        };
        let Some(session) = sessions.session_of(&parsed) else {
            return false;
        };
        let mut noise = session.noise.lock();
        let length = match noise.decapsulate(Some(from.ip()), datagram, room) {
            TunnResult::WriteToTunnelV4(inner, source) if session.subnet.contains(source) => inner.len(),
            reply @ TunnResult::WriteToNetwork(_) => {
                self.send(reply, from);
                0
            }
            TunnResult::Done if matches!(parsed, Packet::PacketData(_)) => 0,
            _ => return false,
        };
        *session.endpoint.lock() = from;
        packet.truncate(VIRTIO_NET_HDR_LEN + length);
        if length == 0 {
            // The packets that have waited for the handshake.
            let mut queued = vec![0; DATAGRAM_BYTES];
            while self.send(noise.decapsulate(None, &[], &mut queued), from)
                && noise.time_since_last_handshake().is_some()
            {}
        }
        length > 0
    }
}
