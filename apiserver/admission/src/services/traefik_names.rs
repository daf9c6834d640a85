//! The names that a service's tags ask for, and what becomes of the tags where other namespaces hold some.

use std::collections::BTreeSet;

use orch_api::ObjectKey;
use serde_json::Value;

use super::traefik::{assumed_name, complete};
use super::traefik_rules::{ANY_PATH, Reach, Site, except, with_variables_as};
use super::traefik_tags::{self, Elements, Place};
use crate::names::{Holdings, Name, Names, Transport, merge};

/// For the tags in a job, some of whose variables only a node can fill in.
pub(crate) fn names_in_tags(service: &ObjectKey, tags: Vec<String>) -> Names {
    let readable = tags.iter().filter_map(|tag| {
        let (key, value) = tag.split_once('=')?;
        let tag = format!("{}={value}", with_variables_as(key, "_"));
        // In place of one that cannot be read yet, one that says only that the service is for Traefik.
        Some(if traefik_tags::read(std::slice::from_ref(&tag)).is_ok() { tag } else { "traefik.other=".into() })
    });
    let Ok(Some(mut elements)) = traefik_tags::read(&Vec::from_iter(readable)) else { return Names::new() };
    complete(&mut elements, service).map(|()| names_in(&elements)).unwrap_or_default()
}

pub(super) fn names_in(elements: &Elements) -> Names {
    let mut names = Names::new();
    for (place, options) in elements {
        names.insert(Name::Element(place.clone()), BTreeSet::new());
        merge(&mut names, routes_of(place, options).unwrap_or_default());
    }
    names
}

/// None for a router whose rule cannot be read.
fn routes_of([protocol, section, _]: &Place, router: &Value) -> Option<Names> {
    let Reach { sites, paths } = match (section.as_str(), protocol.as_str()) {
        ("routers", "udp") => Reach::everything(),
        ("routers", _) => Reach::of(router["rule"].as_str()?)?,
        _ => return Some(Names::new()),
    };
    let points = router["entrypoints"].as_array().map(|all| all.iter().filter_map(Value::as_str).collect());
    let points = points.unwrap_or(vec![""]).into_iter().map(String::from);
    let has_tls = router.get("tls").is_some();
    let transport = match protocol.as_str() {
        "http" => None,
        "udp" => Some(Transport::Udp),
        _ => Some(if has_tls { Transport::Tls } else { Transport::Tcp }),
    };
    let (mut names, whole) = (Names::new(), || BTreeSet::from([ANY_PATH.into()]));
    for site in sites {
        match (site, transport) {
            (Site::Host(host), _) => names.extend([(Name::Host(host), paths.clone())]),
            (Site::Pattern(pattern), None | Some(Transport::Tls)) => {
                names.extend([(Name::Pattern(pattern), paths.clone())])
            }
            (_, None) => names.extend(paths.iter().map(|path| (Name::Path(path.clone()), [path.clone()].into()))),
            (_, Some(transport)) => names.extend(points.clone().map(|point| (Name::Port(transport, point), whole()))),
        }
    }
    if transport.is_none() && !has_tls {
        names.extend(points.map(|point| (Name::Http(point), whole())));
    }
    Some(names)
}

/// The elements under the names that they have for this namespace, with rules that take nothing of another's.
pub(super) fn confine(elements: Elements, namespace: &str, holdings: &Holdings) -> Result<Elements, String> {
    let confined = elements.into_iter().map(|(place, mut options)| {
        let name = holdings.known_as(namespace, &place);
        match routes_of(&place, &options) {
            Some(routes) => {
                routes.iter().try_for_each(|route| check_route(route, name == place[2], namespace, holdings))?;
                leave_to_others(&place[0], &mut options, &routes, namespace, holdings);
            }
            None if holdings.is_alone(namespace) => {}
            None => return Err(format!("the rule of the router {} cannot be read", place[2])),
        }
        let [protocol, section, _] = place;
        follow_references(&protocol, &mut options, namespace, holdings)?;
        Ok(([protocol, section, name], options))
    });
    confined.collect()
}

fn check_route(
    (name, paths): (&Name, &BTreeSet<String>),
    has_plain_name: bool,
    namespace: &str,
    holdings: &Holdings,
) -> Result<(), String> {
    let rivals = holdings.rivals(namespace, name);
    // It takes nothing from a TCP router, which Traefik tries first.
    let Some(holder) = rivals.first().filter(|_| !matches!(name, Name::Http(_))) else { return Ok(()) };
    // 0.1.0 let namespaces share a host by its paths. No job can come to do so now, and those that do go on.
    let is_apart = rivals.iter().all(|rival| rival.claim.paths.is_disjoint(paths));
    let goes_on = has_plain_name && is_apart && paths.is_subset(&holdings.paths_of(namespace, name));
    if goes_on { Ok(()) } else { Err(holder.explain(name)) }
}

/// No priority then takes a request from its holder, and neither does the holder's having no healthy instance.
fn leave_to_others(protocol: &str, router: &mut Value, routes: &Names, namespace: &str, holdings: &Holdings) {
    let held = routes.keys().flat_map(|name| holdings.exceptions(namespace, name));
    let held: BTreeSet<_> = held.map(|rival| rival.name).collect();
    let Some(rule) = router["rule"].as_str().filter(|_| !held.is_empty()).map(String::from) else { return };
    // Traefik's default is the length of the rule, which must not count what is added here.
    if router["priority"].as_i64().unwrap_or_default() == 0 {
        router["priority"] = if rule == "HostSNI(`*`)" { (-1).into() } else { rule.len().into() };
    }
    router["rule"] = except(&rule, protocol == "http", router["rulesyntax"] == "v2", held.into_iter()).into();
}

/// A middleware of another namespace may be used, but not its service, whose own routers may guard it.
fn follow_references(protocol: &str, options: &mut Value, namespace: &str, holdings: &Holdings) -> Result<(), String> {
    for (pointer, section) in [
        ("/service", "services"),
        ("/errors/service", "services"),
        ("/middlewares", "middlewares"),
        ("/chain/middlewares", "middlewares"),
    ] {
        let references = match options.pointer_mut(pointer) {
            Some(Value::Array(several)) => several.iter_mut().collect(),
            one => Vec::from_iter(one),
        };
        for reference in references {
            let text = reference.as_str().unwrap_or_default();
            let (name, provider) = text.strip_suffix("@http").map_or((text, ""), |name| (name, "@http"));
            let mut place = [protocol, section, name].map(String::from);
            if section == "services" {
                let assumed = [protocol.into(), section.into(), assumed_name(namespace, name)];
                place = holdings.service_for(namespace, place, assumed)?;
            }
            *reference = (holdings.known_as(namespace, &place) + provider).into();
        }
    }
    Ok(())
}
