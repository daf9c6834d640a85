//! What a [`Host`](crate::Host) needs to write functions on any value.

use crate::{LONGEST_TEXT, Map, Value, print};

impl Value {
    /// A host's arguments may be of any size and depth. Once this has passed, recursion over one is safe.
    pub fn check_size(&self) -> Result<(), String> {
        self.weigh(&mut (8 * LONGEST_TEXT), 0)
    }

    /// As `toString` gives it. Check the size first.
    pub fn to_text(&self) -> String {
        print::plain(self)
    }
}

impl Map {
    /// As given to [`Value::object`].
    pub fn methods(&self) -> &'static [&'static str] {
        self.1
    }

    /// Check the value's size first.
    pub fn insert(&self, key: &str, value: Value) -> Result<(), String> {
        if value.holds(self) {
            return Err("a map cannot hold itself".into());
        }
        let _replaced = self.0.borrow_mut().insert(key.into(), value);
        Ok(())
    }
}
