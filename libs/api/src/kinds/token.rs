use crate::Identity;
use crate::kinds::prelude::*;

object! {
    /// A user's credential, whose name is the user's. Deleting it revokes it. `orchctl token create` makes one.
    pub struct Token {
        /// `sha256:` and the hash of the bearer token, in hexadecimal. The token itself is stored nowhere.
        pub hash: String,
        /// Required. When it stops working.
        pub expires_at: Time,
        /// A Role that comes with the token, besides what bindings give its user.
        #[serde(skip_serializing_if = "is_default")]
        pub role: String,
        /// Where that role holds: names of namespaces, or `*` for the whole cluster. A deleted one is taken out.
        /// Required with a role; at most 256.
        #[serde(skip_serializing_if = "is_default")]
        pub namespaces: Vec<String>,
    }
}

impl Token {
    /// Among `namespaces`, the whole cluster.
    pub const EVERYWHERE: &str = "*";
    const PREFIX: &str = "orch-token-1.";

    /// What the user sends. `secret` is random, and holds no dot.
    pub fn bearer(name: &str, secret: &str) -> String {
        format!("{}{name}.{secret}", Self::PREFIX)
    }

    /// The Token that a bearer token claims to be, if it is a user's.
    pub fn name_in(bearer: &str) -> Option<&str> {
        Some(bearer.strip_prefix(Self::PREFIX)?.rsplit_once('.')?.0)
    }
}

impl Definition for Token {
    fn cells(&self, now: Time) -> Vec<String> {
        let expires = match self.metadata.deletion_timestamp {
            Some(_) => "Revoked".into(),
            None if self.expires_at <= now => "Expired".into(),
            None => self.expires_at.to_string(),
        };
        vec![self.role.clone(), self.namespaces.join(","), expires]
    }

    fn validate(&self, problems: &mut Problems) {
        let own = [
            Identity::Admin,
            Identity::ApiServer,
            Identity::ControllerCache,
            Identity::Joiner,
        ];
        let is_taken = own.iter().any(|identity| identity.to_string() == self.metadata.name);
        problems.require(
            !is_taken,
            "metadata.name",
            "is a user that orch itself has; choose another",
        );
        let is_hex = |hex: &str| hex.len() == 64 && hex.chars().all(|c| matches!(c, '0'..='9' | 'a'..='f'));
        let is_hash = self.hash.strip_prefix("sha256:").is_some_and(is_hex);
        problems.require(is_hash, "hash", "must be sha256: and 64 lower-case hexadecimal digits");
        problems.require(self.expires_at != Time::default(), "expiresAt", "is required");
        let rule = "is required with a role, and has no meaning without";
        problems.require(self.role.is_empty() == self.namespaces.is_empty(), "namespaces", rule);
        if !self.role.is_empty() {
            problems.name("role", &self.role, 253, "-.");
        }
        problems.require(
            self.namespaces.len() <= 256,
            "namespaces",
            "may have at most 256 entries",
        );
        for namespace in self
            .namespaces
            .iter()
            .filter(|namespace| *namespace != Self::EVERYWHERE)
        {
            problems.name("namespaces", namespace, 63, "-.");
        }
    }

    fn validate_change(&self, old: &Self, problems: &mut Problems) {
        let is_same = Self {
            metadata: old.metadata.clone(),
            ..self.clone()
        } == *old;
        problems.require(
            is_same,
            "hash, expiresAt, role and namespaces",
            "cannot change; make another token",
        );
    }
}
