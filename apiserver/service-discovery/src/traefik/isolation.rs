//! What becomes of a service's tags where other namespaces have some of their names.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::names::name::{Name, Names};
use crate::names::shared::SharedNames;
use crate::traefik::defaults::assumed_name;
use crate::traefik::routes::routes_of;
use crate::traefik::rules::except;
use crate::traefik::tags::Elements;

/// The elements under the names that they have for this namespace, with rules that take nothing of another's.
pub(crate) fn confine(elements: Elements, namespace: &str, shared: &SharedNames) -> Result<Elements, String> {
    let confined = elements.into_iter().map(|(place, mut options)| {
        let name = shared.known_as(namespace, &place);
        match routes_of(&place, &options) {
            Some(routes) => {
                for route in &routes {
                    check_route(route, name == place[2], namespace, shared)?;
                }
                leave_to_others(&place[0], &mut options, &routes, namespace, shared);
            }
            None if shared.is_alone(namespace) => {}
            None => return Err(format!("the rule of the router {} cannot be read", place[2])),
        }
        let [protocol, section, _] = place;
        follow_references(&protocol, &mut options, namespace, shared)?;
        Ok(([protocol, section, name], options))
    });
    confined.collect()
}

fn check_route(
    (name, paths): (&Name, &BTreeSet<String>),
    has_plain_name: bool,
    namespace: &str,
    shared: &SharedNames,
) -> Result<(), String> {
    let blockers = shared.blockers(namespace, name);
    // It takes nothing from a TCP router, which Traefik tries first.
    if matches!(name, Name::Http(_)) {
        return Ok(());
    }
    let Some(holder) = blockers.first() else { return Ok(()) };
    // 0.1.0 let namespaces share a host by its paths. No job can come to do so now, and those that do go on.
    let is_apart = blockers.iter().all(|blocker| blocker.claim.paths.is_disjoint(paths));
    let goes_on = has_plain_name && is_apart && paths.is_subset(&shared.paths_of(namespace, name));
    if goes_on { Ok(()) } else { Err(holder.explain(name)) }
}

/// No priority then takes a request from its holder, and neither does the holder's having no healthy instance.
fn leave_to_others(protocol: &str, router: &mut Value, routes: &Names, namespace: &str, shared: &SharedNames) {
    let held = routes.keys().flat_map(|name| shared.exceptions(namespace, name));
    let held: BTreeSet<_> = held.map(|blocker| blocker.name).collect();
    if held.is_empty() {
        return;
    }
    let Some(rule) = router["rule"].as_str().map(String::from) else {
        return;
    };
    // Traefik's default is the length of the rule, which must not count what is added here.
    if router["priority"].as_i64().unwrap_or_default() == 0 {
        router["priority"] = if rule == "HostSNI(`*`)" {
            (-1).into()
        } else {
            rule.len().into()
        };
    }
    router["rule"] = except(
        &rule,
        protocol == "http",
        router["rulesyntax"] == "v2",
        held.into_iter(),
    )
    .into();
}

/// A middleware of another namespace may be used, but not its service, whose own routers may guard it.
fn follow_references(protocol: &str, options: &mut Value, namespace: &str, shared: &SharedNames) -> Result<(), String> {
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
                place = shared.service_for(namespace, place, assumed)?;
            }
            *reference = (shared.known_as(namespace, &place) + provider).into();
        }
    }
    Ok(())
}
