//! From a tree to any type. The type decides what a scalar is, so `1.10` stays text where text is wanted.

use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{DeserializeOwned, Deserializer, IntoDeserializer, Visitor};

use super::dialect::Dialect;
use super::error::Error;
use super::parse;
use super::tree::{Content, Node};

/// Reads one document of [`Dialect::Config`].
pub fn from_str<T: DeserializeOwned>(text: &str) -> Result<T, Error> {
    T::deserialize(Source(&parse::document(text, Dialect::Config)?))
}

#[derive(Clone, Copy)]
struct Source<'a>(&'a Node);

impl Source<'_> {
    /// The innermost node that sees an error gives it its line.
    fn locate(self, error: Error) -> Error {
        if error.line == 0 {
            Error {
                line: self.0.line,
                ..error
            }
        } else {
            error
        }
    }

    /// `name:` with nothing after it is as good as an empty list or map.
    fn visit_list<'de, V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        SeqDeserializer::new(self.0.items().iter().map(Source))
            .deserialize_any(visitor)
            .map_err(|it| self.locate(it))
    }

    fn visit_map<'de, V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let entries = self.0.entries().iter().map(|entry| (&*entry.key, Source(&entry.value)));
        MapDeserializer::new(entries)
            .deserialize_any(visitor)
            .map_err(|error| self.locate(error))
    }
}

impl IntoDeserializer<'_, Error> for Source<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

impl<'de> Deserializer<'de> for Source<'_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match &self.0.content {
            Content::List(_) => self.visit_list(visitor),
            Content::Map(_) => self.visit_map(visitor),
            Content::Scalar { .. } => {
                let scalar = self.0.scalar().unwrap_or_default();
                scalar
                    .deserialize_any(visitor)
                    .map_err(|error| Error::at(self.0.line, error.to_string()))
            }
        }
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.0.text() {
            Some(text) => visitor.visit_str(text).map_err(|error| self.locate(error)),
            None => self.deserialize_any(visitor),
        }
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_str(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.0.is_null() {
            visitor.visit_none()
        } else {
            visitor.visit_some(self)
        }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.0.is_null() {
            self.visit_list(visitor)
        } else {
            self.deserialize_any(visitor)
        }
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _name: &'static str,
        _fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        if self.0.is_null() {
            self.visit_map(visitor)
        } else {
            self.deserialize_any(visitor)
        }
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char bytes byte_buf unit unit_struct newtype_struct tuple
        tuple_struct map enum identifier ignored_any
    }
}
