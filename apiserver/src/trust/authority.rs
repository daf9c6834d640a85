//! The cluster's CAs. Each vouches for the next, so a client that pins an earlier one still reaches the cluster.

use std::sync::Arc;

use orch_api::wire::credentials::Succession;
use orch_api::{Binary, CredentialsStatus, HeldKey};
use parking_lot::RwLock;
use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair, KeyUsagePurpose};
use rustls::pki_types::CertificateDer;
use tokio::sync::watch;

use super::held::{Held, Numbered};

/// rustls follows no longer chain.
pub(super) const MOST_CROSS_CERTIFICATES: usize = 6;

pub(crate) struct Authority {
    pub(crate) pem: String,
    pub(crate) der: Vec<u8>,
    pub(super) issuer: Issuer<'static, KeyPair>,
    /// This CA as signed by the one before it, then that one likewise, and so on.
    pub(super) cross_certificates: Vec<CertificateDer<'static>>,
    /// The hashes of the CAs before it.
    pub(super) earlier: Vec<String>,
}

/// Each has a name of its own, or a verifier might take a cross-certificate for a self-signed one.
pub(super) fn parameters(number: u32) -> CertificateParams {
    let name = match number {
        0 => "orch cluster authority".into(),
        _ => format!("orch cluster authority {number}"),
    };
    let mut parameters = CertificateParams::default();
    parameters.distinguished_name.push(DnType::CommonName, name);
    parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    parameters.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
    parameters.use_authority_key_identifier_extension = number > 0;
    parameters
}

impl Authority {
    /// None for a cluster's first CA.
    pub(crate) fn succession(&self) -> Option<Succession> {
        (!self.earlier.is_empty()).then(|| Succession {
            authority: Binary(self.der.clone()),
            earlier: self.earlier.clone(),
        })
    }
}

/// Those of a running server.
pub(crate) struct Authorities {
    held: RwLock<Held<Authority>>,
    status: watch::Receiver<CredentialsStatus>,
}

impl Authorities {
    pub(crate) fn new(held: Held<Authority>, status: watch::Receiver<CredentialsStatus>) -> Self {
        Self {
            held: held.into(),
            status,
        }
    }

    pub(crate) fn active(&self) -> Arc<Numbered<Authority>> {
        self.held.read().active(&self.status.borrow().authority).clone()
    }

    /// To reach other servers with, which may be a moment behind this one.
    pub(crate) fn oldest_accepted(&self) -> Arc<Numbered<Authority>> {
        let held = self.held.read();
        let oldest = held.accepted(&self.status.borrow().authority).next();
        oldest.unwrap_or(held.newest()).clone()
    }

    pub(crate) fn ids(&self) -> Vec<HeldKey> {
        self.held.read().ids()
    }

    pub(crate) fn follow(&self, file: &Held<Authority>, is_stale: bool) {
        let mut held = self.held.write();
        *held = held.following(file, is_stale, &self.status.borrow().authority);
    }
}
