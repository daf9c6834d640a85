use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::path::PathBuf;

use orch_api::{Bytes, Span};
use orch_client::ServerUrl;
use orch_store::{Compaction, EtcdOptions, Location};

use crate::plain_console::PlainConsole;
use crate::snapshots::SnapshotOptions;
use crate::trust::CertificateFiles;

#[derive(Clone, Debug, clap::Args)]
#[group(id = "apiserver")]
pub struct Options {
    /// Where to keep the embedded store, the root key and the credentials [default: under ~/.local/state/orch]
    #[arg(long, value_name = "DIR")]
    pub data_dir: Option<PathBuf>,
    /// The address to serve on
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7443", value_parser = listen_address)]
    listen: SocketAddr,
    /// How others reach this server [default: the listen address, or this host's first address]
    #[arg(long, value_name = "URL")]
    advertise: Option<ServerUrl>,
    /// A further name or address for the serving certificate
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    tls_san: Vec<String>,
    /// A certificate chain of your own, for clients that use a name which the server's own certificate lacks
    #[arg(long, value_name = "FILE", requires = "tls_key_file")]
    tls_cert_file: Option<PathBuf>,
    /// The key of that certificate
    #[arg(long, value_name = "FILE", requires = "tls_cert_file")]
    tls_key_file: Option<PathBuf>,
    /// How many watches, logs and commands one user may have open on this server
    #[arg(long, value_name = "COUNT", default_value_t = 2048, value_parser = clap::value_parser!(u32).range(1..))]
    pub(crate) max_watches: u32,
    /// How much disk each of the two audit logs may take
    #[arg(long, value_name = "SIZE", default_value = "128Mi", value_parser = audit_log_size)]
    pub(crate) audit_log_size: Bytes,
    /// Keep state in etcd, not in the embedded store
    #[arg(long, value_name = "URL", value_delimiter = ',')]
    pub(crate) etcd: Vec<String>,
    /// The CA that signed etcd's certificates
    #[arg(long, value_name = "FILE", requires = "etcd")]
    etcd_ca_file: Option<PathBuf>,
    /// The client certificate to show etcd
    #[arg(long, value_name = "FILE", requires_all = ["etcd", "etcd_key_file"])]
    etcd_cert_file: Option<PathBuf>,
    /// The key of that certificate
    #[arg(long, value_name = "FILE", requires = "etcd_cert_file")]
    etcd_key_file: Option<PathBuf>,
    /// Whether to trim etcd's history: always, never, or auto, which spares a shared etcd [default: auto]
    #[arg(long, value_name = "WHEN", requires = "etcd")]
    pub(crate) etcd_compaction: Option<Compaction>,
    /// Serve this store even though the data folder last served another; give it for one start only
    #[arg(long)]
    pub(crate) switch_store: bool,
    /// The cluster's identity; made if the store is empty [default: DIR/root.key]
    #[arg(long, value_name = "FILE")]
    pub(crate) root_key_file: Option<PathBuf>,
    /// How long a node may be silent; it grows with clusters of more than 1,000 nodes
    #[arg(long, value_name = "DURATION", default_value = "8s", value_parser = heartbeat_ttl)]
    pub(crate) heartbeat_ttl: Span,
    /// Regions share nothing, even on one etcd
    #[arg(long, value_name = "NAME", default_value = "default")]
    pub(crate) region: String,
    #[command(flatten)]
    pub(crate) snapshots: SnapshotOptions,
    /// Gives browsers on this machine the console without TLS, on the same port.
    #[arg(skip)]
    pub plain_console: bool,
}

fn listen_address(text: &str) -> Result<SocketAddr, String> {
    let text = if text.starts_with(':') {
        format!("0.0.0.0{text}")
    } else {
        text.into()
    };
    let address = text.to_socket_addrs().ok().and_then(|mut addresses| addresses.next());
    address.ok_or_else(|| "expected an address and a port, such as 0.0.0.0:7443".into())
}

fn heartbeat_ttl(text: &str) -> Result<Span, String> {
    // Half the TTL has to outlast a server's renewal of its Member, and a client's move to another server.
    let ttl: Span = text.parse()?;
    if (Span::seconds(4)..=Span::seconds(86_400)).contains(&ttl) {
        Ok(ttl)
    } else {
        Err("must be from 4s to 24h".into())
    }
}

fn audit_log_size(text: &str) -> Result<Bytes, String> {
    let size: Bytes = text.parse()?;
    if size >= Bytes::mebibytes(16) {
        Ok(size)
    } else {
        Err("must be at least 16Mi".into())
    }
}

impl Options {
    pub(crate) fn certificate_files(&self) -> Option<CertificateFiles> {
        Some(CertificateFiles {
            chain: self.tls_cert_file.clone()?,
            key: self.tls_key_file.clone()?,
        })
    }

    pub(crate) fn plain_console(&self) -> PlainConsole {
        if self.plain_console {
            PlainConsole::OnLoopback
        } else {
            PlainConsole::Off
        }
    }

    pub(crate) fn listen(&self) -> SocketAddr {
        self.listen
    }

    pub(crate) fn store_location(&self, data_dir: &std::path::Path) -> Location {
        if self.etcd.is_empty() {
            return Location::Embedded(data_dir.join("store.redb"));
        }
        Location::Etcd(EtcdOptions {
            endpoints: self.etcd.clone(),
            ca_file: self.etcd_ca_file.clone(),
            certificate_file: self.etcd_cert_file.clone(),
            key_file: self.etcd_key_file.clone(),
        })
    }

    pub(crate) fn addresses(&self, bound: SocketAddr, host_name: &str) -> Addresses {
        let mut own = vec![bound.ip()];
        let mut local = bound;
        if bound.ip().is_unspecified() {
            let interfaces = if_addrs::get_if_addrs().unwrap_or_default();
            own = interfaces
                .iter()
                .filter(|interface| !interface.is_link_local())
                .map(|interface| interface.ip())
                .collect();
            own.sort_by_key(|address| (address.is_loopback(), address.is_ipv6()));
            own.retain(|address| address.is_ipv4() || bound.is_ipv6());
            local.set_ip(if bound.is_ipv4() {
                Ipv4Addr::LOCALHOST.into()
            } else {
                Ipv6Addr::LOCALHOST.into()
            });
        }
        let first = SocketAddr::new(own.first().copied().unwrap_or(local.ip()), bound.port());
        let advertised = self.advertise.clone().unwrap_or_else(|| first.into());
        let mut names: Vec<String> = own.iter().chain([&local.ip()]).map(IpAddr::to_string).collect();
        names.extend(
            [advertised.host(), host_name, "localhost"]
                .map(String::from)
                .into_iter()
                .filter(|name| name.is_ascii()),
        );
        names.extend(self.tls_san.iter().cloned());
        names.sort();
        names.dedup();
        Addresses {
            advertised,
            local: local.into(),
            names,
        }
    }
}

pub(crate) struct Addresses {
    pub(crate) advertised: ServerUrl,
    /// For the controllers and agents of this process.
    pub(crate) local: ServerUrl,
    /// For the serving certificate.
    pub(crate) names: Vec<String>,
}
