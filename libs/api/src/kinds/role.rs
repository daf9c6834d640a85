use std::fmt;

use crate::kinds::prelude::*;
use crate::{IdentityProvider, Power};

object! {
    /// A set of permissions. A binding or a token gives it to a user, in a namespace or in the whole cluster.
    pub struct Role {
        /// What it allows. At most 1000 pairs of a verb and a resource in all.
        pub rules: Vec<Rule>,
    }
}

/// Allows each of the verbs on each of the resources.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(deny_unknown_fields)]
pub struct Rule {
    /// Plurals such as `jobs`, subresources such as `nodes/status` or `allocations/*`, or `*` for all. The verb `use`
    /// takes powers in their place: `privileged`, `hostusers`, `csiplugins`, `hostvolumes`, `hostpaths`, `hostnetwork`,
    /// `hostports`, `taints`, `priorities` and `disks`.
    pub resources: Vec<String>,
    /// What may be done to them.
    pub verbs: Vec<Verb>,
    /// Narrows `use` to these, such as the names of host volumes. A priority also allows those below it. Default: all.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(extend("x-since" = V0_2))]
    pub resource_names: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Verb {
    /// Read one object.
    Get,
    /// Read many.
    List,
    /// Follow their changes.
    Watch,
    /// Make an object, or use a subresource such as `allocations/exec`.
    Create,
    /// Replace an object.
    Update,
    /// Change a part of one.
    Patch,
    /// Remove one.
    Delete,
    /// Every verb.
    #[serde(rename = "*")]
    Any,
    /// Have a power.
    #[schemars(extend("x-since" = V0_2))]
    Use,
}

object! {
    /// Gives users a role in this namespace.
    pub struct RoleBinding {
        /// Required. The name of a Role.
        pub role: String,
        /// The names of Tokens, or users of an IdentityProvider as `PROVIDER:NAME`. Deleting either takes its names
        /// out. At most 1000.
        pub users: Vec<String>,
        /// Groups of an IdentityProvider, each as `PROVIDER:GROUP`. At most 1000.
        #[serde(skip_serializing_if = "is_default")]
        #[schemars(extend("x-since" = V0_2))]
        pub groups: Vec<String>,
    }
}

object! {
    /// Gives users a role in the whole cluster.
    pub struct ClusterRoleBinding {
        /// Required. The name of a Role.
        pub role: String,
        /// The names of Tokens, or users such as `controller:scheduler` or an IdentityProvider's `PROVIDER:NAME`.
        /// Deleting a token or a provider takes its names out. At most 1000.
        pub users: Vec<String>,
        /// Groups of an IdentityProvider, each as `PROVIDER:GROUP`. At most 1000.
        #[serde(skip_serializing_if = "is_default")]
        #[schemars(extend("x-since" = V0_2))]
        pub groups: Vec<String>,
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
    pub fn new(verbs: &[Verb], resources: &[&str]) -> Self {
        Self {
            resources: resources.iter().map(ToString::to_string).collect(),
            verbs: verbs.into(),
            ..Self::default()
        }
    }

    /// Whether it allows all that the two stand for. They may be patterns themselves.
    pub fn covers(&self, verb: Verb, resource: &str) -> bool {
        self.covers_named(verb, resource, "")
    }

    /// Likewise for one name of a power. An empty one stands for all.
    pub fn covers_named(&self, verb: Verb, resource: &str, name: &str) -> bool {
        let matches = |own: &String| {
            own.strip_suffix('*')
                .map_or(own == resource, |stem| resource.starts_with(stem))
        };
        let is_named = |power: Power| self.resource_names.iter().any(|given| power.includes(given, name));
        self.verbs.iter().any(|own| *own == verb || *own == Verb::Any)
            && self.resources.iter().any(matches)
            && (self.resource_names.is_empty() || Power::from_resource(resource).is_some_and(is_named))
    }

    /// The kind that one of `resources` is about, unless it is about all.
    pub fn kind_of(resource: &str) -> Option<Kind> {
        Kind::from_plural(resource.split('/').next()?)
    }

    /// Each verb with each resource.
    pub fn permissions(&self) -> impl Iterator<Item = (Verb, &str)> {
        self.verbs
            .iter()
            .flat_map(|verb| self.resources.iter().map(|resource| (*verb, resource.as_str())))
    }

    fn validate(&self, path: &str, problems: &mut Problems) {
        let field = format_args!("{path}.resources");
        let names = format_args!("{path}.resourceNames");
        for resource in &self.resources {
            let power = Power::from_resource(resource);
            if power.is_some() {
                let rule = format_args!("{resource:?} is a power, and takes only the verb use");
                problems.require(self.verbs == [Verb::Use], field, rule);
            } else if self.verbs.contains(&Verb::Use) {
                problems.require(resource == "*", field, format_args!("{resource:?} is not a power"));
            } else {
                problems.require(is_resource(resource), field, format_args!("{resource:?} is unknown"));
            }
            let fits = self.resource_names.is_empty() || power.is_some_and(Power::has_names);
            problems.require(fits, names, format_args!("cannot narrow {resource:?}"));
            let is_numbered = matches!(power, Some(Power::HostPort | Power::Priority));
            let are_numbers = self.resource_names.iter().all(|name| name.parse::<u16>().is_ok());
            problems.require(
                are_numbers || !is_numbered,
                names,
                format_args!("must be numbers for {resource}"),
            );
        }
        let is_given = |name: &String| !matches!(name.as_str(), "" | "*");
        problems.require(
            self.resource_names.iter().all(is_given),
            names,
            "must be names; leave the list out for all",
        );
    }
}

fn is_resource(resource: &str) -> bool {
    let is_part = |part: &str| !part.is_empty() && part.chars().all(|c| c.is_ascii_lowercase() || c == '-');
    match resource.split_once('/') {
        Some((plural, part)) => Kind::from_plural(plural).is_some() && (part == "*" || is_part(part)),
        None => resource == "*" || Kind::from_plural(resource).is_some(),
    }
}

impl Definition for Role {
    fn cells(&self, _: Time) -> Vec<String> {
        vec![self.rules.len().to_string()]
    }

    fn validate(&self, problems: &mut Problems) {
        // Each request of the role's users is compared with all of them.
        let pairs = |rule: &Rule| rule.verbs.len().max(1) * rule.resources.len().max(1);
        let count: usize = self
            .rules
            .iter()
            .map(|rule| pairs(rule) * rule.resource_names.len().max(1))
            .sum();
        problems.require(
            count <= 1000,
            "rules",
            "may have at most 1000 pairs of a verb and a resource",
        );
        for (index, rule) in self.rules.iter().enumerate() {
            rule.validate(&format!("rules[{index}]"), problems);
        }
    }
}

fn validate_groups(groups: &[String], problems: &mut Problems) {
    problems.require(groups.len() <= 1000, "groups", "may have at most 1000 entries");
    for group in groups {
        let provider = IdentityProvider::name_in(group).filter(|name| group.len() > name.len() + 1);
        problems.require(
            provider.is_some_and(|name| Kind::IdentityProvider.info().allows_name(name)),
            "groups",
            format_args!("{group:?} must be the name of an IdentityProvider, a colon, and one of its groups"),
        );
    }
}

macro_rules! binding {
    ($type:ident) => {
        impl Definition for $type {
            fn cells(&self, _: Time) -> Vec<String> {
                vec![self.role.clone(), self.users.join(","), self.groups.join(",")]
            }

            fn validate(&self, problems: &mut Problems) {
                problems.name("role", &self.role, 253, "-.");
                problems.require(self.users.len() <= 1000, "users", "may have at most 1000 entries");
                validate_groups(&self.groups, problems);
            }
        }
    };
}
binding!(RoleBinding);
binding!(ClusterRoleBinding);
