//! What a certificate that is due waits for, in a word that a monitor can go by.

use std::collections::BTreeMap;

use orch_api::wire::ingress::RouteStatus;
use orch_api::{Certificate, CertificateIssuer, CertificateStatus, ObjectKey, Time, Tls};
use orch_state::State;

/// By host, for those of these routes that have `tls: auto`.
pub fn certificate_waits<'a>(state: &State, routes: &'a [RouteStatus], now: Time) -> BTreeMap<&'a str, &'static str> {
    let issuers = state.objects::<CertificateIssuer>();
    let issuer = CertificateIssuer::in_use(&issuers);
    let automatic = routes.iter().map(|it| &it.route).filter(|route| route.tls == Tls::Auto);
    let waits = automatic.filter_map(|route| {
        let certificate: Certificate = state.object(&ObjectKey::global(&route.host)).unwrap_or_default();
        Some((route.host.as_str(), wait_of(&certificate.status, issuer, now)?))
    });
    waits.collect()
}

fn wait_of(status: &CertificateStatus, issuer: Option<&CertificateIssuer>, now: Time) -> Option<&'static str> {
    let is_current = status.issued.as_ref().is_some_and(|issued| now < issued.renew_at);
    if is_current && status.order.is_none() && status.message.is_empty() {
        return None;
    }
    Some(match issuer {
        None => "issuer",
        Some(issuer) if !issuer.status.message.is_empty() => "account",
        Some(_) if status.order.is_some() => "order",
        Some(_) if status.retry_at.is_some_and(|at| now < at) => "retry",
        Some(_) => "controller",
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_certificate_waits_only_once_it_is_due() {
        let [earlier, now, later] =
            [1, 2, 3].map(|hours| Time::default() + std::time::Duration::from_secs(hours * 3600));
        let working = CertificateIssuer::default();
        let mut refused = CertificateIssuer::default();
        refused.status.message = "refused".into();
        for (status, issuer, expected) in [
            (json!({"issued": {"renewAt": later}}), None, None),
            (json!({"issued": {"renewAt": now}}), None, Some("issuer")),
            (json!({}), Some(&refused), Some("account")),
            (
                json!({"order": {"url": "u"}, "retryAt": later}),
                Some(&working),
                Some("order"),
            ),
            (json!({"retryAt": later}), Some(&working), Some("retry")),
            (json!({"retryAt": earlier}), Some(&working), Some("controller")),
        ] {
            let decoded = serde_json::from_value(status.clone()).unwrap();
            assert_eq!(wait_of(&decoded, issuer, now), expected, "{status}");
        }
    }
}
