//! What is to be written. Unlike JSON's, a map keeps the order that it is given.

use serde_json::{Number, Value as Json};

pub enum Value<'a> {
    /// Written as it is, such as a number or a boolean.
    Bare(String),
    /// Quoted if need be.
    Text(&'a str),
    List(Vec<Value<'a>>),
    Map(Vec<(&'a str, Value<'a>)>),
}

impl<'a> Value<'a> {
    /// With its numbers as `spell` has them.
    pub fn from_json(json: &'a Json, spell: fn(&Number) -> String) -> Self {
        match json {
            Json::Null | Json::Bool(_) => Self::Bare(json.to_string()),
            Json::Number(number) => Self::Bare(spell(number)),
            Json::String(text) => Self::Text(text),
            Json::Array(items) => Self::List(items.iter().map(|item| Self::from_json(item, spell)).collect()),
            Json::Object(entries) => Self::Map(
                entries
                    .iter()
                    .map(|(key, value)| (key.as_str(), Self::from_json(value, spell)))
                    .collect(),
            ),
        }
    }
}

impl<'a> From<&'a Json> for Value<'a> {
    fn from(json: &'a Json) -> Self {
        Self::from_json(json, Number::to_string)
    }
}
