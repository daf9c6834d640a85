use std::cell::Cell;
use std::fmt;

use orch_go_template::Budget;
use serde::de::{self, DeserializeSeed, Deserializer, EnumAccess, MapAccess, SeqAccess, Visitor};

use crate::{Json, Table};

/// What a value costs besides its text.
const NODE: usize = 32;

/// Every document of the text.
pub(crate) fn read(text: &str) -> Result<Vec<Json>, serde_yaml::Error> {
    let source = Source { text, tally: &Tally::within(&Budget::default()) };
    serde_yaml::Deserializer::from_str(text).map(|document| source.deserialize(document)).collect()
}

/// The outer error is for a text that Helm may well read, and the inner one for a text that is at fault.
pub(crate) fn read_first(text: &str, budget: &mut Budget) -> Result<Result<Json, serde_yaml::Error>, String> {
    let tally = &Tally::within(budget);
    let first = serde_yaml::Deserializer::from_str(text).next().map(|first| Source { text, tally }.deserialize(first));
    budget.spend(tally.spent.get())?;
    // serde_yaml drops that tag without a word.
    if tally.has_tag.get() || text.contains("!!binary") {
        Err(TAGS.into())
    } else {
        Ok(first.unwrap_or(Ok(Json::Null)))
    }
}

const TAGS: &str = "tags such as !name and !!binary are not supported";

/// Aliases can make a short text yield a great deal.
struct Tally {
    most: usize,
    spent: Cell<usize>,
    has_tag: Cell<bool>,
}

impl Tally {
    fn within(budget: &Budget) -> Self {
        Self { most: budget.left(), spent: Cell::new(0), has_tag: Cell::new(false) }
    }

    fn spend<E: de::Error>(&self, cost: usize) -> Result<(), E> {
        self.spent.set(self.spent.get() + cost);
        if self.spent.get() > self.most { Err(E::custom("it yields too much")) } else { Ok(()) }
    }

    fn refuse_tag<E: de::Error>(&self) -> E {
        self.has_tag.set(true);
        E::custom(TAGS)
    }
}

#[derive(Clone, Copy)]
struct Source<'a> {
    /// All of it. serde_yaml does not say whether a string had quotes, but it lends simple ones out of this.
    text: &'a str,
    tally: &'a Tally,
}

impl<'a> DeserializeSeed<'a> for Source<'a> {
    type Value = Json;

    fn deserialize<D: Deserializer<'a>>(self, deserializer: D) -> Result<Json, D::Error> {
        self.tally.spend(NODE)?;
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

    unchanged!(visit_bool: bool, visit_i64: i64, visit_u64: u64);

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a value that JSON can hold")
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<Json, E> {
        if number.is_finite() { Ok(number.into()) } else { Err(E::custom("a number is not finite")) }
    }

    fn visit_i128<E: de::Error>(self, number: i128) -> Result<Json, E> {
        self.visit_f64(number as f64)
    }

    fn visit_u128<E: de::Error>(self, number: u128) -> Result<Json, E> {
        self.visit_f64(number as f64)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Json, E> {
        self.tally.spend(text.len()).map(|()| text.into())
    }

    fn visit_enum<A: EnumAccess<'a>>(self, _: A) -> Result<Json, A::Error> {
        Err(self.tally.refuse_tag())
    }

    fn visit_unit<E>(self) -> Result<Json, E> {
        Ok(Json::Null)
    }

    fn visit_none<E>(self) -> Result<Json, E> {
        Ok(Json::Null)
    }

    fn visit_borrowed_str<E: de::Error>(self, word: &'a str) -> Result<Json, E> {
        self.tally.spend(word.len())?;
        let before =
            word.as_ptr().addr().checked_sub(self.text.as_ptr().addr()).and_then(|start| self.text.get(..start));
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
