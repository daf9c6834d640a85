use std::time::Duration;

use crate::kinds::prelude::*;

object! {
    /// A Vault or OpenBao server, at which tasks with `vault` log in as themselves. Of several, the one named `default` is
    /// used, or else the first by name.
    pub struct Vault {
        /// Where it is, and how tasks log in.
        pub spec: VaultSpec,
    }
}

fields! {
    /// Where it is, and how tasks log in.
    pub struct VaultSpec {
        /// Required. Its URL as the nodes reach it, such as `https://vault.example:8200`.
        pub address: String,
        /// Whom to trust for that URL, as PEM, in place of each node's roots.
        pub ca_certificate: String,
        /// Where its JWT auth method is mounted. Default `jwt-orch`.
        pub auth_path: String,
        /// The audience of the identity that a task logs in with. Default `vault.io`.
        pub audience: String,
        /// For a task that names no role. Default: the auth method's own default.
        pub default_role: String,
        /// One of Vault's namespaces, which has nothing to do with orch's. Default: its root.
        pub namespace: String,
        /// How often a secret without a lease, such as one in KV, is read again. Default 5m.
        pub refresh_interval: Option<Span>,
    }
}

impl Vault {
    /// `all` are in the order of their names.
    pub fn in_use<'a>(all: impl IntoIterator<Item = &'a Self>) -> Option<&'a Self> {
        all.into_iter().min_by_key(|vault| vault.metadata.name != "default")
    }
}

impl VaultSpec {
    pub fn auth_path(&self) -> &str {
        match self.auth_path.trim_matches('/') {
            "" => "jwt-orch",
            path => path,
        }
    }

    pub fn audience(&self) -> &str {
        if self.audience.is_empty() {
            "vault.io"
        } else {
            &self.audience
        }
    }

    pub fn refresh_interval(&self) -> Duration {
        self.refresh_interval.unwrap_or(Span::seconds(300)).0
    }
}

/// Whether it could name a role, a mount or a namespace there.
pub(crate) fn is_vault_name(text: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_./".contains(c);
    text.len() <= 256 && text.chars().all(is_plain) && !crate::syntax::climbs(text)
}

impl Definition for Vault {
    fn cells(&self, _: Time) -> Vec<String> {
        let spec = &self.spec;
        vec![spec.address.clone(), spec.auth_path().into(), spec.default_role.clone()]
    }

    fn validate(&self, problems: &mut Problems) {
        let spec = &self.spec;
        let is_word = |text: &str| text.len() <= 2048 && text.chars().all(|c| c.is_ascii_graphic());
        let host = spec
            .address
            .strip_prefix("https://")
            .or(spec.address.strip_prefix("http://"));
        problems.require(
            host.is_some_and(|rest| {
                is_word(rest) && !rest.contains(['@', '?', '#']) && !rest.starts_with('/') && !rest.is_empty()
            }),
            "spec.address",
            "must be a URL such as https://vault.example:8200",
        );
        problems.require(
            !spec.address.trim_end_matches('/').ends_with("/v1"),
            "spec.address",
            "must leave out the /v1",
        );
        problems.require(
            spec.ca_certificate.is_empty() || spec.ca_certificate.contains("-----BEGIN CERTIFICATE-----"),
            "spec.caCertificate",
            "must be the text of a PEM file, and not its path or its Base64",
        );
        problems.require(
            spec.ca_certificate.is_empty() || spec.address.starts_with("https://"),
            "spec.caCertificate",
            "has no meaning without https",
        );
        for (field, text) in [
            ("spec.authPath", &spec.auth_path),
            ("spec.defaultRole", &spec.default_role),
            ("spec.namespace", &spec.namespace),
        ] {
            problems.require(is_vault_name(text), field, "may hold only letters, digits and \"-_./\"");
        }
        problems.require(
            !spec.auth_path().starts_with("auth/"),
            "spec.authPath",
            "must leave out the auth/",
        );
        problems.require(is_word(&spec.audience), "spec.audience", "must be one word");
        problems.require(
            spec.audience != crate::TaskIdentity::API_AUDIENCE,
            "spec.audience",
            "would let Vault call the cluster's API as each task",
        );
        problems.require(
            spec.refresh_interval() >= Duration::from_secs(1),
            "spec.refreshInterval",
            "must be at least 1s",
        );
    }
}
