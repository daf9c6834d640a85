//! The columns and cells that `get` prints. Name and age stand around a kind's own.

use orch_api::{Column, ObjectMeta, Time, age};
use serde_json::{Value, json};

pub(super) fn definitions(columns: &[Column]) -> Value {
    let define = |name: &str, format: &str, wide: bool| json!({"name": name, "type": "string", "format": format, "description": "", "priority": u8::from(wide)});
    let own = |wide| {
        columns
            .iter()
            .filter(move |column| column.wide == wide)
            .map(move |column| define(column.name, "", wide))
    };
    [define("Name", "name", false)]
        .into_iter()
        .chain(own(false))
        .chain([define("Age", "", false)])
        .chain(own(true))
        .collect()
}

pub(super) fn cells(columns: &[Column], metadata: &ObjectMeta, mut own: Vec<String>, now: Time) -> Vec<String> {
    own.insert(
        columns.iter().filter(|column| !column.wide).count(),
        age(metadata.creation_timestamp, now),
    );
    own.insert(0, metadata.name.to_string());
    own
}

#[cfg(test)]
mod tests {
    use orch_api::Kind;

    #[test]
    fn wide_columns_come_last_as_rows_assume() {
        for kind in Kind::ALL {
            assert!(kind.info().columns.is_sorted_by_key(|column| column.wide), "{kind:?}");
        }
    }
}
