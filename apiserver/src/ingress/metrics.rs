//! What `/metrics` shows of routes and certificates. Series come and go with the routes, so none is kept.

use std::collections::BTreeMap;
use std::fmt::{self, Write};

use orch_api::Time;
use orch_api::wire::ingress::{Overview, RouteStatus};

/// `waits` are by host. A cluster without routes gets nothing.
pub(crate) fn write(text: &mut String, overview: &Overview, waits: &BTreeMap<&str, &str>) -> fmt::Result {
    if overview.routes.is_empty() {
        return Ok(());
    }
    let alone = |value: usize| [(String::new(), value as u64)];
    gauge(
        text,
        "proxies",
        "Proxies of the ingress that answer",
        alone(overview.proxies.len()),
    )?;
    let help = "Whether a proxy may not have answered, or not be up to date";
    gauge(text, "proxies_partial", help, alone(overview.is_partial.into()))?;

    let by_route = |value: fn(&RouteStatus) -> Option<u64>| {
        let routes = overview.routes.iter();
        routes.filter_map(move |status| Some((labels_of(status), value(status)?)))
    };
    let instances = by_route(|status| Some(status.instances.into()));
    gauge(text, "route_instances", "Instances that take its requests", instances)?;
    let problems = by_route(|status| Some(status.problems.len() as u64));
    gauge(text, "route_problems", "Things that keep it from working", problems)?;
    let warnings = by_route(|status| Some(status.warnings.len() as u64));
    gauge(
        text,
        "route_warnings",
        "Things that will, unless someone acts",
        warnings,
    )?;
    let expiries = by_route(|status| Some(status.expires_at?.since(Time::default()).as_secs()));
    let help = "When the route's certificate expires";
    gauge(text, "certificate_expiry_timestamp_seconds", help, expiries)?;

    let waiting = waits
        .iter()
        .map(|(host, reason)| (labels(&[("host", host), ("reason", reason)]), 1));
    gauge(
        text,
        "certificate_waiting",
        "What a certificate that is due waits for",
        waiting,
    )
}

/// Of series with the same labels the last counts, as a scraper may refuse a repeat.
fn gauge(text: &mut String, name: &str, help: &str, series: impl IntoIterator<Item = (String, u64)>) -> fmt::Result {
    writeln!(text, "# HELP orch_{name} {help}.\n# TYPE orch_{name} gauge")?;
    for (labels, value) in BTreeMap::from_iter(series) {
        writeln!(text, "orch_{name}{labels} {value}")?;
    }
    Ok(())
}

fn labels_of(RouteStatus { job, route, .. }: &RouteStatus) -> String {
    labels(&[
        ("namespace", &job.namespace),
        ("job_name", &job.name),
        ("route", &route.to_string()),
    ])
}

fn labels(pairs: &[(&str, &str)]) -> String {
    let escaped = |value: &str| value.replace('\\', r"\\").replace('"', r#"\""#).replace('\n', r"\n");
    let pairs = pairs
        .iter()
        .map(|(name, value)| format!("{name}=\"{}\"", escaped(value)));
    format!("{{{}}}", Vec::from_iter(pairs).join(","))
}

#[cfg(test)]
mod tests {
    use orch_api::ObjectKey;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_path_stays_within_its_label_and_no_series_repeats() {
        let status = json!({
            "job": ObjectKey::new("a", "shop"), "route": {"host": "x", "path": "/\"} 1\n\\", "tls": "auto"},
            "expiresAt": "1970-01-02T00:00:00Z", "warnings": ["soon"],
        });
        let overview = serde_json::from_value(json!({"routes": [status, status]})).unwrap();
        let mut text = String::new();
        write(&mut text, &overview, &[("x", "retry")].into()).unwrap();
        let labels = r#"{namespace="a",job_name="shop",route="https://x/\"} 1\n\\"}"#;
        assert_eq!(
            Vec::from_iter(text.lines().filter(|line| !line.starts_with('#'))),
            [
                "orch_proxies 0",
                "orch_proxies_partial 0",
                &format!("orch_route_instances{labels} 0"),
                &format!("orch_route_problems{labels} 0"),
                &format!("orch_route_warnings{labels} 1"),
                &format!("orch_certificate_expiry_timestamp_seconds{labels} 86400"),
                r#"orch_certificate_waiting{host="x",reason="retry"} 1"#,
            ]
        );
    }
}
