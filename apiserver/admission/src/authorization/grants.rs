//! Which roles each user has, and where. It is kept in step with the store, one change at a time.

use std::collections::BTreeMap;

use orch_api::{Kind, Object, ObjectKey, Rule, Text, Token, Verb};

use crate::{Entry, Transition};

/// A role, given in one namespace or, with None, in the whole cluster.
#[derive(Clone, PartialEq)]
pub(super) struct Grant {
    pub(super) role: String,
    pub(super) namespace: Option<Text>,
}

/// What a binding or a token gives, and to whom.
pub(super) fn given_by(object: &Object) -> (Vec<String>, Vec<Grant>) {
    let grant = |role: &str, namespace: Option<&str>| Grant { role: role.into(), namespace: namespace.map(Text::from) };
    match object {
        Object::RoleBinding(it) => (it.users.clone(), vec![grant(&it.role, Some(&it.metadata.namespace))]),
        Object::ClusterRoleBinding(it) => (it.users.clone(), vec![grant(&it.role, None)]),
        Object::Token(it) => {
            let places = it.namespaces.iter().map(|name| (name != Token::EVERYWHERE).then_some(name.as_str()));
            (vec![it.metadata.name.to_string()], places.map(|namespace| grant(&it.role, namespace)).collect())
        }
        _ => Default::default(),
    }
}

type BySource = BTreeMap<(Kind, ObjectKey), Vec<Grant>>;

#[derive(Clone, Default)]
pub(crate) struct Grants {
    roles: BTreeMap<Text, Vec<Rule>>,
    by_user: BTreeMap<String, BySource>,
}

/// The kinds that decide what a user may do.
pub const KINDS_THAT_GRANT: [Kind; 4] = [Kind::Role, Kind::RoleBinding, Kind::ClusterRoleBinding, Kind::Token];

impl Grants {
    pub(crate) fn apply(&mut self, Transition { before, after, deleted }: &Transition) {
        if !KINDS_THAT_GRANT.contains(&after.kind) {
            return;
        }
        if let Some(before) = before {
            self.remove(before);
        }
        // A finalizer may keep the object, but not the rights.
        if !deleted && !after.deleting {
            self.add(after);
        }
    }

    fn add(&mut self, entry: &Entry) {
        match entry.object() {
            Ok(Object::Role(role)) => drop(self.roles.insert(role.metadata.name, role.rules)),
            Ok(object) => {
                let (users, grants) = given_by(&object);
                for user in users {
                    self.by_user.entry(user).or_default().insert((entry.kind, entry.key.clone()), grants.clone());
                }
            }
            Err(_) => {}
        }
    }

    fn remove(&mut self, entry: &Entry) {
        if entry.kind == Kind::Role {
            self.roles.remove(&entry.key.name);
        }
        for user in entry.object().map(|object| given_by(&object).0).unwrap_or_default() {
            if let Some(sources) = self.by_user.get_mut(&user)
                && sources.remove(&(entry.kind, entry.key.clone())).is_some()
                && sources.is_empty()
            {
                self.by_user.remove(&user);
            }
        }
    }

    pub(super) fn role(&self, name: &str) -> Option<&[Rule]> {
        self.roles.get(name).map(Vec::as_slice)
    }

    pub(super) fn of<'a>(&'a self, user: &str) -> impl Iterator<Item = &'a Grant> + use<'a> {
        self.by_user.get(user).into_iter().flat_map(BTreeMap::values).flatten()
    }

    /// The bindings that name a user.
    pub(super) fn bindings_of(&self, user: &str) -> impl Iterator<Item = &(Kind, ObjectKey)> {
        self.by_user.get(user).into_iter().flat_map(BTreeMap::keys).filter(|(kind, _)| *kind != Kind::Token)
    }

    /// The rules that hold for a user in a namespace or, with None, in the whole cluster.
    pub(super) fn rules<'a>(
        &'a self,
        user: &str,
        namespace: Option<&'a str>,
    ) -> impl Iterator<Item = &'a Rule> + use<'a> {
        let holds = move |grant: &&Grant| grant.namespace.is_none() || grant.namespace.as_deref() == namespace;
        self.of(user).filter(holds).filter_map(|grant| self.role(&grant.role)).flatten()
    }

    pub(super) fn allow(&self, user: &str, namespace: Option<&str>, verb: Verb, resource: &str) -> bool {
        self.rules(user, namespace).any(|rule| rule.covers(verb, resource))
    }
}
