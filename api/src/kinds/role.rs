use std::fmt;

use super::prelude::*;

object! {
    /// A set of permissions. A binding or a token gives it to a user, in a namespace or in the whole cluster.
    pub struct Role {
        pub rules: Vec<Rule>,
    }
}

/// Allows each of the verbs on each of the resources.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(deny_unknown_fields)]
pub struct Rule {
    /// Plurals such as `jobs`, subresources such as `nodes/status` or `allocations/*`, or `*` for all.
    pub resources: Vec<String>,
    pub verbs: Vec<Verb>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Verb {
    Get,
    List,
    Watch,
    Create,
    Update,
    Patch,
    Delete,
    #[serde(rename = "*")]
    Any,
}

object! {
    /// Gives users a role in this namespace.
    pub struct RoleBinding {
        /// The name of a Role.
        pub role: String,
        /// The names of Tokens.
        pub users: Vec<String>,
    }
}

object! {
    /// Gives users a role in the whole cluster.
    pub struct ClusterRoleBinding {
        /// The name of a Role.
        pub role: String,
        /// The names of Tokens, or users such as `controller:scheduler`.
        pub users: Vec<String>,
    }
}

impl fmt::Display for Verb {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Any => formatter.write_str("*"),
            verb => formatter.write_str(&format!("{verb:?}").to_lowercase()),
        }
    }
}

impl Rule {
    /// Whether it allows all that the two stand for. They may be patterns themselves.
    pub fn covers(&self, verb: Verb, resource: &str) -> bool {
        let matches = |own: &String| own.strip_suffix('*').map_or(own == resource, |stem| resource.starts_with(stem));
        self.verbs.iter().any(|own| *own == verb || *own == Verb::Any) && self.resources.iter().any(matches)
    }

    /// The kind that one of `resources` is about, unless it is about all.
    pub fn kind_of(resource: &str) -> Option<Kind> {
        Kind::from_plural(resource.split('/').next()?)
    }

    /// Each verb with each resource.
    pub fn permissions(&self) -> impl Iterator<Item = (Verb, &str)> {
        self.verbs.iter().flat_map(|verb| self.resources.iter().map(|resource| (*verb, resource.as_str())))
    }
}

fn is_resource(resource: &str) -> bool {
    let is_part = |part: &str| !part.is_empty() && part.chars().all(|c| c.is_ascii_lowercase() || c == '-');
    match resource.split_once('/') {
        Some((plural, part)) => Kind::from_plural(plural).is_some() && (part == "*" || is_part(part)),
        None => resource == "*" || Kind::from_plural(resource).is_some(),
    }
}

impl Resource for Role {
    const KIND: Kind = Kind::Role;
    const INFO: KindInfo = KindInfo { columns: &[column("Rules")], ..KindInfo::new("Role", "roles") };

    fn metadata(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn cells(&self, _: Time) -> Vec<String> {
        vec![self.rules.len().to_string()]
    }

    fn validate(&self, problems: &mut Problems) {
        // Each request of the role's users is compared with all of them.
        let count: usize = self.rules.iter().map(|rule| rule.verbs.len().max(1) * rule.resources.len().max(1)).sum();
        problems.require(count <= 1000, "rules", "may have at most 1000 pairs of a verb and a resource");
        for (index, rule) in self.rules.iter().enumerate() {
            for resource in rule.resources.iter().filter(|resource| !is_resource(resource)) {
                problems.add(format_args!("rules[{index}].resources"), format_args!("{resource:?} is unknown"));
            }
        }
    }
}

macro_rules! binding {
    ($type:ident, $plural:literal, namespaced: $namespaced:literal) => {
        impl Resource for $type {
            const KIND: Kind = Kind::$type;
            const INFO: KindInfo = KindInfo {
                namespaced: $namespaced,
                columns: &[column("Role"), column("Users")],
                ..KindInfo::new(stringify!($type), $plural)
            };

            fn metadata(&self) -> &ObjectMeta {
                &self.metadata
            }

            fn cells(&self, _: Time) -> Vec<String> {
                vec![self.role.clone(), self.users.join(",")]
            }

            fn validate(&self, problems: &mut Problems) {
                problems.name("role", &self.role, 253, "-.");
                problems.require(self.users.len() <= 1000, "users", "may have at most 1000 entries");
            }
        }
    };
}
binding!(RoleBinding, "rolebindings", namespaced: true);
binding!(ClusterRoleBinding, "clusterrolebindings", namespaced: false);
