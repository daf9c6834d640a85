//! Nobody can grant what they do not hold.

use orch_api::{Identity, Object, Reason, Rule, Status, Verb};
use orch_state::{Grant, State, given_by};

/// Checks a Role, a binding, a Token or an IdentityProvider that `caller` wants stored.
pub(crate) fn check(state: &State, caller: &Identity, old: Option<&Object>, new: &Object) -> Result<(), Status> {
    let grants_the_same = match (old, new) {
        (Some(Object::Role(old)), Object::Role(new)) => old.rules == new.rules,
        (Some(Object::IdentityProvider(old)), Object::IdentityProvider(new)) => {
            (&old.spec, &old.status) == (&new.spec, &new.status)
        }
        _ => old.is_some_and(|old| given_by(old) == given_by(new)),
    };
    if grants_the_same {
        return Ok(());
    }
    let require = |rules: &[Rule], namespace: Option<&str>| {
        let mut wanted = rules.iter().flat_map(|rule| {
            let names = rule.resource_names.iter().map(String::as_str);
            let names = names.chain(rule.resource_names.is_empty().then_some(""));
            names.flat_map(|name| rule.permissions().map(move |(verb, resource)| (verb, resource, name)))
        });
        let lacking = wanted.find(|(verb, resource, name)| {
            !state
                .grants
                .rules(caller, namespace)
                .any(|rule| rule.covers_named(*verb, resource, name))
        });
        let Some((verb, resource, name)) = lacking else {
            return Ok(());
        };
        let right = format!("{verb} {resource} {name}");
        let place = namespace.map_or("the whole cluster".into(), |name| format!("the namespace {name}"));
        let predicate = format!(
            "would grant {:?} in {place}, which {caller} does not hold",
            right.trim_end()
        );
        Err(Status::about(
            Reason::Forbidden,
            new.kind(),
            &new.metadata().name,
            &predicate,
        ))
    };
    // A role that does not exist yet could turn out to be anything.
    let anything = [Rule::new(&[Verb::Any], &["*"])];
    let require_grant =
        |Grant { role, namespace }: &Grant| require(state.grants.role(role).unwrap_or(&anything), namespace.as_deref());
    match new {
        Object::Role(role) => require(&role.rules, None),
        // Its writer can be any of its users, whatever is bound to them later, and can have any Secret sent to it.
        Object::IdentityProvider(_) => require(&anything, None),
        // Whoever has the token also has all that is already bound to its name.
        Object::Token(token) => {
            for grant in given_by(new).grants.iter().chain(state.grants.of(&token.metadata.name)) {
                require_grant(grant)?;
            }
            Ok(())
        }
        _ => {
            for grant in &given_by(new).grants {
                require_grant(grant)?;
            }
            Ok(())
        }
    }
}
