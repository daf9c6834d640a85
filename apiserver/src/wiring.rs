//! The one place that makes a server's parts, and gives each what it uses. No part sees this.

use std::ops::Deref;
use std::path::Path;
use std::sync::Arc;

use axum::extract::FromRef;
use orch_api::{Member, Process};
use orch_client::ServerUrl;
use orch_store::Store;
use prometheus_client::registry::Registry;

use crate::audit::AuditLog;
use crate::cache::Cache;
use crate::calls::Calls;
use crate::compaction::CompactionStatus;
use crate::handlers::calls::Dialer;
use crate::handlers::console::{Console, SessionCookies};
use crate::handlers::enrolment::Enroller;
use crate::handlers::plan::Planner;
use crate::heartbeats::Heartbeats;
use crate::ingress::{Inquirer, Pollers, Survey};
use crate::issuer::Issuer;
use crate::keyring::Keys;
use crate::limits::Limits;
use crate::membership::Membership;
use crate::metrics::{Metrics, Sources};
use crate::options::Options;
use crate::peers::Peers;
use crate::reader::Reader;
use crate::readiness::Readiness;
use crate::sign_on::{Flow, Providers};
use crate::snapshots::{Receipts, Restorer, Saver, Served};
use crate::trust::{Authenticator, CredentialFiles, JoinTokens, RootKey, Tokens, Trust};
use crate::writer::Writer;

/// What has been opened or read by the time that the parts are made.
pub(crate) struct Inputs<'a> {
    pub(crate) options: &'a Options,
    pub(crate) data_dir: &'a Path,
    pub(crate) process: &'a Process,
    pub(crate) url: ServerUrl,
    pub(crate) store: Store,
    pub(crate) root_key: RootKey,
    pub(crate) served: Served,
    pub(crate) audit_log: AuditLog,
    pub(crate) metrics: Registry,
}

/// The router's state. A handler takes the parts that it needs, each as `State<Arc<Part>>`.
#[derive(Clone)]
pub(crate) struct Wiring(Arc<Parts>);

macro_rules! parts {
    ($($name:ident: $part:ty,)*) => {
        pub(crate) struct Parts {
            pub(crate) store: Store,
            $(pub(crate) $name: Arc<$part>,)*
        }

        $(impl FromRef<Wiring> for Arc<$part> {
            fn from_ref(wiring: &Wiring) -> Self {
                wiring.$name.clone()
            }
        })*
    };
}

parts! {
    audit_log: AuditLog,
    authenticator: Authenticator,
    cache: Cache,
    calls: Calls,
    compaction: CompactionStatus,
    console: Console,
    credential_files: CredentialFiles,
    dialer: Dialer,
    enroller: Enroller,
    flow: Flow,
    heartbeats: Heartbeats,
    inquirer: Inquirer,
    issuer: Issuer,
    join_tokens: JoinTokens,
    keys: Keys,
    limits: Limits,
    membership: Membership,
    metrics: Metrics,
    peers: Peers,
    planner: Planner,
    pollers: Pollers,
    providers: Providers,
    reader: Reader,
    readiness: Readiness,
    receipts: Receipts,
    restorer: Restorer,
    saver: Saver,
    served: Served,
    tokens: Tokens,
    trust: Trust,
    writer: Writer,
}

impl Deref for Wiring {
    type Target = Parts;

    fn deref(&self) -> &Parts {
        &self.0
    }
}

impl Wiring {
    pub(crate) fn new(inputs: Inputs) -> Self {
        let Inputs {
            options,
            data_dir,
            process,
            url,
            store,
            root_key,
            served,
            audit_log,
            metrics,
        } = inputs;
        let member = Member::new(Member::API_SERVER, process);

        // These use no other part.
        let audit_log = Arc::new(audit_log);
        let cache = Arc::new(Cache::default());
        let calls = Arc::new(Calls::default());
        let compaction = Arc::new(CompactionStatus::default());
        let heartbeats = Arc::new(Heartbeats::new(&member.metadata.name, options.heartbeat_ttl.0));
        let keys = Arc::new(Keys::new(&root_key));
        let limits = Arc::new(Limits::new(options.max_watches as usize));
        let planner = Arc::new(Planner::new());
        let pollers = Arc::new(Pollers::default());
        let readiness = Arc::new(Readiness::default());
        let served = Arc::new(served);

        // These follow the keys that the cluster uses.
        let trust = Arc::new(Trust::new(&root_key, cache.credentials()));
        let tokens = trust.tokens.clone();
        let peers = Arc::new(Peers::new(url.clone(), trust.authorities.clone()));
        let credential_files = Arc::new(CredentialFiles {
            data_dir: data_dir.into(),
            server: url,
            trust: trust.clone(),
            writing: Default::default(),
        });

        // These read.
        let reader = Arc::new(Reader {
            store: store.clone(),
            cache: cache.clone(),
            readiness: readiness.clone(),
        });
        let providers = Arc::new(Providers::new(reader.clone()));
        let flow = Arc::new(Flow {
            providers: providers.clone(),
            reader: reader.clone(),
        });
        let authenticator = Arc::new(Authenticator::new(tokens.clone(), reader.clone(), providers.clone()));
        let dialer = Arc::new(Dialer {
            calls: calls.clone(),
            peers: peers.clone(),
            cache: cache.clone(),
        });
        let inquirer = Arc::new(Inquirer {
            reader: reader.clone(),
            peers: peers.clone(),
            tokens: tokens.clone(),
        });
        let survey = Arc::new(Survey::new(inquirer.clone()));
        let join_tokens = Arc::new(JoinTokens {
            tokens: tokens.clone(),
            authorities: trust.authorities.clone(),
        });
        let receipts = Arc::new(Receipts {
            store: store.clone(),
            cache: cache.clone(),
            tokens: tokens.clone(),
        });
        let saver = Arc::new(Saver::new(
            reader.clone(),
            tokens.clone(),
            options.region.clone(),
            root_key.fingerprint(),
        ));
        let sources = Sources {
            reader: reader.clone(),
            limits: limits.clone(),
            audit_log: audit_log.clone(),
            compaction: compaction.clone(),
            survey: survey.clone(),
        };
        let metrics = Arc::new(Metrics::new(metrics, sources));

        // These write.
        let writer = Arc::new(Writer {
            store: store.clone(),
            reader: reader.clone(),
            keys: keys.clone(),
            metrics: metrics.commits.clone(),
        });
        let issuer = Arc::new(Issuer {
            reader: reader.clone(),
            writer: writer.clone(),
            keys: keys.clone(),
            region: options.region.clone(),
            signer: Default::default(),
            spare: Default::default(),
        });
        let membership = Arc::new(Membership {
            member,
            reader: reader.clone(),
            writer: writer.clone(),
            heartbeats: heartbeats.clone(),
            peers: peers.clone(),
            keys: keys.clone(),
            trust: trust.clone(),
            compaction: compaction.clone(),
        });
        let restorer = Arc::new(Restorer {
            store: store.clone(),
            reader: reader.clone(),
            writer: writer.clone(),
            keys: keys.clone(),
            trust: trust.clone(),
            served: served.clone(),
            data_dir: data_dir.into(),
            root_key_fingerprint: root_key.fingerprint(),
            busy: Default::default(),
            sweep_due: Default::default(),
        });
        let enroller = Arc::new(Enroller {
            reader: reader.clone(),
            writer: writer.clone(),
            heartbeats: heartbeats.clone(),
            trust: trust.clone(),
            peers: peers.clone(),
            calls: calls.clone(),
        });
        let console = Arc::new(Console {
            reader: reader.clone(),
            writer: writer.clone(),
            authenticator: authenticator.clone(),
            flow: flow.clone(),
            tokens: tokens.clone(),
            limits: limits.clone(),
            cookies: SessionCookies::new(tokens.clone(), &root_key.first_authority_der),
            summaries: Default::default(),
            survey,
            plain_console: options.plain_console(),
        });

        Self(Arc::new(Parts {
            store,
            audit_log,
            authenticator,
            cache,
            calls,
            compaction,
            console,
            credential_files,
            dialer,
            enroller,
            flow,
            heartbeats,
            inquirer,
            issuer,
            join_tokens,
            keys,
            limits,
            membership,
            metrics,
            peers,
            planner,
            pollers,
            providers,
            reader,
            readiness,
            receipts,
            restorer,
            saver,
            served,
            tokens,
            trust,
            writer,
        }))
    }
}
