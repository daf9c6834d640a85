//! A node's record of the ingress's proxies on it, which may reach every routed service.

use std::collections::BTreeSet;

use orch_api::wire::Write;
use orch_api::{Kind, Node, ObjectKey, Status};
use orch_state::State;

/// Its entries are `node` for the node's own processes, and `NAME:UID` for the tasks of a namespace.
const ANNOTATION: &str = "orch.dev/ingress-proxies";
const OF_NODE: &str = "node";

fn entry(state: &State, namespace: Option<&str>) -> Option<String> {
    let Some(name) = namespace else {
        return Some(OF_NODE.into());
    };
    Some(format!(
        "{name}:{}",
        state.get(Kind::Namespace, &ObjectKey::global(name))?.uid
    ))
}

/// The namespaces whose tasks are proxies there, and None if a process of the node's own is. A later namespace of the
/// same name does not inherit that.
pub fn proxies_on(state: &State, node: &Node) -> BTreeSet<Option<String>> {
    let entries = node
        .metadata
        .annotations
        .get(ANNOTATION)
        .into_iter()
        .flat_map(|list| list.split(','));
    let read = |written: &str| {
        let namespace = written.split_once(':').map(|(name, _)| name);
        (entry(state, namespace)? == written).then(|| namespace.map(String::from))
    };
    entries.filter_map(read).collect()
}

/// None if the node has that record already.
pub fn enlist_proxy(state: &State, node: &str, namespace: Option<String>) -> Result<Option<Write>, Status> {
    let found = state.object::<Node>(&ObjectKey::global(node));
    let mut node = found.ok_or_else(|| Status::not_found(Kind::Node, node))?;
    let mut proxies = proxies_on(state, &node);
    if !proxies.insert(namespace) {
        return Ok(None);
    }
    let list = Vec::from_iter(proxies.iter().filter_map(|one| entry(state, one.as_deref()))).join(",");
    let others = node.metadata.annotations.iter().filter(|(key, _)| *key != ANNOTATION);
    node.metadata.annotations = others.chain([(ANNOTATION, &*list)]).collect();
    Ok(Some(Write::update(&node)))
}
