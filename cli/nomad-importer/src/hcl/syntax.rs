//! A file as it is written.

use serde_json::Value;

pub(super) enum Item {
    Attribute {
        name: String,
        value: Expression,
    },
    Block {
        name: String,
        labels: Vec<String>,
        line: usize,
        items: Vec<Item>,
    },
}

pub(crate) struct Expression {
    pub line: usize,
    pub form: Form,
}

pub(crate) enum Form {
    Literal(Value),
    Text(Vec<Part>),
    Name(String),
    List(Vec<Expression>),
    Object(Vec<(Expression, Expression)>),
    Call {
        name: String,
        arguments: Vec<Expression>,
        spreads_last: bool,
    },
    Path(Box<Expression>, Vec<Step>),
    Binary(&'static str, Box<[Expression; 2]>),
    Conditional(Box<[Expression; 3]>),
    For(Box<For>),
}

pub(crate) enum Step {
    Field(String),
    Index(Expression),
    Splat,
}

pub(crate) enum Part {
    Literal(String),
    Value(Expression),
    If(Expression, Vec<Part>, Vec<Part>),
    For(Iteration, Vec<Part>),
}

/// `KEY, VALUE in COLLECTION`
pub(crate) struct Iteration {
    pub key: String,
    pub value: String,
    pub collection: Expression,
}

pub(crate) struct For {
    pub iteration: Iteration,
    /// With one, the result is an object.
    pub key: Option<Expression>,
    pub value: Expression,
    pub condition: Option<Expression>,
}
