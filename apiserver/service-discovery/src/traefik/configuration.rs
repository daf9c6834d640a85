//! The configuration for Traefik's HTTP provider.

use std::collections::BTreeMap;

use orch_api::{Endpoint, ObjectKey};
use serde_json::{Value, json};

use crate::instance::Instance;
use crate::names::shared::SharedNames;
use crate::traefik::defaults::complete;
use crate::traefik::isolation::confine;
use crate::traefik::routes::names_in;
use crate::traefik::tags;
use crate::traefik::tags::{ElementPath, Elements};

#[derive(Default)]
pub(crate) struct Merged<'a> {
    elements: BTreeMap<ElementPath, Element<'a>>,
    /// Why instances of a service are left out.
    pub(crate) problems: BTreeMap<ObjectKey, String>,
}

struct Element<'a> {
    first: Instance<'a>,
    options: Value,
    servers: Vec<Value>,
}

impl Merged<'_> {
    pub(crate) fn into_configuration(self) -> Value {
        let mut configuration = json!({});
        for (
            [protocol, section, name],
            Element {
                mut options, servers, ..
            },
        ) in self.elements
        {
            if !servers.is_empty() {
                options["loadbalancer"]["servers"] = servers.into();
            }
            configuration[protocol][section][name] = options;
        }
        configuration
    }
}

/// Within a namespace, the oldest allocation that uses a name decides what it means.
pub(crate) fn merge<'a>(instances: impl Iterator<Item = Instance<'a>>, shared: &SharedNames) -> Merged<'a> {
    let mut instances: Vec<_> = instances.collect();
    instances.sort_by_key(|instance| instance.endpoint.metadata.creation_timestamp);
    let read = |instance: Instance<'a>| {
        let elements = tags::read(&instance.service.tags).transpose()?;
        Some((
            instance,
            elements.and_then(|mut elements| complete(&mut elements, &instance.key()).map(|()| elements)),
        ))
    };
    let routed: Vec<_> = instances.into_iter().filter_map(read).collect();
    let mut merged = Merged::default();
    let mut shared = shared.clone();
    for (
        Instance {
            endpoint: Endpoint { metadata, .. },
            ..
        },
        elements,
    ) in &routed
    {
        for name in elements.iter().flat_map(|elements| names_in(elements).into_keys()) {
            shared.note_use(
                &metadata.namespace,
                name,
                metadata.creation_timestamp.unwrap_or_default(),
            );
        }
    }
    for (instance, elements) in routed {
        let elements = elements.and_then(|elements| confine(elements, &instance.key().namespace, &shared));
        if let Err(problem) = elements.and_then(|elements| merged.add(instance, elements)) {
            merged.problems.entry(instance.key()).or_insert(problem);
        }
    }
    merged
}

impl<'a> Merged<'a> {
    /// An instance is added whole or not at all: without its middleware, a route might be open to anyone.
    fn add(&mut self, instance: Instance<'a>, elements: Elements) -> Result<(), String> {
        struct Checked {
            place: ElementPath,
            options: Value,
            server: Option<Value>,
        }
        let mut additions = Vec::new();
        for (place, mut options) in elements {
            let server = (place[1] == "services")
                .then(|| take_server(&place[0], &mut options, instance))
                .transpose()?;
            // Instances of one service differ during a rollout.
            let is_shared =
                |Element {
                     first, options: theirs, ..
                 }: &Element| first.key() == instance.key() || *theirs == options;
            if !self.elements.get(&place).is_none_or(is_shared) {
                return Err(format!("another service has defined traefik.{}", place.join(".")));
            }
            additions.push(Checked { place, options, server });
        }
        for Checked { place, options, server } in additions {
            let element = self.elements.entry(place).or_insert(Element {
                first: instance,
                options,
                servers: Vec::new(),
            });
            element.servers.extend(server);
        }
        Ok(())
    }
}

/// Turns `loadbalancer.server`, which only tags have, into an entry of `loadbalancer.servers`.
fn take_server(protocol: &str, options: &mut Value, instance: Instance) -> Result<Value, String> {
    let balancer = &mut options["loadbalancer"];
    if balancer.is_null() {
        *balancer = json!({});
    }
    let server = balancer
        .as_object_mut()
        .and_then(|balancer| balancer.remove("server"))
        .unwrap_or_default();
    let mut address = instance.address;
    if let Some(port) = server["port"].as_i64() {
        address.set_port(port.try_into().map_err(|_| format!("{port} is not a port"))?);
    }
    Ok(match (protocol, server["scheme"].as_str().unwrap_or("http")) {
        ("http", scheme @ ("http" | "https" | "h2c")) => json!({"url": format!("{scheme}://{address}")}),
        ("http", _) => return Err("the server's scheme must be http, https or h2c".into()),
        _ => json!({"address": address}),
    })
}

#[cfg(test)]
mod tests {
    use orch_api::{ObjectMeta, ServiceInstance};

    use super::*;
    use crate::services::Services;

    /// Each has a namespace, a name and tags without their prefix. The ports count from 80.
    fn services(instances: &[(&str, &str, &[&str])]) -> Services {
        let endpoints = (80..).zip(instances).map(|(port, (namespace, name, tags))| {
            let tags = tags.iter().map(|tag| format!("traefik.{tag}")).collect();
            let name = (*name).into();
            let address = "10.0.0.1".into();
            let services = vec![ServiceInstance {
                name,
                address,
                port,
                tags,
                ..ServiceInstance::default()
            }];
            Endpoint {
                metadata: ObjectMeta::named(ObjectKey::new(namespace, "a")),
                services,
                ..Endpoint::default()
            }
        });
        Services(endpoints.collect())
    }

    #[test]
    fn tags_become_routers_and_instances_become_servers() {
        let shop: &[&str] = &[
            "http.routers.shop.rule=Host(`a,b`)",
            "http.routers.shop.entryPoints=web, secure",
            "http.routers.shop.middlewares=auth@consulcatalog",
            "http.routers.shop.tls=true",
            "http.routers.shop.tls.domains[0].main=a",
            "http.middlewares.auth.headers.customRequestHeaders.X-Team=web",
        ];
        let services = services(&[
            ("default", "shop", shop),
            ("default", "shop", shop),
            ("team", "plain", &["enable=true"]),
            (
                "team",
                "db",
                &[
                    "tcp.routers.db.rule=HostSNI(`*`)",
                    "tcp.services.sql.loadbalancer.server.port=5432",
                ],
            ),
            ("team", "off", &["enable=false", "http.routers.off.rule=x"]),
            ("team", "untagged", &[]),
        ]);
        let servers = |ports: &[u16]| {
            let urls: Value = ports
                .iter()
                .map(|port| json!({"url": format!("http://10.0.0.1:{port}")}))
                .collect();
            json!({"loadbalancer": {"servers": urls}})
        };
        let expected = json!({
            "http": {
                "routers": {
                    "shop": {
                        "rule": "Host(`a,b`)", "service": "shop", "entrypoints": ["web", "secure"],
                        "middlewares": ["auth@http"], "tls": {"domains": [{"main": "a"}]},
                    },
                    "plain-team": {"rule": "Host(`plain-team`)", "service": "plain-team"},
                },
                "services": {"shop": servers(&[80, 81]), "plain-team": servers(&[82])},
                "middlewares": {"auth": {"headers": {"customrequestheaders": {"X-Team": "web"}}}},
            },
            "tcp": {
                "routers": {"db": {"rule": "HostSNI(`*`)", "service": "sql"}},
                "services": {"sql": {"loadbalancer": {"servers": [{"address": "10.0.0.1:5432"}]}}},
            },
        });
        assert_eq!(services.traefik_configuration(&SharedNames::default()), expected);
    }

    #[test]
    fn a_faulty_service_is_left_out_whole_and_harms_no_other() {
        let good = ("default", "shop", &["enable=true"][..]);
        for (tag, problem) in [
            ("http.routers.a.rul=x", "not an option"),
            ("http.routers.a.tls.domains[999].main=x", "not an option"),
            ("http.routers.a.priority=high", "whole number"),
            ("http.middlewares.a.retry.initialinterval=soon", "a time"),
            ("http.services.a.loadbalancer.server.port=70000", "not a port"),
            (
                "http.services.shop.loadbalancer.passhostheader=false",
                "another service has defined",
            ),
        ] {
            let both = services(&[good, ("default", "bad", &[tag])]);
            let none = SharedNames::default();
            assert_eq!(
                both.traefik_configuration(&none),
                services(&[good]).traefik_configuration(&none),
                "{tag}"
            );
            let said = both.objects(&ObjectKey::new("default", "bad"), &none)[0]["traefikProblem"].to_string();
            assert!(said.contains(problem), "{tag}: {said}");
        }
    }
}
