//! Nobody can grant what they do not hold.

use orch_api::{Identity, Object, Reason, Rule, Status, Verb};
use orch_state::{Grant, State, given_by};

use crate::roles::held::first_lacking;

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
        let Some(right) = first_lacking(state, caller, namespace, rules) else {
            return Ok(());
        };
        let place = namespace.map_or("the whole cluster".into(), |name| format!("the namespace {name}"));
        let predicate = format!("would grant {right:?} in {place}, which {caller} does not hold");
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
