//! The keeper's process.

use std::collections::HashMap;
use std::fs::{self, DirBuilder, File};
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::RwLock;
use rustix::process::{Resource, Rlimit};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::net::{TcpListener, UdpSocket, UnixListener, UnixStream};
use tokio::task::JoinSet;

use super::ports::Ports;
use super::protocol::{Request, SOCKET};
use super::wireguard::WireGuard;
use crate::dns::{Resolver, Zone, machine_resolvers};
use crate::error::{Result, Step};
use crate::namespace::Namespace;
use crate::uplink::{ROUTER, Uplink};

/// How often it looks whether the machine has other resolvers, and whether its router is still there.
const LOOK_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Default)]
struct Names {
    /// None until the agent has said.
    known: Option<HashMap<String, Vec<SocketAddr>>>,
    fallback: Option<SocketAddr>,
    resolvers: Vec<SocketAddr>,
}

impl Zone for RwLock<Names> {
    fn find(&self, name: &str) -> Option<Vec<SocketAddr>> {
        Some(self.read().known.as_ref()?.get(name).cloned().unwrap_or_default())
    }

    fn fallback(&self) -> Option<SocketAddr> {
        self.read().fallback
    }

    fn resolvers_for(&self, _client: SocketAddr, _listener: SocketAddr) -> Vec<SocketAddr> {
        self.read().resolvers.clone()
    }
}

struct Duties {
    folder: PathBuf,
    held: HashMap<String, Namespace>,
    names: Arc<RwLock<Names>>,
    dns: Option<(Ipv4Addr, JoinSet<()>)>,
    ports: Ports,
    tunnel: Option<WireGuard>,
    is_tied: bool,
}

/// Runs the keeper of the router in `folder`. It closes its standard error once it listens.
pub fn serve(folder: &Path) -> Result<()> {
    let _ = rustix::process::setsid();
    let limit = rustix::process::getrlimit(Resource::Nofile);
    let _ = rustix::process::setrlimit(
        Resource::Nofile,
        Rlimit {
            current: limit.maximum,
            ..limit
        },
    );
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .step("start the runtime")?;
    let _entered = runtime.enter();
    let listener = listen(folder).step("listen on its socket")?;
    let duties = Duties {
        folder: folder.into(),
        held: HashMap::new(),
        names: Arc::default(),
        dns: None,
        ports: Ports::default(),
        tunnel: None,
        is_tied: false,
    };
    detach().step("detach from the agent")?;
    runtime.block_on(duties.serve(listener))
}

fn listen(folder: &Path) -> io::Result<UnixListener> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    for entry in fs::read_dir(folder)? {
        // Its predecessor's socket, and links into that process.
        let entry = entry?;
        if !entry.file_type()?.is_file() {
            fs::remove_file(entry.path())?;
        }
    }
    UnixListener::bind(folder.join(SOCKET))
}

fn detach() -> io::Result<()> {
    std::env::set_current_dir("/")?;
    Ok(rustix::stdio::dup2_stderr(
        File::options().write(true).open("/dev/null")?,
    )?)
}

impl Duties {
    /// A new connection takes the place of the last.
    async fn serve(mut self, listener: UnixListener) -> Result<()> {
        let mut agent: Option<Lines<BufReader<UnixStream>>> = None;
        let mut looks = tokio::time::interval(LOOK_INTERVAL);
        loop {
            let has_agent = agent.is_some();
            let next_line = async { agent.as_mut()?.next_line().await.ok()? };
            let line = tokio::select! {
                biased;
                Ok((stream, _)) = listener.accept() => {
                    agent = Some(BufReader::new(stream).lines());
                    continue;
                }
                _ = looks.tick() => {
                    if !self.folder.exists() { return Ok(()); }
                    self.names.write().resolvers = machine_resolvers();
                    continue;
                }
                line = next_line, if has_agent => line,
            };
            let (Some(line), Some(connection)) = (line, &mut agent) else {
                if self.is_tied {
                    return Uplink::remove(&self.folder);
                }
                agent = None;
                continue;
            };
            let outcome = match serde_json::from_str(&line) {
                Ok(Request::Exit) => {
                    // Before the connection ends.
                    self.ports.retain(&[]).await;
                    self.tunnel = None;
                    return Ok(());
                }
                Ok(request) => self.obey(request).await,
                Err(_) => Err(io::Error::other("the network's keeper is too old for this request")),
            };
            let answer = serde_json::json!(outcome.err().map(|error| error.to_string()));
            let _ = connection.get_mut().write_all(format!("{answer}\n").as_bytes()).await;
        }
    }

    async fn obey(&mut self, request: Request) -> io::Result<()> {
        match request {
            Request::Tie => self.is_tied = true,
            Request::Exit => {}
            Request::Hold { name, namespace } => self.hold(name, namespace)?,
            Request::ServeDns { address } => self.serve_dns(address)?,
            Request::Names { reset, names, fallback } => {
                let all = &mut *self.names.write();
                all.fallback = fallback;
                let known = all.known.get_or_insert_default();
                if reset {
                    known.clear();
                }
                for (name, places) in names {
                    if places.is_empty() {
                        known.remove(&name);
                    } else {
                        known.insert(name, places);
                    }
                }
            }
            Request::Publish { allocation, ports } => self.ports.publish(allocation, ports).await?,
            Request::Retain { allocations } => self.ports.retain(&allocations).await,
            Request::OpenTunnel { port } => self.tunnel = Some(WireGuard::open(self.router()?, port)?),
            Request::CloseTunnel => self.tunnel = None,
            Request::Connect { key, peers } => self
                .tunnel
                .as_ref()
                .ok_or(io::ErrorKind::NotConnected)?
                .connect(key, peers),
        }
        Ok(())
    }

    fn router(&self) -> io::Result<&Namespace> {
        Ok(self.held.get(ROUTER).ok_or(io::ErrorKind::NotFound)?)
    }

    fn hold(&mut self, name: String, path: Option<PathBuf>) -> io::Result<()> {
        let link = self.folder.join(&name);
        let _ = fs::remove_file(&link);
        self.held.remove(&name);
        if let Some(path) = path {
            let namespace = Namespace::open(&path)?;
            std::os::unix::fs::symlink(namespace.path(), link)?;
            self.held.insert(name, namespace);
        }
        Ok(())
    }

    /// It listens in the router, and asks the machine's resolvers from the machine, so one on loopback will do.
    fn serve_dns(&mut self, address: Ipv4Addr) -> io::Result<()> {
        if self.dns.as_ref().is_some_and(|(served, _)| *served == address) {
            return Ok(());
        }
        let bind = || {
            Ok((
                std::net::UdpSocket::bind((address, 53))?,
                std::net::TcpListener::bind((address, 53))?,
            ))
        };
        let (datagrams, streams) = self.router()?.run(bind)?;
        datagrams.set_nonblocking(true)?;
        streams.set_nonblocking(true)?;
        let resolver = Resolver(self.names.clone());
        let mut tasks = JoinSet::new();
        tasks.spawn(resolver.clone().serve_datagrams(UdpSocket::from_std(datagrams)?));
        tasks.spawn(resolver.serve_streams(TcpListener::from_std(streams)?));
        self.dns = Some((address, tasks));
        Ok(())
    }
}
