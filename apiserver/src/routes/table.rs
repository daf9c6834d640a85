//! Objects as the rows that `get` prints.

use orch_api::{Kind, ResourceVersion, Status, Time, age};
use orch_rules::Entry;
use serde_json::{Value, json};

use super::exchange::{Exchange, to_json};
use super::query::Query;

enum Included {
    Nothing,
    Metadata,
    Object,
}

pub(super) struct Table {
    kind: Kind,
    included: Included,
}

impl Table {
    /// None if the caller wants plain objects.
    pub(super) fn wanted(exchange: &Exchange, kind: Kind) -> Result<Option<Self>, Status> {
        let included = match exchange.query.text("includeObject") {
            "None" => Included::Nothing,
            "" | "Metadata" => Included::Metadata,
            "Object" => Included::Object,
            other => return Err(Query::bad("includeObject", other)),
        };
        Ok(exchange.header("accept").contains("as=Table").then_some(Self { kind, included }))
    }

    /// Everything before the first row; `]}` closes it.
    pub(super) fn opening(&self, version: ResourceVersion) -> Vec<u8> {
        let define = |name: &str, format: &str, wide: bool| json!({"name": name, "type": "string", "format": format, "description": "", "priority": u8::from(wide)});
        let own = |wide| self.kind.info().columns.iter().filter(move |column| column.wide == wide);
        let mut columns = vec![define("Name", "name", false)];
        columns.extend(own(false).map(|column| define(column.name, "", false)));
        columns.push(define("Age", "", false));
        columns.extend(own(true).map(|column| define(column.name, "", true)));
        let (metadata, columns) = (json!({"resourceVersion": version}), Value::from(columns));
        format!(r#"{{"apiVersion":"meta.k8s.io/v1","kind":"Table","metadata":{metadata},"columnDefinitions":{columns},"rows":["#).into()
    }

    pub(super) fn row(&self, entry: &Entry) -> Vec<u8> {
        let Ok(object) = entry.object() else { return to_json(&json!({"cells": [entry.key.name]})) };
        let now = Time::now();
        let mut cells = object.cells(now);
        let wide = cells.split_off(self.kind.info().columns.iter().filter(|column| !column.wide).count());
        let cells =
            [vec![entry.key.name.to_string()], cells, vec![age(object.metadata().creation_timestamp, now)], wide]
                .concat();
        let included = match self.included {
            Included::Nothing => Value::Null,
            Included::Metadata => {
                json!({"apiVersion": "meta.k8s.io/v1", "kind": "PartialObjectMetadata", "metadata": object.metadata()})
            }
            Included::Object => json!(object),
        };
        to_json(&json!({"cells": cells, "object": included}))
    }

    pub(super) fn of_one(&self, entry: &Entry) -> Vec<u8> {
        [self.opening(entry.version), self.row(entry), b"]}".into()].concat()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wide_columns_come_last_as_rows_assume() {
        for kind in Kind::ALL {
            assert!(kind.info().columns.is_sorted_by_key(|column| column.wide), "{kind:?}");
        }
    }
}
