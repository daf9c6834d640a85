//! What Traefik's own providers assume where the tags say nothing.

use orch_api::{Namespace, ObjectKey};
use serde_json::json;

use crate::traefik::tags::Elements;

/// That of the router, the service and the host of a service whose tags name none.
pub(crate) fn assumed_name(namespace: &str, service: &str) -> String {
    match namespace {
        Namespace::DEFAULT => service.into(),
        namespace => format!("{service}-{}", namespace.replace('.', "-")),
    }
}

/// Adds the services, routers and rules that Traefik's own providers assume.
pub(crate) fn complete(elements: &mut Elements, key: &ObjectKey) -> Result<(), String> {
    let own_name = assumed_name(&key.namespace, &key.name);
    let is_plain = elements
        .keys()
        .all(|[protocol, section, _]| protocol == "http" || section == "middlewares");
    for protocol in ["http", "tcp", "udp"] {
        let place = |section: &str, name: &str| [protocol, section, name].map(String::from);
        let names = |elements: &Elements, section: &str| -> Vec<_> {
            elements
                .keys()
                .filter(|place| place[..2] == [protocol, section])
                .map(|place| place[2].clone())
                .collect()
        };
        if protocol == "http" && is_plain && names(elements, "routers").is_empty() {
            elements.insert(place("routers", &own_name), json!({}));
        }
        let routers = names(elements, "routers");
        if !routers.is_empty() && names(elements, "services").is_empty() {
            elements.insert(place("services", &own_name), json!({}));
        }
        let services = names(elements, "services");
        for name in routers {
            let router = elements.entry(place("routers", &name)).or_default();
            match (router.get("service"), &services[..]) {
                (Some(_), _) => {}
                (None, [only]) => router["service"] = only.as_str().into(),
                (None, _) => {
                    return Err(format!(
                        "the router {name} must say which of several services it is for"
                    ));
                }
            }
            if protocol == "http" && router.get("rule").is_none() {
                router["rule"] = format!("Host(`{own_name}`)").into();
            }
        }
    }
    Ok(())
}
