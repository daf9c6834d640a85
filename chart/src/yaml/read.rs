use std::fmt;

use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

use crate::{Json, Table};

/// Every document of the text.
pub(crate) fn read(text: &str) -> Result<Vec<Json>, serde_yaml::Error> {
    serde_yaml::Deserializer::from_str(text).map(|document| Source(text).deserialize(document)).collect()
}

/// The whole text. serde_yaml does not say whether a string had quotes, but it lends simple ones out of this.
#[derive(Clone, Copy)]
struct Source<'a>(&'a str);

impl<'a> DeserializeSeed<'a> for Source<'a> {
    type Value = Json;

    fn deserialize<D: Deserializer<'a>>(self, deserializer: D) -> Result<Json, D::Error> {
        deserializer.deserialize_any(self)
    }
}

macro_rules! unchanged {
    ($($method:ident: $type:ty),*) => {
        $(fn $method<E>(self, value: $type) -> Result<Json, E> { Ok(value.into()) })*
    };
}

impl<'a> Visitor<'a> for Source<'a> {
    type Value = Json;

    unchanged!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a value that JSON can hold")
    }

    fn visit_unit<E>(self) -> Result<Json, E> {
        Ok(Json::Null)
    }

    fn visit_none<E>(self) -> Result<Json, E> {
        Ok(Json::Null)
    }

    fn visit_borrowed_str<E>(self, word: &'a str) -> Result<Json, E> {
        let before = word.as_ptr().addr().checked_sub(self.0.as_ptr().addr()).and_then(|start| self.0.get(..start));
        let is_bare =
            before.is_some_and(|before| !before.ends_with(['"', '\'']) && !before.trim_end().ends_with("!!str"));
        Ok(super::resolve(word).filter(|_| is_bare && !word.is_empty()).unwrap_or_else(|| word.into()))
    }

    fn visit_seq<A: SeqAccess<'a>>(self, mut items: A) -> Result<Json, A::Error> {
        std::iter::from_fn(|| items.next_element_seed(self).transpose()).collect()
    }

    fn visit_map<A: MapAccess<'a>>(self, mut entries: A) -> Result<Json, A::Error> {
        let mut table = Table::new();
        while let Some((key, value)) = entries.next_entry_seed(self, self)? {
            if key.is_object() || key.is_array() || key.is_null() {
                return Err(de::Error::custom("a key must be a string"));
            } else if key != "<<" {
                table.insert(super::scalar_text(&key), value);
                continue;
            }
            let sources = if let Json::Array(several) = value { several } else { vec![value] };
            for source in sources.into_iter().rev() {
                let Json::Object(source) = source else { return Err(de::Error::custom("only maps can be merged")) };
                table.extend(source);
            }
        }
        Ok(table.into())
    }
}
