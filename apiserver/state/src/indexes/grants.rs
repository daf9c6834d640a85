//! Which roles each user has, and where. It is kept in step with the store, one change at a time.

use std::collections::{BTreeMap, BTreeSet};

use orch_api::{Identity, Kind, Object, ObjectKey, Rule, Text, Token, Verb};

use crate::change::Transition;
use crate::entry::Entry;

/// A role, given in one namespace or, with None, in the whole cluster.
#[derive(Clone, PartialEq)]
pub struct Grant {
    pub role: String,
    pub namespace: Option<Text>,
}

/// What a binding or a token gives, and to whom.
#[derive(Default, PartialEq)]
pub struct Given {
    pub users: Vec<String>,
    pub groups: Vec<String>,
    pub grants: Vec<Grant>,
}

pub fn given_by(object: &Object) -> Given {
    let grant = |role: &str, namespace: Option<&str>| Grant {
        role: role.into(),
        namespace: namespace.map(Text::from),
    };
    match object {
        Object::RoleBinding(it) => Given {
            users: it.users.clone(),
            groups: it.groups.clone(),
            grants: vec![grant(&it.role, Some(&it.metadata.namespace))],
        },
        Object::ClusterRoleBinding(it) => Given {
            users: it.users.clone(),
            groups: it.groups.clone(),
            grants: vec![grant(&it.role, None)],
        },
        Object::Token(it) => {
            let places = it
                .namespaces
                .iter()
                .map(|name| (name != Token::EVERYWHERE).then_some(name.as_str()));
            Given {
                users: vec![it.metadata.name.to_string()],
                groups: Vec::new(),
                grants: places.map(|namespace| grant(&it.role, namespace)).collect(),
            }
        }
        _ => Given::default(),
    }
}

type BySource = BTreeMap<(Kind, ObjectKey), Vec<Grant>>;

#[derive(Clone, Default)]
pub struct Grants {
    roles: BTreeMap<Text, Vec<Rule>>,
    by_user: BTreeMap<String, BySource>,
    by_group: BTreeMap<String, BySource>,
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
                let Given { users, groups, grants } = given_by(&object);
                for (index, names) in [(&mut self.by_user, users), (&mut self.by_group, groups)] {
                    for name in names {
                        let sources = index.entry(name).or_default();
                        sources.insert((entry.kind, entry.key.clone()), grants.clone());
                    }
                }
            }
            Err(_) => {}
        }
    }

    fn remove(&mut self, entry: &Entry) {
        if entry.kind == Kind::Role {
            self.roles.remove(&entry.key.name);
        }
        let Given { users, groups, .. } = entry.object().map(|object| given_by(&object)).unwrap_or_default();
        for (index, names) in [(&mut self.by_user, users), (&mut self.by_group, groups)] {
            for name in names {
                if let Some(sources) = index.get_mut(&name)
                    && sources.remove(&(entry.kind, entry.key.clone())).is_some()
                    && sources.is_empty()
                {
                    index.remove(&name);
                }
            }
        }
    }

    pub fn role(&self, name: &str) -> Option<&[Rule]> {
        self.roles.get(name).map(Vec::as_slice)
    }

    pub fn of<'a>(&'a self, user: &str) -> impl Iterator<Item = &'a Grant> + use<'a> {
        self.by_user.get(user).into_iter().flat_map(BTreeMap::values).flatten()
    }

    /// Those that have a role, and whose names start with `prefix`.
    pub fn users_like<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = &'a str> {
        let from_prefix = (std::ops::Bound::Included(prefix), std::ops::Bound::Unbounded);
        let users = self.by_user.range::<str, _>(from_prefix).map(|(user, _)| user.as_str());
        users.take_while(move |user| user.starts_with(prefix))
    }

    /// The bindings that name a user.
    pub fn bindings_of(&self, user: &str) -> impl Iterator<Item = &(Kind, ObjectKey)> {
        self.by_user
            .get(user)
            .into_iter()
            .flat_map(BTreeMap::keys)
            .filter(|(kind, _)| *kind != Kind::Token)
    }

    /// The bindings that name a user or a group of an identity provider.
    pub fn bindings_of_provider(&self, provider: &str) -> BTreeSet<&(Kind, ObjectKey)> {
        let prefix = format!("{provider}:");
        let mut bindings = BTreeSet::new();
        for index in [&self.by_user, &self.by_group] {
            let own = index
                .range(prefix.clone()..)
                .take_while(|(name, _)| name.starts_with(&prefix));
            bindings.extend(own.flat_map(|(_, sources)| sources.keys()));
        }
        bindings
    }

    pub fn is_bound_group(&self, group: &str) -> bool {
        self.by_group.contains_key(group)
    }

    /// The rules that hold for a caller, by its name or its groups, in a namespace or, with None, in the whole cluster.
    pub fn rules<'a>(&'a self, caller: &'a Identity, namespace: Option<&'a str>) -> impl Iterator<Item = &'a Rule> {
        let applies = move |grant: &&Grant| grant.namespace.is_none() || grant.namespace.as_deref() == namespace;
        let of_groups = caller.groups().iter().filter_map(|group| self.by_group.get(group));
        self.of(&caller.to_string())
            .chain(of_groups.flat_map(BTreeMap::values).flatten())
            .filter(applies)
            .filter_map(|grant| self.role(&grant.role))
            .flatten()
    }

    pub fn allow(&self, caller: &Identity, namespace: Option<&str>, verb: Verb, resource: &str) -> bool {
        self.rules(caller, namespace).any(|rule| rule.covers(verb, resource))
    }
}
