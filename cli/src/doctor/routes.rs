//! Whether routes work, and their certificates will go on working.

use std::collections::BTreeMap;

use orch_api::wire::ingress::{Overview, RouteStatus, path_of};
use orch_api::{CertificateIssuer, Reason, Time, V0_2};
use orch_client::Request;
use orch_diagnosis::routes::expiry;

use super::checks::listed;
use super::observe::Observed;
use super::report::Level::{Problem, Skipped, Warning};
use super::report::{Level, Report};
use crate::api::Api;

const CHECK: &str = "routes";
const MOST_FINDINGS: usize = 10;

/// Says nothing of a cluster that uses neither routes nor certificates.
pub(super) async fn check(api: &Api, observed: &Observed, report: &mut Report) {
    let version = observed.cluster.status.version.as_ref();
    if version.is_none_or(|version| *version < V0_2) {
        return;
    }
    let asking = api.json::<Overview>(|| Request::get(path_of("routes")));
    match tokio::try_join!(asking, api.client.list("", "", "")) {
        Ok((overview, issuers)) => judge(&overview, &issuers, Time::now(), report),
        Err(error) if error.reason() == Some(Reason::Forbidden) => {
            let advice = "It needs `get` on clusters/routes and `list` on certificateissuers, which viewer has.";
            report.add(Skipped, CHECK, error, advice);
        }
        Err(error) => report.add(Warning, CHECK, format!("cannot ask: {error}"), "Run this again."),
    }
}

fn judge(overview: &Overview, issuers: &[CertificateIssuer], now: Time, report: &mut Report) {
    let routes = &overview.routes;
    let advice = "`orchctl why JOB` says more, and `orchctl get certificates,issuers` how orders go.";
    add_by_cause(routes, |status| &status.problems, Problem, advice, report);
    let advice = "Mend the cause before the certificate expires, or renew the one in your own Secret.";
    add_by_cause(routes, |status| &status.warnings, Warning, advice, report);
    if let Some(issuer) = CertificateIssuer::in_use(issuers).filter(|issuer| !issuer.status.message.is_empty()) {
        let CertificateIssuer { metadata, status, .. } = issuer;
        let text = format!("the CertificateIssuer {} says: {}", metadata.name, status.message);
        report.add(
            Warning,
            CHECK,
            text,
            "No certificate is ordered or renewed until that is mended.",
        );
    }
    if routes.is_empty() {
        return;
    }
    if overview.is_partial {
        let text = "not every proxy has answered or is up to date";
        report.add(
            Warning,
            CHECK,
            text,
            "Run this again. If it stays, read the proxies' logs.",
        );
    }
    let first_expiry = routes.iter().filter_map(|status| status.expires_at).min();
    let certificates = first_expiry.map(|at| format!("; the first certificate expires {}", expiry(at, now)));
    let proxies = listed(overview.proxies.iter().map(|proxy| &proxy.name)).unwrap_or_default();
    let text = format!("{} served by {proxies}", routes.len());
    report.pass(CHECK, text + &certificates.unwrap_or_default());
}

/// One cause, such as that no proxy runs, is one finding for however many routes.
fn add_by_cause(
    routes: &[RouteStatus],
    causes_of: fn(&RouteStatus) -> &Vec<String>,
    level: Level,
    advice: &'static str,
    report: &mut Report,
) {
    let mut by_cause = BTreeMap::<_, Vec<_>>::new();
    for status in routes {
        for cause in causes_of(status) {
            by_cause.entry(cause).or_default().push(status);
        }
    }
    let named = |status: &RouteStatus| format!("{} of {}", status.route, status.job);
    let mut findings = by_cause.into_iter();
    for (cause, routes) in findings.by_ref().take(MOST_FINDINGS) {
        let routes = listed(routes.into_iter().map(named)).unwrap_or_default();
        report.add(level, CHECK, format!("{routes}: {cause}"), advice);
    }
    if let Some(rest) = listed(findings.flat_map(|(_, routes)| routes).map(named)) {
        report.add(level, CHECK, format!("for other causes, {rest}"), advice);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn findings(overview: Value, issuers: Value) -> Vec<String> {
        let issuers: Vec<_> = serde_json::from_value(issuers).unwrap();
        let mut report = Report::default();
        judge(
            &serde_json::from_value(overview).unwrap(),
            &issuers,
            Time::default(),
            &mut report,
        );
        let findings = report.0.iter();
        findings.map(|it| format!("{:?} {}", it.level, it.text)).collect()
    }

    fn route(host: &str, mut fields: Value) -> Value {
        fields["job"] = json!(orch_api::ObjectKey::new("a", "shop"));
        fields["route"] = json!({"host": host});
        fields
    }

    #[test]
    fn each_cause_is_one_finding() {
        let none = || json!([]);
        assert!(findings(json!({"isPartial": true}), none()).is_empty());
        let good = [route("x", json!({"expiresAt": "1970-03-01T00:00:00Z"}))];
        assert_eq!(
            findings(json!({"proxies": [{"name": "edge"}], "routes": good}), none()),
            ["Ok 1 served by edge; the first certificate expires in 59d"]
        );
        assert_eq!(
            findings(json!({"isPartial": true, "routes": good}), none()),
            ["Warning not every proxy has answered or is up to date"]
        );
        let bad = [
            route("x", json!({"problems": ["no proxy"]})),
            route("y", json!({"problems": ["no proxy"], "warnings": ["it expires"]})),
        ];
        assert_eq!(
            findings(json!({"routes": bad}), none()),
            [
                "Problem http://x of a/shop, http://y of a/shop: no proxy",
                "Warning http://y of a/shop: it expires"
            ]
        );
        let many = Vec::from_iter((0..50).map(|number| route("x", json!({"problems": [number.to_string()]}))));
        assert_eq!(findings(json!({"routes": many}), none()).len(), MOST_FINDINGS + 1);
        let issuer = json!({"metadata": {"name": "default"}, "status": {"message": "refused"}});
        assert_eq!(
            findings(json!({}), json!([issuer])),
            ["Warning the CertificateIssuer default says: refused"]
        );
    }
}
