//! What a [`Host`](crate::Host) needs to write functions on any value. Weigh a value before any of these.

use crate::{Map, Value, json, print};

impl Value {
    /// As `toString` gives it.
    pub fn to_text(&self) -> Result<Value, String> {
        match self {
            Self::Text(_) | Self::Bytes(_) => Ok(self.clone()),
            Self::Blob(bytes) => Ok(Self::bytes(bytes)),
            _ => Ok(Self::bytes(&print::plain(self)?)),
        }
    }

    /// None if it holds a number that is not finite.
    pub fn to_json(&self) -> Result<Option<String>, String> {
        json::write(self, json::Style::Raw)
    }
}

impl Map {
    pub fn insert(&self, key: &str, value: Value) -> Result<(), String> {
        if self.go_type().is_nil {
            return Err("cannot add to a map that is nil".into());
        } else if value.holds(self) {
            return Err("a map cannot hold itself".into());
        }
        let _replaced = self.0.borrow_mut().insert(key.into(), value);
        Ok(())
    }
}
