//! Who can call the API.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{ControllerName, NodeName, Text, Time, Uid, V0_2, Workload};

/// The caller of a request, as its token proves.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Identity {
    /// May do anything.
    Admin,
    /// An API server, writing its own records.
    ApiServer,
    Controller(ControllerName),
    /// Reads for all the controllers of one process.
    ControllerCache,
    /// Holds the join token, and can only enrol a node.
    Joiner,
    /// An agent. The credential dies with the Node object that it was issued for.
    Node {
        name: NodeName,
        uid: Uid,
    },
    /// A task with its workload identity. It has what roles give its job, for as long as its allocation runs.
    #[schemars(extend("x-since" = V0_2))]
    Workload(Box<Workload>),
    /// Holds a Token, and has what roles give its name. The credential dies with that object.
    User {
        #[schemars(with = "String")]
        name: Text,
        uid: Uid,
    },
    /// Has an ID token of an IdentityProvider, and what roles give its name and its groups.
    #[schemars(extend("x-since" = V0_2))]
    Person(Box<Person>),
}

/// Someone, or a pipeline, that a provider vouches for. The credential dies when that object changes or goes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Person {
    pub provider: String,
    pub provider_uid: Uid,
    pub provider_generation: u64,
    /// The value of the provider's `usernameClaim`.
    pub name: String,
    /// The provider's own id for it, which outlasts a change of name.
    pub subject: String,
    /// As bindings name them: `PROVIDER:GROUP`.
    pub groups: Vec<String>,
    /// Nothing that is made from this credential lasts longer.
    pub expires_at: Time,
}

impl Identity {
    pub fn groups(&self) -> &[String] {
        match self {
            Self::Person(person) => &person.groups,
            _ => &[],
        }
    }
}

/// The user name that role bindings and messages use.
impl fmt::Display for Identity {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Admin => formatter.write_str("admin"),
            Self::ApiServer => formatter.write_str("apiserver"),
            Self::Controller(name) => write!(formatter, "controller:{name}"),
            Self::ControllerCache => formatter.write_str("controller-cache"),
            Self::Joiner => formatter.write_str("joiner"),
            Self::Workload(workload) => formatter.write_str(&Workload::user(&workload.job)),
            Self::User { name, .. } => formatter.write_str(name),
            Self::Person(person) => write!(formatter, "{}:{}", person.provider, person.name),
            Self::Node { name, .. } => write!(formatter, "node:{name}"),
        }
    }
}
