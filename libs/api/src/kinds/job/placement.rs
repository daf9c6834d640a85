//! The parts of a group that say where it may run.

use crate::kinds::prelude::*;
use crate::{JobName, Scalar};

fields! {
    /// A condition on a node.
    pub struct Constraint {
        /// Required. `labels.KEY`, `node.name`, `node.address`, `cpu.cores`, `cpu.reservableCores`, `cpu.arch`,
        /// `memory.bytes`, `os.name`, `agent.version` or `agent.isolation`.
        pub attribute: String,
        /// How the attribute is compared. Default `=`. Only `<`, `<=`, `>` and `>=` read numbers as numbers.
        pub operator: Operator = Operator::Equal,
        /// What it is compared with. Required, but with `in`, `notIn`, `containsAny`, `exists` and `absent`.
        pub value: Scalar,
        /// What it is compared with by `in`, `notIn` and `containsAny`.
        pub values: Vec<Scalar>,
    }

    /// A preference for the nodes that meet a condition, or with a negative weight against them.
    pub struct Affinity {
        /// Required. An attribute of the node, as in a constraint.
        pub attribute: String,
        /// How the attribute is compared. Default `=`.
        pub operator: Operator = Operator::Equal,
        /// What it is compared with. Required, but with `in`, `notIn`, `containsAny`, `exists` and `absent`.
        pub value: Scalar,
        /// What it is compared with by `in`, `notIn` and `containsAny`.
        pub values: Vec<Scalar>,
        /// How much it counts: -100 to 100, but not 0. Default 50.
        pub weight: i32 = 50,
    }

    /// Shares the instances evenly among the values of an attribute.
    pub struct Spread {
        /// Required. An attribute of the node, as in a constraint.
        pub attribute: String,
    }

    /// Allows nodes that have this taint.
    pub struct Toleration {
        /// Required. The key of the taint.
        pub key: String,
    }

    /// Names another job of the same namespace.
    pub struct JobReference {
        /// Required. The name of the job.
        pub job: JobName,
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Operator {
    /// The same text as `value`.
    #[default]
    #[serde(rename = "=")]
    Equal,
    /// Other text than `value`, or no such attribute.
    #[serde(rename = "!=")]
    NotEqual,
    /// Less than `value`.
    #[serde(rename = "<")]
    Less,
    /// At most `value`.
    #[serde(rename = "<=")]
    AtMost,
    /// Greater than `value`.
    #[serde(rename = ">")]
    Greater,
    /// At least `value`.
    #[serde(rename = ">=")]
    AtLeast,
    /// Matches the regular expression in `value`.
    Regexp,
    /// Its leading numbers are within the range in `value`, such as `>= 1.2, < 2`.
    Version,
    /// The node has the attribute.
    Exists,
    /// The node lacks the attribute.
    Absent,
    /// One of `values`.
    In,
    /// None of `values`, or no such attribute.
    NotIn,
    /// A list, separated by `_` or `,`, that has one of `values`.
    ContainsAny,
}

impl Affinity {
    pub fn condition(&self) -> Constraint {
        let Self {
            attribute,
            operator,
            value,
            values,
            ..
        } = self.clone();
        Constraint {
            attribute,
            operator,
            value,
            values,
        }
    }
}
