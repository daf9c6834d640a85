use crate::kinds::prelude::*;

object! {
    /// An ACME authority, such as Let's Encrypt, that gives routes with `tls: auto` their certificates. Of several, the
    /// one named `default` is used, or else the first by name.
    pub struct CertificateIssuer {
        /// Which authority, and on what terms.
        pub spec: CertificateIssuerSpec,
        pub status: CertificateIssuerStatus,
    }
}

fields! {
    /// Which authority, and on what terms.
    pub struct CertificateIssuerSpec {
        /// Required. The URL of its ACME directory. With another one, every certificate is replaced.
        pub directory: String,
        /// Where the authority can reach you.
        pub email: String,
        /// Required to be true: you agree to the authority's terms of service.
        pub accept_terms: bool,
        /// Whom to trust for that URL, as PEM, in place of the host's roots.
        pub ca_certificate: String,
        /// One of the authority's profiles, such as `shortlived`. Default: the authority's.
        pub profile: String,
    }

    pub struct CertificateIssuerStatus {
        /// The `metadata.generation` that this status describes.
        pub observed_generation: u64,
        /// The URL of the cluster's account with the authority, once it has one.
        pub account: String,
        /// Why it has none.
        pub message: String,
        /// How often in a row it has asked for one in vain.
        pub failures: u32,
        /// When the controller may ask again.
        pub retry_at: Option<Time>,
        /// The orders of the last three hours, which are kept within the authority's limit.
        pub recent_orders: Vec<OrderCount>,
    }

    /// Orders that were begun within minutes of each other.
    pub struct OrderCount {
        pub count: u32,
        /// When the last of them was.
        pub until: Time = Time::default(),
    }
}

impl CertificateIssuer {
    /// `all` are in the order of their names.
    pub fn in_use<'a>(all: impl IntoIterator<Item = &'a Self>) -> Option<&'a Self> {
        all.into_iter().min_by_key(|issuer| issuer.metadata.name != "default")
    }
}

impl Definition for CertificateIssuer {
    fn cells(&self, _: Time) -> Vec<String> {
        let status = &self.status;
        let is_ready = status.observed_generation == self.metadata.generation && !status.account.is_empty();
        vec![
            self.spec.directory.clone(),
            is_ready.to_string(),
            status.message.clone(),
        ]
    }

    fn validate(&self, problems: &mut Problems) {
        let spec = &self.spec;
        let is_word = |text: &str| text.len() <= 2048 && text.chars().all(|c| c.is_ascii_graphic());
        problems.require(
            spec.directory
                .strip_prefix("https://")
                .is_some_and(|rest| !rest.is_empty() && is_word(rest)),
            "spec.directory",
            "must be a URL such as https://acme-v02.api.letsencrypt.org/directory",
        );
        let is_address = is_word(&spec.email) && spec.email.split('@').filter(|part| !part.is_empty()).count() == 2;
        problems.require(
            spec.email.is_empty() || is_address,
            "spec.email",
            "must be one email address",
        );
        problems.require(
            spec.accept_terms,
            "spec.acceptTerms",
            "must be true, to say that you agree to the authority's terms of service",
        );
        problems.require(
            spec.ca_certificate.is_empty() || spec.ca_certificate.contains("-----BEGIN CERTIFICATE-----"),
            "spec.caCertificate",
            "must be the text of a PEM file, and not its path or its Base64",
        );
    }
}
