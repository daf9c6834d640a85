//! Whether a caller's roles give it rights, in a namespace or, with None, in the whole cluster.

use orch_api::{Identity, Rule};
use orch_state::State;

/// One of the rights in `rules` that the caller does not have, in words.
pub(crate) fn first_lacking(
    state: &State,
    caller: &Identity,
    namespace: Option<&str>,
    rules: &[Rule],
) -> Option<String> {
    let held = Vec::from_iter(state.grants.rules(caller, namespace));
    let mut wanted = rules.iter().flat_map(|rule| {
        let names = rule.resource_names.iter().map(String::as_str);
        let names = names.chain(rule.resource_names.is_empty().then_some(""));
        names.flat_map(|name| rule.permissions().map(move |(verb, resource)| (verb, resource, name)))
    });
    let (verb, resource, name) =
        wanted.find(|(verb, resource, name)| !held.iter().any(|rule| rule.covers_named(*verb, resource, name)))?;
    Some(format!("{verb} {resource} {name}").trim_end().into())
}
