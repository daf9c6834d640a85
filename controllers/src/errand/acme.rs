//! The errands of the certificates controller, and what comes of them.

use std::ops::Range;
use std::time::Duration;

use orch_api::wire::ingress::{KeyPair, Overview};
use orch_api::{Binary, Certificate, CertificateIssuer, ObjectKey, ResourceVersion, Time};

/// In the account's Secret, as PEM.
pub const ACCOUNT_KEY: &str = "account.key";
/// In a host's Secret: the private key of the order under way. It is stored first, so that any leader can finish.
pub const NEXT_KEY: &str = "next.key";
/// In a host's Secret: which authority issued its certificate.
pub const DIRECTORY_KEY: &str = "directory";

#[derive(Clone, Debug, PartialEq)]
pub enum Request {
    /// Gives [`Answer::Key`].
    NewKey,
    /// Finds or makes the account of the stored key, with this email address. Gives [`Answer::Account`].
    Register(Authority, String),
    /// Reads a host's Secret. Gives [`Answer::Held`].
    Read(String),
    /// Gives an [`Answer::Overview`] with the routes of this job that are in effect.
    Routes(ObjectKey),
    /// Gives an [`Answer::Overview`] of proxies that have all that was stored before.
    Proxies,
    /// The one request that must not be repeated freely. Gives [`Answer::Ordered`].
    Order {
        account: Account,
        host: String,
        profile: String,
        /// The id of the certificate that it succeeds.
        replaces: Option<String>,
    },
    /// Gives [`Answer::Progress`].
    Step {
        account: Account,
        host: String,
        url: String,
        step: Step,
    },
    /// Asks when to renew the certificate with this id. Gives [`Answer::Advice`].
    Advise(Authority, String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// Changes nothing, and fetches the certificate if there is one.
    Look,
    /// Tells the authority to check the challenge.
    Validate,
    /// Asks for a certificate for the stored key.
    Finalize,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Authority {
    pub directory: String,
    pub ca_certificate: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Account {
    pub authority: Authority,
    pub url: String,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    Key(Binary),
    /// Its URL.
    Account(String),
    /// What the Secret had at this version. None unless that is a certificate for the host, with its key.
    Held(ResourceVersion, Option<Leaf>),
    Overview(Overview),
    /// With a new private key for it.
    Ordered {
        url: String,
        key: Binary,
    },
    Progress(Progress),
    /// None from an authority that gives none.
    Advice(Option<Advice>),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Progress {
    /// The authority waits to be told that the proxies give this key authorization.
    Challenged(String),
    /// The authority is at work, and may have said for how long.
    Busy(Option<Duration>),
    /// The host has passed its check.
    Ready,
    Issued(KeyPair, Leaf),
}

/// What a certificate says of itself.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Leaf {
    /// Empty if it is not known.
    pub directory: String,
    /// As RFC 9773 writes it. Empty if it lacks the parts.
    pub id: String,
    pub not_before: Time,
    pub not_after: Time,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Advice {
    pub window: Range<Time>,
    pub ask_after: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Failure {
    pub fault: Fault,
    /// For users.
    pub message: String,
    pub retry_after: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The same request may work later.
    Passing,
    Lasting,
    /// The authority does not know the account.
    NoAccount,
}

impl Authority {
    pub(crate) fn of(issuer: &CertificateIssuer) -> Self {
        Self {
            directory: issuer.spec.directory.clone(),
            ca_certificate: issuer.spec.ca_certificate.clone(),
        }
    }

    /// The one with the account's key. Its name is too long for a label, so no host's Secret can have it.
    pub fn secret(&self) -> ObjectKey {
        let name = orch_credentials::hash_of(self.directory.as_bytes()).replace("sha256:", "account-");
        ObjectKey::new(Certificate::NAMESPACE, &name)
    }
}

impl Failure {
    /// An authority's words are stored and shown, so they are cut to one short line.
    pub fn new(fault: Fault, message: impl AsRef<str>) -> Self {
        let plain = |c: char| if c.is_control() { ' ' } else { c };
        Self {
            fault,
            message: message.as_ref().chars().map(plain).take(600).collect(),
            retry_after: None,
        }
    }
}
