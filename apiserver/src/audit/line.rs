//! What one line of the audit log says.

use std::net::IpAddr;

use orch_api::wire::Write;
use orch_api::{Kind, ObjectKey, Text, Time, V0_2, Verb};
use orch_authorization::Access;
use schemars::JsonSchema;
use serde::Serialize;

/// No real name is longer, and a request that is refused may hold anything.
const LONGEST_TEXT: usize = 253;

/// One request.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Line {
    pub(crate) format: u32,
    pub(crate) time: Time,
    #[schemars(with = "String")]
    pub(crate) user: Text,
    /// What an identity provider knows the user by, where its name is another claim.
    #[serde(default, skip_serializing_if = "Text::is_empty")]
    #[schemars(with = "String", extend("x-since" = V0_2))]
    pub(crate) subject: Text,
    pub(crate) address: IpAddr,
    #[serde(flatten)]
    pub(crate) operation: Operation,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) dry_run: bool,
    /// What an exec starts. Its arguments are left out, as they may hold secrets.
    #[serde(skip_serializing_if = "Text::is_empty")]
    #[schemars(with = "String")]
    pub(crate) program: Text,
    /// Those of a batch.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) writes: Vec<Operation>,
}

impl Line {
    pub(crate) const FORMAT: u32 = 1;

    pub(crate) fn clip(text: &str) -> Text {
        text[..text.floor_char_boundary(LONGEST_TEXT)].into()
    }
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Operation {
    verb: Verb,
    #[schemars(with = "String")]
    resource: Text,
    #[serde(skip_serializing_if = "Text::is_empty")]
    #[schemars(with = "String")]
    namespace: Text,
    #[serde(skip_serializing_if = "Text::is_empty")]
    #[schemars(with = "String")]
    pub(crate) name: Text,
    /// None if the caller left before the answer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) code: Option<u16>,
}

impl Operation {
    pub(crate) fn new(verb: Verb, resource: &str, key: &ObjectKey) -> Self {
        let [resource, namespace, name] = [resource, &key.namespace, &key.name].map(Line::clip);
        Self {
            verb,
            resource,
            namespace,
            name,
            code: None,
        }
    }

    pub(crate) fn is_write(&self) -> bool {
        !matches!(self.verb, Verb::Get | Verb::List | Verb::Watch)
    }

    pub(crate) fn is_about(&self, kind: Kind) -> bool {
        self.resource == kind.info().plural
    }

    pub(crate) fn of(write: &Write) -> Self {
        let access = Access::of(write);
        Self::new(access.verb, &access.resource(), access.key)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_format_is_compatible_with_every_release() {
        orch_schemas::Format::default()
            .with::<Line>("line")
            .assert_compatible("audit");
    }
}
