//! How a task proves who it is.

use std::time::Duration;

use crate::OnChange;
use crate::kinds::prelude::*;

fields! {
    /// A JWT that says which task this is, in `secrets/identity.jwt`. It is renewed in place.
    pub struct TaskIdentity {
        /// Who is to accept it. Default `[orch]`, which is the cluster's own API.
        pub audience: Vec<String>,
        /// How long each one lasts, from 10s to 24h. Default 1h.
        pub ttl: Option<Span>,
    }

    /// Logs the task in at the cluster's Vault, so that its templates can read from there. Its token is in
    /// `secrets/vault-token`.
    pub struct TaskVault {
        /// Default: the Vault's `defaultRole`.
        pub role: String,
        /// Whether it also gets the token as `VAULT_TOKEN`. Default true.
        pub env: Option<bool>,
        /// What happens when the token must be replaced, which a periodic one never is. Without an action a service
        /// restarts, and a batch task only gets the new file.
        pub on_change: OnChange,
    }
}

impl TaskIdentity {
    pub const API_AUDIENCE: &str = "orch";
    pub const FILE: &str = "secrets/identity.jwt";
    pub const KUBECONFIG: &str = "secrets/kubeconfig";
    pub const LONGEST_LIFETIME: Duration = Duration::from_secs(24 * 3600);

    pub fn audiences(&self) -> Vec<&str> {
        if self.audience.is_empty() {
            return vec![Self::API_AUDIENCE];
        }
        self.audience.iter().map(String::as_str).collect()
    }

    pub fn is_for_api(&self) -> bool {
        self.audiences().contains(&Self::API_AUDIENCE)
    }

    pub fn lifetime(&self) -> Duration {
        self.ttl.unwrap_or(Span::seconds(3600)).0
    }
}

impl TaskVault {
    pub const TOKEN_FILE: &str = "secrets/vault-token";
    pub const CA_FILE: &str = "secrets/vault-ca.pem";

    pub fn sets_variable(&self) -> bool {
        self.env != Some(false)
    }
}
