//! Validates the routes of a job's services.

use std::collections::BTreeMap;

use crate::syntax::is_name;
use crate::{Job, Namespace, ObjectKey, Problems, Protocol, Route, Tls};

const LONGEST_PATH: usize = 1024;

pub(super) fn validate(job: &Job, problems: &mut Problems) {
    let namespace = Some(&*job.metadata.namespace).filter(|namespace| !namespace.is_empty());
    let key = ObjectKey::new(namespace.unwrap_or(Namespace::DEFAULT), &job.metadata.name);
    let mut services = BTreeMap::new();
    let mut certificates = BTreeMap::new();
    for (index, group) in job.spec.groups.iter().enumerate() {
        let place = format!("spec.groups[{index}]");
        let field = format_args!("{place}.update.canaryShare");
        if let Some(share) = group.update.canary_share {
            problems.require((1..=99).contains(&share), field, "must be 1 to 99");
            let has_effect = group.update.canaries > 0 && group.has_routes();
            problems.require(has_effect, field, "needs canaries, and a service with routes");
        }
        for (index, service) in group.services.iter().enumerate() {
            let place = format!("{place}.services[{index}].routes");
            let most = Route::MOST_FOR_A_SERVICE;
            problems.require(
                service.routes.len() <= most,
                &place,
                format_args!("may have at most {most} entries"),
            );
            let port = group.ports.iter().find(|port| port.name == service.port);
            let takes_tcp = port.is_none_or(|port| port.protocols().contains(&Protocol::Tcp));
            problems.require(takes_tcp || service.routes.is_empty(), &place, "need a port for TCP");
            for (index, written) in service.routes.iter().enumerate().take(most) {
                let place = format!("{place}[{index}]");
                let route = written.filled(&key, &group.name);
                validate_route(written, &route, &place, problems);
                // Several groups may offer one service.
                let owner = services.entry((route.host.clone(), route.path.clone(), route.port));
                let (name, tls) = owner.or_insert((&service.name, route.tls.clone()));
                problems.require(
                    (*name, &*tls) == (&service.name, &route.tls),
                    &place,
                    format_args!("the service {name} has {route} already"),
                );
                if route.tls != Tls::None {
                    let first = certificates.entry(route.host).or_insert(route.tls.clone());
                    let rule = "differs from another route's for this host, which has only one certificate";
                    problems.require(*first == route.tls, format_args!("{place}.tls"), rule);
                }
            }
        }
    }
}

fn validate_route(written: &Route, route: &Route, place: &str, problems: &mut Problems) {
    let Route { host, path, tls, port } = written;
    problems.one_of(place, &[!host.is_empty(), port.is_some()], "host and port");
    if port.is_some() {
        problems.require(*port != Some(0), format_args!("{place}.port"), "must be 1 to 65535");
        let is_plain = path.is_empty() && *tls == Tls::None;
        problems.require(
            is_plain,
            place,
            "has a port, and so passes TCP on as it is, with no path or tls",
        );
        return;
    }
    if let Some(rule) = broken_host_rule(route).filter(|_| !host.is_empty()) {
        problems.add(format_args!("{place}.host"), format_args!("{host:.300?} {rule}"));
    }
    if let Some(rule) = broken_path_rule(path) {
        problems.add(format_args!("{place}.path"), rule);
    }
    match tls {
        Tls::Secret(name) => problems.name(format_args!("{place}.tls.secret"), name, 253, "-."),
        Tls::Auto => problems.require(
            !route.is_wildcard(),
            format_args!("{place}.tls"),
            "auto cannot get a certificate for a wildcard; name each host, or give one as {secret: NAME}",
        ),
        Tls::None => {}
    }
}

fn broken_host_rule(route: &Route) -> Option<&'static str> {
    let name = route.host.strip_prefix("*.").unwrap_or(&route.host);
    Some(if name.contains("${") {
        "may hold only the variables ORCH_NAMESPACE, ORCH_JOB and ORCH_GROUP"
    } else if name.contains([':', '/']) {
        "must be only a name such as shop.example, with no scheme, port or path"
    } else if !name.is_ascii() {
        "must be written in its ASCII form, which begins with xn--"
    } else if name.len() > 253 || !name.split('.').all(|label| is_name(label, 63, "-")) {
        "must be a name such as shop.example or *.shop.example"
    } else if route.is_wildcard() && !name.contains('.') && name != "localhost" {
        "would take a whole top-level domain"
    } else if route.tls == Tls::Auto && name.parse::<std::net::Ipv4Addr>().is_ok() {
        "is an address, and tls: auto needs a name"
    } else {
        return None;
    })
}

fn broken_path_rule(path: &str) -> Option<&'static str> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "/-._~@+:=,".contains(c);
    Some(if path.is_empty() {
        return None;
    } else if !path.starts_with('/') {
        "must start with /"
    } else if path.len() > LONGEST_PATH {
        "must be at most 1024 characters"
    } else if path.contains('*') {
        "takes no *: it covers all the paths below it as it is"
    } else if !path.chars().all(is_plain) {
        "may hold only letters, digits and /-._~@+:=,"
    } else if path.contains("//") || path.split('/').any(|part| matches!(part, "." | "..")) {
        "must have no empty, . or .. part"
    } else {
        return None;
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn problems_of(routes: Value) -> String {
        let services = json!([{"name": "shop", "port": "http", "routes": routes}]);
        let job = json!({"metadata": {"name": "shop"}, "spec": {"groups": [{"name": "web", "services": services}]}});
        let mut problems = Problems::default();
        validate(&serde_json::from_value(job).unwrap(), &mut problems);
        problems.0.into_iter().map(|cause| cause.message).collect()
    }

    #[test]
    fn a_route_that_could_not_work_is_refused_with_the_cause() {
        for (routes, cause) in [
            (json!([{"host": "Shop.Example.", "tls": "auto"}, {"port": 5432}]), ""),
            (json!([{"host": "${ORCH_NAMESPACE}.example", "path": "/v1/"}]), ""),
            (json!([{"host": "*.shop.example", "tls": {"secret": "all"}}]), ""),
            (json!([{}]), "exactly one of host and port"),
            (json!([{"host": "https://shop.example"}]), "no scheme"),
            (json!([{"host": "bücher.example"}]), "xn--"),
            (json!([{"host": "${ORCH_INDEX}.example"}]), "only the variables"),
            (json!([{"host": "a.*.example"}]), "must be a name"),
            (json!([{"host": "*.com"}]), "top-level"),
            (json!([{"host": "*.shop.example", "tls": "auto"}]), "wildcard"),
            (json!([{"host": "a", "path": "/api/*"}]), "takes no *"),
            (json!([{"host": "a", "path": "/a/../b"}]), ".. part"),
            (json!([{"port": 5432, "tls": "auto"}]), "no path or tls"),
            (
                json!([{"host": "a"}, {"host": "A", "path": "/", "tls": "auto"}]),
                "already",
            ),
            (
                json!([{"host": "a", "tls": "auto"}, {"host": "a", "path": "/b", "tls": {"secret": "b"}}]),
                "only one certificate",
            ),
        ] {
            let found = problems_of(routes.clone());
            assert!(
                found.contains(cause) && found.is_empty() == cause.is_empty(),
                "{routes}: {found}"
            );
        }
    }
}
