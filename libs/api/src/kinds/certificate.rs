use crate::kinds::prelude::*;

object! {
    /// The progress of the certificate for a host with `tls: auto`, after which it is named. The `certificates`
    /// controller keeps it. Deleting it ends a wait after a failure.
    pub struct Certificate {
        pub status: CertificateStatus,
    }
}

fields! {
    pub struct CertificateStatus {
        /// The one that its Secret holds.
        pub issued: Option<IssuedCertificate>,
        /// The order that is under way.
        pub order: Option<CertificateOrder>,
        /// The URL of the account that the orders were made with. With another, the count begins anew.
        pub account: String,
        /// How many orders have been begun in a row. The waits between them grow with it.
        pub orders: u32,
        /// When the last of them was begun.
        pub ordered_at: Option<Time>,
        /// No order is begun or carried on before this.
        pub retry_at: Option<Time>,
        /// What it waits for, or why the last order failed. Empty while all is well.
        pub message: String,
    }

    pub struct IssuedCertificate {
        /// That of the authority that issued it. Empty for one that an administrator put there.
        pub directory: String,
        /// What the authority knows it by, as RFC 9773 writes it.
        pub id: String,
        pub not_before: Time = Time::default(),
        pub not_after: Time = Time::default(),
        /// When its successor is ordered.
        pub renew_at: Time = Time::default(),
        /// When to ask the authority for the best time to renew it. Absent if the authority does not say.
        pub ask_at: Option<Time>,
    }

    pub struct CertificateOrder {
        pub url: String,
        /// What each proxy answers at `/.well-known/acme-challenge/TOKEN`. It is the token, a dot, and more.
        pub key_authorization: String,
    }
}

impl Certificate {
    /// Holds the Secrets of certificates and of the account. They outlast the namespaces of their routes, so that
    /// deleting and applying again orders nothing.
    pub const NAMESPACE: &str = "orch-certificates";

    /// With `tls.crt` and `tls.key`, once there is a certificate.
    pub fn secret_of(host: &str) -> ObjectKey {
        ObjectKey::new(Self::NAMESPACE, host)
    }

    /// Whether so little of a certificate's life is left that it should have been replaced long ago: a sixth of it, and
    /// at most 30 days.
    pub fn is_running_out(not_before: Time, not_after: Time, now: Time) -> bool {
        not_after.since(now) <= (not_after.since(not_before) / 6).min(Span::seconds(30 * 86_400).0)
    }
}

impl Definition for Certificate {
    fn cells(&self, now: Time) -> Vec<String> {
        let status = &self.status;
        let state = match &status.issued {
            None => "Pending",
            Some(issued) if issued.not_after <= now => "Expired",
            Some(issued) if Self::is_running_out(issued.not_before, issued.not_after, now) => "Expiring",
            Some(_) => "Valid",
        };
        let shown = |time: fn(&IssuedCertificate) -> Time| {
            let issued = status.issued.as_ref();
            issued
                .map(|issued| time(issued).whole_seconds().to_string())
                .unwrap_or_default()
        };
        vec![
            state.into(),
            shown(|issued| issued.not_after),
            status.message.clone(),
            shown(|issued| issued.renew_at),
        ]
    }
}
