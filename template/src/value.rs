//! What templates compute with.

use std::cell::{Ref, RefCell};
use std::collections::BTreeMap;
use std::ops::Deref;
use std::rc::Rc;

/// Cloning one is cheap.
#[derive(Clone, Default, PartialEq)]
pub enum Value {
    #[default]
    Nil,
    Bool(bool),
    Integer(i64),
    Float(f64),
    Text(Rc<str>),
    /// A string that is not UTF-8, which Go allows.
    Bytes(Rc<[u8]>),
    List(Rc<List>),
    Map(Rc<Map>),
    /// As a field of a map, it calls the host's function of this name with that map and any arguments.
    Method(&'static str),
}

#[derive(PartialEq)]
pub struct List(Vec<Value>);

/// As in Go, all who hold a map see a change to it. Beside its entries lie the names of its methods.
#[derive(PartialEq)]
pub struct Map(pub(crate) RefCell<BTreeMap<String, Value>>, pub(crate) &'static [&'static str]);

/// What a value costs besides its text, in bytes.
pub(crate) const OVERHEAD: usize = 32;
const DEEPEST: usize = 64;

impl Value {
    pub fn list(items: impl IntoIterator<Item = Value>) -> Self {
        Self::List(Rc::new(List(items.into_iter().collect())))
    }

    pub fn map<K: Into<String>>(entries: impl IntoIterator<Item = (K, Value)>) -> Self {
        Self::object(entries, &[])
    }

    /// A map with fields that act as [`Value::Method`], but that `range`, `len` and the like do not see.
    pub fn object<K: Into<String>>(
        entries: impl IntoIterator<Item = (K, Value)>,
        methods: &'static [&'static str],
    ) -> Self {
        let entries = entries.into_iter().map(|(key, value)| (key.into(), value)).collect();
        Self::Map(Rc::new(Map(RefCell::new(entries), methods)))
    }

    /// Text, if it is UTF-8.
    pub fn bytes(bytes: &[u8]) -> Self {
        str::from_utf8(bytes).map_or_else(|_| Self::Bytes(bytes.into()), Self::from)
    }

    pub(crate) fn count(count: usize) -> Self {
        Self::Integer(count.try_into().unwrap_or(i64::MAX))
    }

    pub fn text(&self) -> Result<&str, String> {
        if let Self::Text(text) = self { Ok(text) } else { Err(self.is_not("a string")) }
    }

    pub fn raw(&self) -> Result<&[u8], String> {
        if let Self::Bytes(bytes) = self { Ok(bytes) } else { self.text().map(str::as_bytes) }
    }

    pub fn integer(&self) -> Result<i64, String> {
        if let Self::Integer(number) = self { Ok(*number) } else { Err(self.is_not("an integer")) }
    }

    pub fn items(&self) -> Result<&[Value], String> {
        if let Self::List(list) = self { Ok(list) } else { Err(self.is_not("a list")) }
    }

    pub fn as_map(&self) -> Result<&Map, String> {
        if let Self::Map(map) = self { Ok(map) } else { Err(self.is_not("a map")) }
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
            Self::Float(_) => "float64",
            Self::Text(_) | Self::Bytes(_) => "string",
            Self::List(_) => "slice",
            Self::Map(_) => "map",
            Self::Method(_) => "func",
        }
    }

    pub(crate) fn length(&self) -> Option<usize> {
        match self {
            Self::List(list) => Some(list.len()),
            Self::Map(map) => Some(map.entries().len()),
            _ => self.raw().ok().map(<[u8]>::len),
        }
    }

    pub fn is_true(&self) -> bool {
        match self {
            Self::Nil => false,
            Self::Bool(truth) => *truth,
            Self::Integer(number) => *number != 0,
            Self::Float(number) => *number != 0.0,
            _ => self.length() != Some(0),
        }
    }

    /// Takes the size of all that the value holds from `budget`. Once this has passed, recursion over it is safe.
    pub(crate) fn weigh(&self, budget: &mut usize, depth: usize) -> Result<(), String> {
        if depth > DEEPEST {
            return Err(format!("a value is nested more than {DEEPEST} deep"));
        }
        match self {
            Self::List(list) => list.iter().try_for_each(|item| item.weigh(budget, depth + 1))?,
            Self::Map(map) => map.entries().iter().try_for_each(|(key, value)| {
                spend(budget, key.len())?;
                value.weigh(budget, depth + 1)
            })?,
            _ => spend(budget, self.length().unwrap_or(0))?,
        }
        spend(budget, OVERHEAD)
    }

    pub(crate) fn holds(&self, wanted: &Map) -> bool {
        match self {
            Self::List(list) => list.iter().any(|item| item.holds(wanted)),
            Self::Map(map) => std::ptr::eq(&**map, wanted) || map.entries().values().any(|value| value.holds(wanted)),
            _ => false,
        }
    }
}

pub(crate) fn spend(budget: &mut usize, cost: usize) -> Result<(), String> {
    *budget = budget.checked_sub(cost).ok_or("the template does too much work")?;
    Ok(())
}

impl Map {
    pub(crate) fn field(&self, name: &str) -> Value {
        self.1.iter().find(|method| **method == name).map_or_else(|| self.get(name), |method| Value::Method(method))
    }

    pub fn entries(&self) -> Ref<'_, BTreeMap<String, Value>> {
        self.0.borrow()
    }

    /// Nil if it is absent.
    pub fn get(&self, key: &str) -> Value {
        self.entries().get(key).cloned().unwrap_or_default()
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
            Value::Map(map) => {
                values.extend(Rc::into_inner(map).into_iter().flat_map(|map| map.0.take().into_values()))
            }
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
        dismantle(self.0.take().into_values().collect());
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
