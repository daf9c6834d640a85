//! What YAML means to Helm, which has version 1.1 and passes everything through JSON.

use orch_go_template::{Budget, Convert, Value};
use orch_yaml::{Cause, Content, Dialect, Entry, Error, Node, Style, Tag, scalar};
use serde_json::Number;

use crate::{Json, Table};

/// What a value costs besides its text.
const NODE: usize = 32;
const TAGS: &str = "tags such as !name and !!binary are not supported";

/// The documents of the text that are not empty.
pub(crate) fn read(text: &str) -> Result<Vec<Json>, Error> {
    let mut converter = Converter {
        spent: 0,
        most: Budget::default().left(),
    };
    orch_yaml::documents(text, Dialect::Helm)?
        .iter()
        .map(|document| converter.value(document))
        .collect()
}

/// The outer error is for a text that Helm may well read, and the inner one for a text that is at fault.
pub(crate) fn read_first(text: &str, budget: &mut Budget) -> Result<Result<Json, Error>, String> {
    let mut converter = Converter {
        spent: 0,
        most: budget.left(),
    };
    let first = orch_yaml::first_document(text).and_then(|first| converter.value(&first));
    budget.spend(converter.spent)?;
    // Helm decodes what has that tag, which the reader ignores.
    if text.contains("!!binary") || first.as_ref().is_err_and(|error| error.cause == Cause::UnsupportedTag) {
        return Err(TAGS.into());
    }
    Ok(first)
}

/// None if a number is not finite. As in Helm, the value goes through JSON, where a whole float loses its point.
pub(crate) fn write(value: &Value) -> Result<Option<String>, String> {
    let Some(json) = value.to_json()? else { return Ok(None) };
    // Helm reads that JSON as YAML, and so drops the whole text for some of these, and breaks lines at the others.
    let is_odd = |character| matches!(character, '\x7f'..='\u{9f}' | '\u{fffe}' | '\u{ffff}');
    if json.contains(is_odd)
        || json
            .replace("\\\\", "")
            .split("\\u202")
            .skip(1)
            .any(|rest| rest.starts_with(['8', '9']))
    {
        return Err("U+007F to U+009F, U+2028, U+2029, U+FFFE and U+FFFF are not supported in YAML".into());
    }
    let json = serde_json::from_str(&json).map_err(|error| error.to_string())?;
    // Zero has no sign there.
    let spell = |number: &Number| {
        if number.as_f64() == Some(0.0) {
            "0".into()
        } else {
            number_text(number)
        }
    };
    let mut text = orch_yaml::write(&orch_yaml::Value::from_json(&json, spell), Style::Helm);
    text.pop();
    Ok(Some(text))
}

pub(crate) fn number_text(number: &Number) -> String {
    match number.as_f64() {
        Some(float) if number.is_f64() => orch_go_template::float_text(float),
        _ => number.to_string(),
    }
}

/// Counts what it makes, as aliases can make a short text yield a great deal.
struct Converter {
    spent: usize,
    most: usize,
}

impl Converter {
    fn spend(&mut self, text: &str, line: usize) -> Result<(), Error> {
        self.spent += NODE + text.len();
        if self.spent > self.most {
            Err(Error::at(line, "it yields too much"))
        } else {
            Ok(())
        }
    }

    fn value(&mut self, node: &Node) -> Result<Json, Error> {
        self.spend(node.text().unwrap_or_default(), node.line)?;
        match &node.content {
            Content::Scalar { text, plain, tag } => resolve(text, *plain, *tag).map_err(|it| Error::at(node.line, it)),
            Content::List(items) => items.iter().map(|item| self.value(item)).collect(),
            Content::Map(entries) => self.table(entries).map(Json::Object),
        }
    }

    /// A later entry wins, even a merged one over the map's own.
    fn table(&mut self, entries: &[Entry]) -> Result<Table, Error> {
        let mut table = Table::new();
        for entry in entries {
            let refusal = |message| Error::at(entry.line, message);
            self.spend(&entry.key, entry.line)?;
            let key = match resolve(&entry.key, entry.is_key_plain, None).map_err(refusal)? {
                Json::Null => return Err(refusal("a key must be a string")),
                Json::String(text) => text,
                Json::Number(number) => number_text(&number),
                other => other.to_string(),
            };
            let value = self.value(&entry.value)?;
            if key != "<<" {
                table.insert(key, value);
                continue;
            }
            let sources = if let Json::Array(several) = value {
                several
            } else {
                vec![value]
            };
            for source in sources.into_iter().rev() {
                let Json::Object(source) = source else {
                    return Err(refusal("only maps can be merged"));
                };
                table.extend(source);
            }
        }
        Ok(table)
    }
}

fn resolve(text: &str, is_plain: bool, tag: Option<Tag>) -> Result<Json, &'static str> {
    if !is_plain && matches!(tag, None | Some(Tag::Text | Tag::Other)) {
        return Ok(text.into());
    }
    if scalar::is_not_finite(text) {
        return Err("a number is not finite");
    }
    let value = scalar::in_yaml_1_1(text).unwrap_or_else(|| text.into());
    match tag {
        None | Some(Tag::Text | Tag::Other) => Ok(value),
        Some(Tag::Float) if value.is_number() => Ok(value.as_f64().into()),
        Some(Tag::Integer) if value.is_i64() || value.is_u64() => Ok(value),
        Some(Tag::Boolean) if value.is_boolean() => Ok(value),
        Some(Tag::Null) if value.is_null() => Ok(value),
        Some(_) => Err("the value is not of the type that its tag names"),
    }
}
