use super::prelude::*;

object! {
    /// A set of permissions.
    pub struct Role {
        pub rules: Vec<Rule>,
    }
}

/// Allows each of the verbs on each of the resources.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(deny_unknown_fields)]
pub struct Rule {
    /// Plurals such as `jobs`, or subresources such as `nodes/status`; `*` for all.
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
    /// Gives users a role.
    pub struct RoleBinding {
        /// The name of a Role.
        pub role: String,
        /// User names, such as `controller:scheduler`.
        pub users: Vec<String>,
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
        for (index, rule) in self.rules.iter().enumerate() {
            for resource in &rule.resources {
                let plural = resource.split_once('/').map_or(resource.as_str(), |(plural, _)| plural);
                let known = resource == "*" || Kind::from_plural(plural).is_some();
                problems.require(
                    known,
                    format_args!("rules[{index}].resources"),
                    format_args!("{resource:?} is unknown"),
                );
            }
        }
    }
}

impl Resource for RoleBinding {
    const KIND: Kind = Kind::RoleBinding;
    const INFO: KindInfo =
        KindInfo { columns: &[column("Role"), column("Users")], ..KindInfo::new("RoleBinding", "rolebindings") };

    fn metadata(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn cells(&self, _: Time) -> Vec<String> {
        vec![self.role.clone(), self.users.join(",")]
    }

    fn validate(&self, problems: &mut Problems) {
        problems.name("role", &self.role, 253, "-.");
    }
}
