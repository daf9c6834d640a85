//! The connections to one etcd member. etcd-client would spread calls over dead members too, so each gets its own.

use std::{path::Path, time::Duration};

use bytes::Bytes;
use etcd_client::{Channel, Client, ConnectOptions, GetOptions, KvClient, MaintenanceClient, WatchClient};
use tonic::transport::{Certificate, ClientTlsConfig, Endpoint, Identity};

use super::failure::Failure;
use crate::backend::State;
use crate::error::describe;
use crate::layout::Layout;
use crate::version::Revision;
use crate::{EtcdOptions, StoreError};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
/// etcd hangs up on a client that pings more often than every 5 s, or while no call is open.
const PING_INTERVAL: Duration = Duration::from_secs(6);
const PING_TIMEOUT: Duration = Duration::from_secs(4);

const MAX_REPLY_BYTES: usize = 32 * 1024 * 1024;
/// etcd sends a watcher that is behind up to 1,000 commits in one message. Beyond this size, a scan is the cheaper way.
const MAX_WATCH_MESSAGE_BYTES: usize = 128 * 1024 * 1024;
/// Many times the window of one stream, so that a watch which nobody reads does not block the others.
const CONNECTION_WINDOW_BYTES: u32 = 64 * 1024 * 1024;

pub(super) struct Member {
    pub(super) address: String,
    pub(super) calls: KvClient,
    pub(super) maintenance: MaintenanceClient,
    /// On a connection of its own, so that a backlog of events delays no call.
    pub(super) watches: WatchClient,
}

pub(super) struct Reading {
    pub(super) state: State,
    /// The revision of the whole etcd cluster, which other regions move too.
    pub(super) revision: Revision,
    pub(super) term: u64,
}

impl Member {
    /// A linearizable read. It is a range, since a full etcd 3.4 refuses even transactions that only read.
    pub(super) async fn read_state(&self, layout: &Layout) -> Result<Reading, Failure> {
        let range = GetOptions::new().with_range(format!("{}\0", layout.pointer));
        let reply = self.calls.clone().get(layout.head.as_str(), Some(range)).await?;
        let header = reply
            .header()
            .ok_or_else(|| Failure::Unknown("a reply has no header".to_owned()))?;
        let find = |key: &str| reply.kvs().iter().find(|entry| entry.key() == key.as_bytes());
        let state = State {
            pointer: find(&layout.pointer).map(|entry| Bytes::copy_from_slice(entry.value())),
            head: find(&layout.head).map_or(0, |entry| entry.mod_revision() as Revision),
        };
        Ok(Reading {
            state,
            revision: header.revision() as Revision,
            term: header.raft_term(),
        })
    }
}

/// Checks the options. Nothing connects until it is first used.
pub(super) async fn members(options: &EtcdOptions) -> Result<Vec<Member>, StoreError> {
    if options.endpoints.is_empty() {
        return Err(StoreError::Invalid("no etcd endpoint is given".to_owned()));
    }
    let tls = tls(options).await?;
    let mut members = Vec::new();
    for address in &options.endpoints {
        let invalid = |reason| StoreError::Invalid(format!("cannot use the etcd endpoint {address:?}: {reason}"));
        let endpoint = endpoint(address, tls.clone()).map_err(invalid)?;
        let calls = client(&endpoint).await.map_err(invalid)?;
        let watches = client(&endpoint).await.map_err(invalid)?.watch_client();
        members.push(Member {
            address: address.clone(),
            maintenance: calls.maintenance_client(),
            calls: calls.kv_client().max_decoding_message_size(MAX_REPLY_BYTES),
            watches: watches.max_decoding_message_size(MAX_WATCH_MESSAGE_BYTES),
        });
    }
    Ok(members)
}

async fn client(endpoint: &Endpoint) -> Result<Client, String> {
    // A member that knows it has no leader then refuses at once, and does not sit on the request.
    let options = ConnectOptions::new().with_require_leader(true);
    Client::from_channel(Channel::Tonic(endpoint.connect_lazy()), Some(options))
        .await
        .map_err(|error| describe(&error))
}

fn endpoint(address: &str, tls: Option<ClientTlsConfig>) -> Result<Endpoint, String> {
    let endpoint = Endpoint::from_shared(address.to_owned())
        .map_err(|error| describe(&error))?
        .connect_timeout(CONNECT_TIMEOUT)
        .http2_keep_alive_interval(PING_INTERVAL)
        .keep_alive_timeout(PING_TIMEOUT)
        .initial_connection_window_size(CONNECTION_WINDOW_BYTES);
    match (endpoint.uri().scheme_str(), tls) {
        (Some("http"), None) => Ok(endpoint),
        (Some("https"), Some(tls)) => endpoint.tls_config(tls).map_err(|error| describe(&error)),
        (Some("http"), Some(_)) => Err("TLS files are given, so it must start with https://".to_owned()),
        (Some("https"), None) => Err("https needs a CA file".to_owned()),
        _ => Err("it must start with http:// or https://".to_owned()),
    }
}

async fn tls(options: &EtcdOptions) -> Result<Option<ClientTlsConfig>, StoreError> {
    let invalid = |reason: &str| Err(StoreError::Invalid(reason.to_owned()));
    let identity = match (&options.certificate_file, &options.key_file) {
        (Some(certificate), Some(key)) => Some(Identity::from_pem(read(certificate).await?, read(key).await?)),
        (None, None) => None,
        _ => return invalid("etcd's client certificate and its key must be given together"),
    };
    let Some(ca_file) = &options.ca_file else {
        return if identity.is_some() {
            invalid("etcd's client certificate needs a CA file too")
        } else {
            Ok(None)
        };
    };
    let authority = Certificate::from_pem(read(ca_file).await?);
    let tls = ClientTlsConfig::new()
        .ca_certificate(authority)
        .timeout(CONNECT_TIMEOUT);
    Ok(Some(identity.into_iter().fold(tls, ClientTlsConfig::identity)))
}

async fn read(path: &Path) -> Result<Vec<u8>, StoreError> {
    tokio::fs::read(path)
        .await
        .map_err(|error| StoreError::Invalid(format!("cannot read {}: {error}", path.display())))
}
