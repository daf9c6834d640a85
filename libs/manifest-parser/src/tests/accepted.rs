use orch_api::{Job, Kind, Task};
use serde_json::json;

use super::*;

fn tasks(text: &str) -> Vec<Task> {
    Job::try_from(objects(text).remove(0))
        .unwrap()
        .spec
        .groups
        .remove(0)
        .tasks
}

#[test]
fn every_form_of_a_file_means_the_same() {
    let object = json!(objects(JOB)[0]);
    let utf16 = |text: &str, unit: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(unit).collect::<Vec<_>>();
    let marked = format!("\u{feff}{}", JOB.replace('\n', "\r\n"));
    for (case, bytes) in [
        ("byte-order mark and CRLF", marked.clone().into_bytes()),
        ("CR alone", JOB.replace('\n', "\r").into()),
        ("UTF-16LE", utf16(&marked, u16::to_le_bytes)),
        ("UTF-16BE", utf16(&marked, u16::to_be_bytes)),
        (
            "empty documents",
            format!("---\n# “nothing”\n---\n\u{feff}{JOB}...\n---\n---\nnull").into(),
        ),
        ("directive", format!("%YAML 1.1\n---\n{JOB}").into()),
        ("JSON", object.to_string().into()),
        ("JSON with tabs", format!("{object:#}").replace("  ", "\t").into()),
        (
            "JSON with surrogates",
            object.to_string().replace('𝄞', "\\ud834\\udd1e").into(),
        ),
        ("JSON array", json!([object]).to_string().into()),
        (
            "List",
            json!({"apiVersion": "v1", "kind": "List", "items": [object]})
                .to_string()
                .into(),
        ),
        ("our own YAML", orch_yaml::to_yaml(&object).into()),
        (
            "nulls",
            edited(
                "  name: web",
                "  name: web\n  labels:\n  annotations: ~\n  creationTimestamp: null",
            )
            .into(),
        ),
        ("empty list", edited("env:", "args: []\n          env:").into()),
        (
            "saved from get",
            edited("  name: web", "  name: web\n  resourceVersion: '7'\nstatus: {new: 1}").into(),
        ),
        ("quoted number", edited("count: 2", "count: '2'").into()),
        ("bracket on its own line", edited("𝄞']", "𝄞',\n          ]").into()),
    ] {
        assert_eq!(objects(bytes), objects(JOB), "{case}");
    }
    assert_eq!(objects(format!("{object:#}\n{object}\n")).len(), 2);
    assert_eq!(objects(format!("{marked}---\r\n{marked}")).len(), 2);
    assert_eq!(objects("apiVersion: v1\nkind: List\nitems: null"), []);
}

#[test]
fn text_stays_as_typed() {
    for typed in [
        "1.10",
        "010",
        "no",
        "On",
        "0x1F",
        "1e3",
        "1_000",
        "12:30",
        "2030-01-01",
        ".inf",
        "",
        "l’eau",
    ] {
        assert_eq!(tasks(&edited("A: b", &format!("A: {typed}")))[0].env["A"].0, typed);
    }
    assert_eq!(tasks(&edited("A: b", "no: !!str null"))[0].env["no"].0, "null");
    assert_eq!(tasks(&edited("A: b", "A: \"“b”\u{a0}\""))[0].env["A"].0, "“b”\u{a0}");
    assert_eq!(
        tasks(&edited("/bin/sh, -c", "true, 1.50"))[0].command[..2],
        ["true", "1.50"]
    );
}

#[test]
fn own_keys_win_over_merged_ones_and_earlier_maps_over_later() {
    let more = "
        - {name: b, command: [x], env: &one {A: 1.10, B: one}}
        - {name: c, command: [x], env: &two {B: two, C: two}}
        - {name: d, command: [x], env: {C: own, <<: [*one, *two]}}";
    let tasks = tasks(&format!("{JOB}{more}"));
    assert_eq!(json!(tasks[3].env), json!({"A": "1.10", "B": "one", "C": "own"}));
}

#[test]
fn the_schema_of_every_kind_is_understood() {
    for kind in Kind::ALL {
        let object = json!(kind.decode(br#"{"metadata": {"name": "x"}}"#).unwrap());
        let tree = orch_yaml::documents(&orch_yaml::to_yaml(&object), orch_yaml::Dialect::Manifest)
            .unwrap()
            .remove(0);
        let converted = crate::convert::to_json(*kind, &tree).unwrap();
        assert_eq!(json!(kind.decode(converted.to_string().as_bytes()).unwrap()), object);
    }
}
