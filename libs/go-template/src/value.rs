//! What templates compute with.

use std::cell::{Ref, RefCell};
use std::collections::BTreeMap;
use std::ops::Deref;
use std::rc::Rc;

use crate::{Budget, Type};

/// Cloning one is cheap.
#[derive(Clone, Default, PartialEq)]
pub enum Value {
    #[default]
    Nil,
    Bool(bool),
    /// Go's `int`, which stands for `int64` too in a task's template.
    Integer(i64),
    Int64(i64),
    Uint64(u64),
    Byte(u8),
    Float(f64),
    Text(Rc<str>),
    /// A string that is not UTF-8, which Go allows.
    Bytes(Rc<[u8]>),
    /// Go's `[]byte`, which is no string.
    Blob(Rc<[u8]>),
    List(Rc<List>),
    Map(Rc<Map>),
    /// As a field of a map, it calls the host's function of this name with that map and any arguments.
    Method(&'static str),
}

#[derive(PartialEq)]
pub struct List(Vec<Value>, &'static Type);

/// As in Go, all who hold a map see a change to it.
#[derive(PartialEq)]
pub struct Map(Rc<RefCell<BTreeMap<String, Value>>>, &'static Type);

/// What a value costs besides its text, in bytes.
pub(crate) const OVERHEAD: usize = 32;
const DEEPEST: usize = 64;

impl Value {
    pub fn list(items: impl IntoIterator<Item = Value>) -> Self {
        Self::List(Rc::new(List(items.into_iter().collect(), &Type::LIST)))
    }

    pub fn map<K: Into<String>>(entries: impl IntoIterator<Item = (K, Value)>) -> Self {
        let entries = entries.into_iter().map(|(key, value)| (key.into(), value)).collect();
        Self::Map(Rc::new(Map(Rc::new(RefCell::new(entries)), &Type::MAP)))
    }

    /// The same list or map, seen as another type.
    pub fn typed(self, go_type: &'static Type) -> Self {
        match self {
            Self::List(list) => Self::List(Rc::new(List(list.to_vec(), go_type))),
            Self::Map(map) => Self::Map(Rc::new(Map(map.0.clone(), go_type))),
            other => other,
        }
    }

    /// Text, if it is UTF-8.
    pub fn bytes(bytes: &[u8]) -> Self {
        str::from_utf8(bytes).map_or_else(|_| Self::Bytes(bytes.into()), Self::from)
    }

    pub(crate) fn count(count: usize) -> Self {
        Self::Integer(count.try_into().unwrap_or(i64::MAX))
    }

    pub fn text(&self) -> Result<&str, String> {
        match self {
            Self::Text(text) => Ok(text),
            Self::Bytes(_) => Err("a string that is not UTF-8 is not supported here".into()),
            _ => Err(self.is_not("a string")),
        }
    }

    pub fn raw(&self) -> Result<&[u8], String> {
        if let Self::Bytes(bytes) = self {
            Ok(bytes)
        } else {
            self.text().map(str::as_bytes)
        }
    }

    pub fn integer(&self) -> Result<i64, String> {
        self.whole()
            .map(|number| number as i64)
            .ok_or_else(|| self.is_not("an integer"))
    }

    /// Of an integer of any type.
    pub(crate) fn whole(&self) -> Option<i128> {
        match *self {
            Self::Integer(number) | Self::Int64(number) => Some(number.into()),
            Self::Uint64(number) => Some(number.into()),
            Self::Byte(number) => Some(number.into()),
            _ => None,
        }
    }

    pub fn items(&self) -> Result<&[Value], String> {
        match self {
            Self::List(list) => Ok(list),
            Self::Blob(_) => Err("a file's bytes are not supported as a list here".into()),
            _ => Err(self.is_not("a list")),
        }
    }

    pub fn as_map(&self) -> Result<&Map, String> {
        match self {
            Self::Map(map) if map.1.kind == "map" => Ok(map),
            _ => Err(self.is_not("a map")),
        }
    }

    /// Of a list or map.
    pub fn go_type(&self) -> Option<&'static Type> {
        match self {
            Self::List(list) => Some(list.1),
            Self::Map(map) => Some(map.1),
            _ => None,
        }
    }

    /// As `%T` prints it.
    pub fn type_name(&self) -> &'static str {
        match self {
            Self::Nil => "<nil>",
            Self::Blob(_) => "[]uint8",
            _ => self.go_type().map_or(self.kind(), |go_type| go_type.name),
        }
    }

    /// Also of a list or map that was never made.
    pub fn is_nil(&self) -> bool {
        matches!(self, Self::Nil) || self.go_type().is_some_and(|go_type| go_type.is_nil)
    }

    /// A method, or else an entry. None if it is absent and stands for nil.
    pub(crate) fn field(&self, name: &str) -> Result<Option<Value>, String> {
        let method = self
            .go_type()
            .and_then(|go_type| go_type.methods.iter().find(|method| **method == name));
        match (method, self) {
            (Some(method), _) => Ok(Some(Self::Method(method))),
            (_, Self::Map(map)) if *map.1 == Type::STRING_MAP || map.entries().contains_key(name) => {
                Ok(Some(map.get(name)))
            }
            _ if self.kind() == "map" => Ok(None),
            _ => Err(format!("cannot take the field {name} of {}", self.kind())),
        }
    }

    pub(crate) fn is_not(&self, expected: &str) -> String {
        format!("expected {expected}, not {}", self.kind())
    }

    /// As Go's reflection names it.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Nil => "nil",
            Self::Bool(_) => "bool",
            Self::Integer(_) => "int",
            Self::Int64(_) => "int64",
            Self::Uint64(_) => "uint64",
            Self::Byte(_) => "uint8",
            Self::Float(_) => "float64",
            Self::Text(_) | Self::Bytes(_) => "string",
            Self::Blob(_) | Self::List(_) => "slice",
            Self::Map(map) => map.1.kind,
            Self::Method(_) => "func",
        }
    }

    pub(crate) fn length(&self) -> Option<usize> {
        match self {
            Self::List(list) => Some(list.len()),
            Self::Map(_) => self.as_map().ok().map(|map| map.entries().len()),
            Self::Blob(bytes) => Some(bytes.len()),
            _ => self.raw().ok().map(<[u8]>::len),
        }
    }

    pub fn is_true(&self) -> bool {
        match self {
            Self::Nil => false,
            Self::Bool(truth) => *truth,
            Self::Float(number) => *number != 0.0,
            _ => self.whole() != Some(0) && self.length() != Some(0),
        }
    }

    /// Takes the size of all that the value holds from `budget`. Once this has passed, recursion over it is safe.
    pub fn weigh(&self, budget: &mut Budget) -> Result<(), String> {
        self.weigh_at(budget, 0)
    }

    fn weigh_at(&self, budget: &mut Budget, depth: usize) -> Result<(), String> {
        if depth > DEEPEST {
            return Err(format!("a value is nested more than {DEEPEST} deep"));
        }
        match self {
            Self::List(list) => list.iter().try_for_each(|item| item.weigh_at(budget, depth + 1))?,
            Self::Map(map) => map.entries().iter().try_for_each(|(key, value)| {
                budget.spend(key.len())?;
                value.weigh_at(budget, depth + 1)
            })?,
            _ => budget.spend(self.length().unwrap_or(0))?,
        }
        budget.spend(OVERHEAD)
    }

    fn contains(&self, wanted: &Map) -> bool {
        match self {
            Self::List(list) => list.iter().any(|item| item.contains(wanted)),
            Self::Map(map) => {
                Rc::ptr_eq(&map.0, &wanted.0) || map.entries().values().any(|value| value.contains(wanted))
            }
            _ => false,
        }
    }
}

impl Map {
    /// The field in which a `struct` or `ptr` keeps what its method `String` gives. No template can name it.
    pub const TEXT: &str = "";

    pub fn go_type(&self) -> &'static Type {
        self.1
    }

    pub fn entries(&self) -> Ref<'_, BTreeMap<String, Value>> {
        self.0.borrow()
    }

    /// For an absent key, the empty value of the entries' type.
    pub fn get(&self, key: &str) -> Value {
        let empty = || {
            if *self.1 == Type::STRING_MAP {
                "".into()
            } else {
                Value::Nil
            }
        };
        self.entries().get(key).cloned().unwrap_or_else(empty)
    }

    pub fn insert(&self, key: &str, value: Value) -> Result<(), String> {
        if self.go_type().is_nil {
            return Err("cannot add to a map that is nil".into());
        } else if value.contains(self) {
            return Err("a map cannot hold itself".into());
        }
        let _replaced = self.0.borrow_mut().insert(key.into(), value);
        Ok(())
    }

    pub(crate) fn remove(&self, key: &str) {
        let _removed = self.0.borrow_mut().remove(key);
    }

    /// Nothing, while another view shares the entries.
    fn take(&mut self) -> Vec<Value> {
        Rc::get_mut(&mut self.0)
            .map(|entries| entries.take().into_values().collect())
            .unwrap_or_default()
    }
}

impl Deref for List {
    type Target = [Value];

    fn deref(&self) -> &[Value] {
        &self.0
    }
}

/// A loop can nest values deeper than a recursive drop could follow.
fn dismantle(mut values: Vec<Value>) {
    while let Some(value) = values.pop() {
        match value {
            Value::List(list) => values.extend(Rc::into_inner(list).into_iter().flat_map(|mut list| list.take())),
            Value::Map(map) => values.extend(Rc::into_inner(map).into_iter().flat_map(|mut map| map.take())),
            _ => {}
        }
    }
}

impl List {
    fn take(&mut self) -> Vec<Value> {
        std::mem::take(&mut self.0)
    }
}

impl Drop for List {
    fn drop(&mut self) {
        dismantle(self.take());
    }
}

impl Drop for Map {
    fn drop(&mut self) {
        dismantle(self.take());
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl From<String> for Value {
    fn from(text: String) -> Self {
        Self::Text(text.into())
    }
}

impl From<bool> for Value {
    fn from(truth: bool) -> Self {
        Self::Bool(truth)
    }
}

/// Every number becomes a float, as when Go reads JSON, or Helm its values.
impl From<&serde_json::Value> for Value {
    fn from(json: &serde_json::Value) -> Self {
        use serde_json::Value as Json;
        match json {
            Json::Null => Self::Nil,
            Json::Bool(truth) => Self::Bool(*truth),
            Json::Number(number) => Self::Float(number.as_f64().unwrap_or_default()),
            Json::String(text) => text.as_str().into(),
            Json::Array(items) => Self::list(items.iter().map(Self::from)),
            Json::Object(entries) => Self::map(entries.iter().map(|(key, value)| (key, value.into()))),
        }
    }
}
