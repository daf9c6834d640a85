//! The names that a service's tags ask for.

use std::collections::BTreeSet;

use orch_api::ObjectKey;
use serde_json::Value;

use crate::names::name::{Name, Names, Transport, merge_names};
use crate::traefik::defaults::complete;
use crate::traefik::rules::{ANY_PATH, Reach, Site, with_variables_as};
use crate::traefik::tags;
use crate::traefik::tags::{ElementPath, Elements};

/// For the tags in a job, some of whose variables only a node can fill in.
pub(crate) fn names_in_tags(service: &ObjectKey, tags: Vec<String>) -> Names {
    let readable = tags.iter().filter_map(|tag| {
        let (key, value) = tag.split_once('=')?;
        let tag = format!("{}={value}", with_variables_as(key, "_"));
        // In place of one that cannot be read yet, one that says only that the service is for Traefik.
        Some(if tags::read(std::slice::from_ref(&tag)).is_ok() {
            tag
        } else {
            "traefik.other=".into()
        })
    });
    let Ok(Some(mut elements)) = tags::read(&Vec::from_iter(readable)) else {
        return Names::new();
    };
    complete(&mut elements, service)
        .map(|()| names_in(&elements))
        .unwrap_or_default()
}

pub(crate) fn names_in(elements: &Elements) -> Names {
    let mut names = Names::new();
    for (place, options) in elements {
        names.insert(Name::Element(place.clone()), BTreeSet::new());
        merge_names(&mut names, routes_of(place, options).unwrap_or_default());
    }
    names
}

/// None for a router whose rule cannot be read.
pub(crate) fn routes_of([protocol, section, _]: &ElementPath, router: &Value) -> Option<Names> {
    let Reach { sites, paths } = match (section.as_str(), protocol.as_str()) {
        ("routers", "udp") => Reach::everything(),
        ("routers", _) => Reach::of(router["rule"].as_str()?)?,
        _ => return Some(Names::new()),
    };
    let points = router["entrypoints"]
        .as_array()
        .map(|all| all.iter().filter_map(Value::as_str).collect());
    let points = points.unwrap_or(vec![""]).into_iter().map(String::from);
    let has_tls = router.get("tls").is_some();
    let transport = match protocol.as_str() {
        "http" => None,
        "udp" => Some(Transport::Udp),
        _ => Some(if has_tls { Transport::Tls } else { Transport::Tcp }),
    };
    let mut names = Names::new();
    let whole = || BTreeSet::from([ANY_PATH.into()]);
    for site in sites {
        match (site, transport) {
            (Site::Host(host), _) => names.extend([(Name::Host(host), paths.clone())]),
            (Site::Pattern(pattern), None | Some(Transport::Tls)) => {
                names.extend([(Name::Pattern(pattern), paths.clone())])
            }
            (_, None) => names.extend(
                paths
                    .iter()
                    .map(|path| (Name::Path(path.clone()), [path.clone()].into())),
            ),
            (_, Some(transport)) => names.extend(points.clone().map(|point| (Name::Port(transport, point), whole()))),
        }
    }
    if transport.is_none() && !has_tls {
        names.extend(points.map(|point| (Name::Http(point), whole())));
    }
    Some(names)
}
