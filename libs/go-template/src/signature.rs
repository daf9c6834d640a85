//! Go's check of a call's arguments. Only charts are held to it: a task's template has one type of each kind.

use crate::{Type, Value};

/// Gives the signature of each function that may be called, and of each method without its first argument.
pub type Signatures = fn(&str) -> Option<Signature>;

/// A function's declaration in Go.
#[derive(Clone, Copy)]
pub struct Signature {
    pub fixed: &'static [Parameter],
    /// Of any further arguments.
    pub rest: Option<Parameter>,
    /// Gives the result its declared type.
    pub result: fn(Value) -> Value,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Parameter {
    Any,
    Bool,
    Int,
    Float,
    Text,
    Map,
}

/// What Go knows of an argument besides its value.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Origin {
    /// A number that is written out takes the type that is wanted.
    Constant,
    /// Taken straight out of a list or map. Such a nil has no fields, and does not pass for a map.
    Element,
    Computed,
}

impl Signature {
    pub(crate) fn admit(&self, arguments: Vec<(Value, Origin)>) -> Result<Vec<Value>, String> {
        let wanted = self.fixed.len();
        let given = arguments.len();
        if given < wanted || (given > wanted && self.rest.is_none()) {
            let least = if self.rest.is_some() { "at least " } else { "" };
            return Err(format!("takes {least}{wanted} arguments, not {given}"));
        }
        let parameters = self.fixed.iter().copied().chain(self.rest.into_iter().cycle());
        parameters
            .zip(arguments)
            .map(|(parameter, (value, origin))| parameter.admit(value, origin))
            .collect()
    }
}

impl Parameter {
    fn admit(self, value: Value, origin: Origin) -> Result<Value, String> {
        match (self, &value) {
            (Self::Any, _)
            | (Self::Bool, Value::Bool(_))
            | (Self::Int, Value::Integer(_))
            | (Self::Float, Value::Float(_))
            | (Self::Text, Value::Text(_) | Value::Bytes(_)) => Ok(value),
            (Self::Int, Value::Float(number)) if origin == Origin::Constant && *number as i64 as f64 == *number => {
                Ok(Value::Integer(*number as i64))
            }
            (Self::Float, Value::Integer(number)) if origin == Origin::Constant => Ok(Value::Float(*number as f64)),
            (Self::Map, Value::Nil) if origin != Origin::Element => Ok(Value::map::<&str>([]).typed(&Type::NIL_MAP)),
            (Self::Map, Value::Map(map)) if *map.go_type() == Type::VALUES => Ok(value.typed(&Type::MAP)),
            (Self::Map, Value::Map(map)) if map.go_type().holds_any() => Ok(value),
            (Self::Map, _) => Err(format!(
                "expected a map such as `dict` makes, not {}",
                value.type_name()
            )),
            (Self::Int, _) => Err(value.is_not("an int, such as `int` makes")),
            (Self::Bool, _) => Err(value.is_not("a boolean")),
            (Self::Float, _) => Err(value.is_not("a float")),
            (Self::Text, _) => Err(value.is_not("a string")),
        }
    }
}
