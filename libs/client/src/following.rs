//! A credential that is replaced while a client runs.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use orch_api::KeyNumbers;
use parking_lot::Mutex;

use crate::{ClientError, Kubeconfig, KubeconfigError};

const REREAD_INTERVAL: Duration = Duration::from_secs(1);

/// A token, and the CA to trust while using it.
#[derive(Clone, PartialEq)]
pub struct CurrentCredential {
    pub authority_der: Vec<u8>,
    /// None to use the client's own, as from a `tokenFile` or a plugin.
    pub token: Option<String>,
}

impl CurrentCredential {
    /// For [`Client::following`](crate::Client::following): what the file holds each time. The token is that of
    /// `context`, or of the current one.
    pub fn in_file(path: PathBuf, context: Option<String>) -> impl Fn() -> Result<Self, ClientError> {
        let read = move || -> Result<Self, KubeconfigError> {
            let kubeconfig = Kubeconfig::load(&path)?;
            let token = match &context {
                Some(context) => Some(kubeconfig.token_of(context)?),
                None if kubeconfig.gets_token_elsewhere() => None,
                None => Some(kubeconfig.token()?),
            };
            Ok(Self {
                authority_der: kubeconfig.config()?.authority_der,
                token: token.map(String::from),
            })
        };
        move || read().map_err(|error| ClientError::Configuration(error.to_string()))
    }

    /// What a token that a server signed says of the keys that it was made with.
    pub(crate) fn keys(&self) -> Option<KeyNumbers> {
        let claims = URL_SAFE_NO_PAD.decode(self.token.as_ref()?.split('.').nth(1)?).ok()?;
        let mut claims: serde_json::Value = serde_json::from_slice(&claims).ok()?;
        serde_json::from_value(claims.get_mut("keys")?.take()).ok()
    }
}

type Source = Box<dyn Fn() -> Result<CurrentCredential, ClientError> + Send + Sync>;

pub(crate) struct Follower {
    source: Source,
    last: Mutex<(Instant, CurrentCredential)>,
}

impl Follower {
    pub(crate) fn new(source: Source) -> Result<Self, ClientError> {
        let last = Mutex::new((Instant::now(), source()?));
        Ok(Self { source, last })
    }

    pub(crate) fn current(&self) -> CurrentCredential {
        let (read_at, credential) = self.last.lock().clone();
        if read_at.elapsed() < REREAD_INTERVAL {
            return credential;
        }
        self.read_again()
    }

    /// A file that is missing or half written changes nothing.
    pub(crate) fn read_again(&self) -> CurrentCredential {
        let mut last = self.last.lock();
        last.0 = Instant::now();
        match (self.source)() {
            Ok(credential) => last.1 = credential,
            Err(error) => tracing::debug!(%error, "keeping the last credential"),
        }
        last.1.clone()
    }
}
