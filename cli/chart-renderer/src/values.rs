//! Values, and how those of several sources combine.

use orch_go_template::Value;

use crate::{ChartError, Json, Table, Typing, files, set, yaml};

/// As in Helm, a number from a file is a float, and only `--set` makes integers.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Values(pub(crate) Table);

impl Values {
    pub fn parse(file: &str, bytes: &[u8]) -> Result<Self, ChartError> {
        read_table(file, &files::text(file, bytes)?).map(Self::from_table)
    }

    pub(crate) fn from_table(mut table: Table) -> Self {
        for value in table.values_mut() {
            make_floats(value);
        }
        Self(table)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Maps are merged, and all else in `later` replaces what was there.
    pub fn merge(&mut self, later: Self) {
        merge(&mut self.0, later.0);
    }

    /// Takes the likes of `a.b=1,list[0].c=x,d={e,f}`.
    pub fn set(&mut self, assignments: &str, typing: Typing) -> Result<(), ChartError> {
        set::assign(&mut self.0, assignments, typing)
    }

    /// These, with a chart's defaults beneath them. A null removes a default.
    pub(crate) fn over(&self, defaults: &Self) -> Self {
        Self(fill(self.0.clone(), &defaults.0))
    }
}

/// The documents of a file, merged.
pub(crate) fn read_table(file: &str, text: &str) -> Result<Table, ChartError> {
    let mut table = Table::new();
    for document in yaml::read(text).map_err(|error| ChartError::file(file, error))? {
        match document {
            Json::Null => {}
            Json::Object(more) => merge(&mut table, more),
            _ => return Err(ChartError::file(file, "must be a map")),
        }
    }
    Ok(table)
}

fn merge(table: &mut Table, later: Table) {
    for (key, value) in later {
        match (table.entry(key).or_insert(Json::Null), value) {
            (Json::Object(inner), Json::Object(later)) => merge(inner, later),
            (place, value) => *place = value,
        }
    }
}

fn fill(mut given: Table, defaults: &Table) -> Table {
    for (key, default) in defaults {
        let value = match (given.remove(key), default) {
            (Some(Json::Null), _) | (None, Json::Null) => continue,
            (Some(Json::Object(inner)), Json::Object(defaults)) => fill(inner, defaults).into(),
            (None, Json::Object(defaults)) => fill(Table::new(), defaults).into(),
            (Some(value), _) => value,
            (None, _) => default.clone(),
        };
        given.insert(key.clone(), value);
    }
    given
}

fn make_floats(value: &mut Json) {
    match value {
        Json::Number(number) => *value = number.as_f64().into(),
        Json::Array(items) => {
            for item in items {
                make_floats(item);
            }
        }
        Json::Object(entries) => {
            for value in entries.values_mut() {
                make_floats(value);
            }
        }
        _ => {}
    }
}

/// Keeps integers, which `--set` makes as `int64`, apart from floats.
pub(crate) fn to_template(json: &Json) -> Value {
    match json {
        Json::Array(items) => Value::list(items.iter().map(to_template)),
        Json::Object(entries) => Value::map(entries.iter().map(|(key, value)| (key, to_template(value)))),
        other => other.as_i64().map_or_else(|| other.into(), Value::Int64),
    }
}
