use std::collections::BTreeMap;
use std::net::IpAddr;

use crate::Scalar;
use crate::kind::field;
use crate::kinds::prelude::*;

object! {
    /// An OpenID Connect provider. Its ID tokens are bearer tokens, for the user `NAME:CLAIM` and the groups
    /// `NAME:GROUP`. Deleting it takes those names out of every binding.
    pub struct IdentityProvider {
        /// Whose tokens count, and what they mean. A change ends the console sessions and streams of its users.
        pub spec: IdentityProviderSpec,
        pub status: IdentityProviderStatus,
    }
}

fields! {
    /// Whose tokens count, and what they mean.
    pub struct IdentityProviderSpec {
        /// Required. Its URL, exactly as its tokens have it in `iss`. Only one on loopback may do without TLS.
        pub issuer: String,
        /// Required. What the provider calls this cluster. A token must have it in `aud`.
        pub client_id: String,
        /// Where the client's secret is, if the provider gave it one. Only the servers read it.
        pub client_secret: Option<ClientSecret>,
        /// Whom to trust for the provider's URLs, as PEM, in place of the host's roots.
        pub ca_certificate: String,
        /// The claim that names the user. A dot reaches into a claim that is a map.
        pub username_claim: String = IdentityProviderSpec::SUBJECT.into(),
        /// The claim that lists the user's groups. Default: users have no groups.
        pub groups_claim: String,
        /// Claims that a token must have, each with its value. A value that ends in `*` allows any rest, and a claim
        /// that is a list needs one entry that fits. At most 32.
        pub required_claims: BTreeMap<String, Scalar>,
        /// What to ask for at sign-in, besides `openid`. Default: those of `email`, `profile`, `groups`,
        /// `offline_access` and the `groupsClaim` that the provider offers.
        pub scopes: Vec<String>,
        /// How long after it was issued a token is refused, even if it has not expired.
        pub max_token_age: Span = Span::seconds(24 * 3600),
        /// How long a sign-in to the console lasts, up to 12h. Default: until its ID token expires.
        pub console_session: Option<Span>,
        /// Nobody signs in through it, as with a CI system: the console and `orchctl login` do not offer it.
        pub tokens_only: bool,
    }

    /// One value of a Secret.
    pub struct ClientSecret {
        /// Required. The Secret's namespace.
        pub namespace: String,
        /// Required. The Secret's name.
        pub name: String,
        /// Which of its values.
        pub key: String = "clientSecret".into(),
    }

    pub struct IdentityProviderStatus {
        /// The `metadata.generation` that this status describes.
        pub observed_generation: u64,
        /// Its public keys as a JSON Web Key Set, for a server that starts while it is away.
        pub keys: String,
        /// The issuer that those are from.
        pub keys_from: String,
        /// What is wrong, by the URL of each server that finds something.
        pub problems: BTreeMap<String, String>,
    }
}

impl IdentityProviderSpec {
    pub const SUBJECT: &str = "sub";
    pub const LONGEST_CONSOLE_SESSION: Span = Span::seconds(12 * 3600);
}

impl IdentityProvider {
    pub const ISSUER_FIELD: &str = field::PROVIDER_ISSUER;
    pub const GENERATION_FIELD: &str = field::PROVIDER_GENERATION;
    /// What the names of orch's own users begin with, and those of Kubernetes.
    const RESERVED: [&str; 4] = ["controller", "job", "node", "system"];
    /// Anyone can get a token from these, for any audience.
    const SHARED_ISSUERS: [&str; 2] = ["https://token.actions.githubusercontent.com", "https://gitlab.com"];

    /// The provider that a binding's user or group would be from.
    pub fn name_in(user_or_group: &str) -> Option<&str> {
        let (provider, _) = user_or_group.split_once(':')?;
        (!Self::RESERVED.contains(&provider)).then_some(provider)
    }

    /// Whether what is sent there stays between the two ends: it has TLS, or does not leave the machine.
    pub fn is_private_url(url: &str) -> bool {
        let Some((scheme, rest)) = url.split_once("://") else {
            return false;
        };
        let authority = rest.split(['/', '?']).next().unwrap_or_default();
        let host = match authority.rsplit_once(':') {
            Some((host, port)) if port.parse::<u16>().is_ok() => host,
            _ => authority,
        };
        let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
        let is_loopback = host == "localhost" || address.is_ok_and(|address| address.is_loopback());
        let is_plain = url.len() <= 2048 && url.chars().all(|c| c.is_ascii_graphic() && !matches!(c, '#' | '\\'));
        is_plain
            && !host.is_empty()
            && !authority.contains('@')
            && (scheme == "https" || (scheme == "http" && is_loopback))
    }

    /// Why it does not work, if it does not or that is not known yet.
    pub fn problem(&self) -> Option<String> {
        if self.status.observed_generation != self.metadata.generation {
            return Some("no server has reached it yet".into());
        }
        let (server, problem) = self.status.problems.first_key_value()?;
        Some(format!("{problem} (seen from {server})"))
    }
}

impl Definition for IdentityProvider {
    fn cells(&self, _: Time) -> Vec<String> {
        let problem = self.problem();
        vec![
            self.spec.issuer.clone(),
            problem.is_none().to_string(),
            problem.unwrap_or_default(),
        ]
    }

    fn field_values(&self) -> Vec<Text> {
        vec![
            self.spec.issuer.as_str().into(),
            self.metadata.generation.to_string().into(),
        ]
    }

    fn validate(&self, problems: &mut Problems) {
        let spec = &self.spec;
        problems.require(
            !Self::RESERVED.contains(&self.metadata.name.as_str()),
            "metadata.name",
            "begins the names of users that orch itself has; choose another",
        );
        problems.require(
            Self::is_private_url(&spec.issuer) && !spec.issuer.contains('?'),
            "spec.issuer",
            "must be a URL such as https://login.example; http is only for loopback",
        );
        problems.require(
            !spec.issuer.contains("/.well-known/"),
            "spec.issuer",
            "must end before /.well-known/",
        );
        problems.require(
            spec.ca_certificate.is_empty() || spec.ca_certificate.contains("-----BEGIN CERTIFICATE-----"),
            "spec.caCertificate",
            "must be the text of a PEM file, and not its path or its Base64",
        );
        problems.require(
            spec.max_token_age >= Span::seconds(1),
            "spec.maxTokenAge",
            "must be at least 1s",
        );
        spec.validate_claims(problems);
        spec.validate_sign_in(problems);
    }
}

fn is_word(text: &str) -> bool {
    (1..=255).contains(&text.len()) && text.chars().all(|c| c.is_ascii_graphic())
}

impl IdentityProviderSpec {
    fn validate_claims(&self, problems: &mut Problems) {
        let rule = "must be up to 255 characters, without spaces";
        problems.require(!self.client_id.is_empty(), "spec.clientId", "is required");
        problems.require(
            self.client_id.is_empty() || is_word(&self.client_id),
            "spec.clientId",
            rule,
        );
        problems.require(is_word(&self.username_claim), "spec.usernameClaim", rule);
        problems.require(
            self.groups_claim.is_empty() || is_word(&self.groups_claim),
            "spec.groupsClaim",
            rule,
        );
        let field = "spec.requiredClaims";
        problems.require(self.required_claims.len() <= 32, field, "may have at most 32 entries");
        for (claim, value) in &self.required_claims {
            problems.require(is_word(claim), field, format_args!("key {claim:?} {rule}"));
            let stem = value.strip_suffix('*').unwrap_or(value);
            problems.require(
                !stem.is_empty() && !stem.contains('*'),
                format_args!("{field}.{claim}"),
                "must be a value, or the beginning of one and then *",
            );
        }
        problems.require(
            !self.required_claims.is_empty() || !IdentityProvider::SHARED_ISSUERS.contains(&self.issuer.as_str()),
            field,
            "is required, since anyone can get a token from this issuer; name your organization's id",
        );
    }

    fn validate_sign_in(&self, problems: &mut Problems) {
        if let Some(ClientSecret { namespace, name, key }) = &self.client_secret {
            problems.name("spec.clientSecret.namespace", namespace, 63, "-.");
            problems.name("spec.clientSecret.name", name, 253, "-.");
            problems.data_keys("spec.clientSecret.key", [key].into_iter());
        }
        problems.require(
            self.scopes.len() <= 32 && self.scopes.iter().all(|scope| is_word(scope)),
            "spec.scopes",
            "must be a list of at most 32 scopes, each without spaces",
        );
        let lifetimes = Span::seconds(1)..=Self::LONGEST_CONSOLE_SESSION;
        problems.require(
            self.console_session.is_none_or(|span| lifetimes.contains(&span)),
            "spec.consoleSession",
            "must be between 1s and 12h",
        );
        for (field, is_given) in [
            ("spec.clientSecret", self.client_secret.is_some()),
            ("spec.scopes", !self.scopes.is_empty()),
            ("spec.consoleSession", self.console_session.is_some()),
        ] {
            problems.require(!(is_given && self.tokens_only), field, "has no meaning with tokensOnly");
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_cannot_work_or_would_let_strangers_in_is_refused() {
        let github = IdentityProvider::SHARED_ISSUERS[0];
        for (name, change, refused) in [
            ("corp", json!({}), None),
            ("node", json!({}), Some("metadata.name")),
            ("job", json!({}), Some("metadata.name")),
            ("corp", json!({"issuer": "http://127.0.0.1:9400"}), None),
            ("corp", json!({"issuer": "http://[::1]:9400/a"}), None),
            ("corp", json!({"issuer": "http://login.example"}), Some("spec.issuer")),
            (
                "corp",
                json!({"issuer": "http://localhost:1@login.example"}),
                Some("spec.issuer"),
            ),
            ("corp", json!({"issuer": "login.example"}), Some("spec.issuer")),
            ("corp", json!({"clientId": ""}), Some("spec.clientId")),
            ("corp", json!({"caCertificate": "ca.pem"}), Some("spec.caCertificate")),
            ("corp", json!({"scopes": ["email profile"]}), Some("spec.scopes")),
            ("corp", json!({"consoleSession": "13h"}), Some("spec.consoleSession")),
            ("ci", json!({"issuer": github}), Some("spec.requiredClaims")),
            (
                "ci",
                json!({"issuer": github, "requiredClaims": {"repository_owner_id": 7}}),
                None,
            ),
            (
                "ci",
                json!({"requiredClaims": {"ref": "*"}}),
                Some("spec.requiredClaims.ref"),
            ),
            (
                "ci",
                json!({"tokensOnly": true, "scopes": ["email"]}),
                Some("spec.scopes"),
            ),
        ] {
            let mut spec = json!({"issuer": "https://login.example", "clientId": "orch"});
            for (field, value) in change.as_object().unwrap() {
                spec[field] = value.clone();
            }
            let provider: IdentityProvider =
                serde_json::from_value(json!({"metadata": {"name": name}, "spec": spec})).unwrap();
            let mut problems = Problems::default();
            provider.validate(&mut problems);
            let fields = Vec::from_iter(problems.0.iter().map(|cause| cause.field.as_str()));
            assert_eq!(fields, Vec::from_iter(refused), "{name} {change}");
        }
    }
}
