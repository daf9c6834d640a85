//! `values.schema.json`.

use serde_json::json;

use crate::{ChartError, Table, schema};

#[test]
fn each_keyword_of_a_schema_tells_good_from_bad() {
    for (schema, good, bad) in [
        (json!({"type": ["integer", "null"]}), json!(1.0), json!(1.5)),
        (json!({"enum": [1, "a"]}), json!(1.0), json!("b")),
        (json!({"const": [1]}), json!([1.0]), json!([2])),
        (json!({"minimum": 1}), json!(1), json!(0)),
        (json!({"exclusiveMaximum": 1}), json!(0), json!(1)),
        (json!({"multipleOf": 0.1}), json!(0.3), json!(0.35)),
        (json!({"maxLength": 1}), json!("é"), json!("ab")),
        (json!({"pattern": "^a"}), json!("ab"), json!("ba")),
        (json!({"pattern": r"^[\w-.]+{a}\b"}), json!("a-b.c{a}d"), json!("é{a}d")),
        (
            json!({"properties": {"default": {"pattern": r"(?i)^\pL{2,}$"}}}),
            json!({"default": "éA"}),
            json!({"default": "a"}),
        ),
        (json!({"const": {"pattern": "a"}}), json!({"pattern": "a"}), json!({})),
        (
            json!({"$schema": "http://json-schema.org/draft-07/schema#", "format": "email", "minLength": 1}),
            json!("a"),
            json!(""),
        ),
        (
            json!({"properties": {"a": true}, "unevaluatedProperties": false}),
            json!({"a": 1}),
            json!({"b": 1}),
        ),
        (
            json!({"properties": {"a": {"$ref": "#"}}, "type": "object"}),
            json!({"a": {"a": {}}}),
            json!({"a": {"a": 1}}),
        ),
        (json!({"required": ["a"]}), json!({"a": 1}), json!({})),
        (
            json!({"properties": {"a": true}, "additionalProperties": false}),
            json!({"a": 1}),
            json!({"b": 1}),
        ),
        (
            json!({"patternProperties": {"^a": {"const": 1}}}),
            json!({"b": 2}),
            json!({"ab": 2}),
        ),
        (
            json!({"propertyNames": {"maxLength": 1}}),
            json!({"a": 1}),
            json!({"ab": 1}),
        ),
        (json!({"dependencies": {"a": ["b"]}}), json!({"b": 1}), json!({"a": 1})),
        (
            json!({"prefixItems": [true], "items": {"const": 1}}),
            json!([2, 1]),
            json!([1, 2]),
        ),
        (json!({"uniqueItems": true}), json!([1, 2]), json!([1, 1.0])),
        (json!({"contains": {"const": 1}}), json!([2, 1]), json!([2])),
        (json!({"anyOf": [{"const": 1}, {"const": 2}]}), json!(2), json!(3)),
        (json!({"oneOf": [{"minimum": 1}, {"minimum": 2}]}), json!(1), json!(2)),
        (json!({"allOf": [{"not": {"const": 1}}]}), json!(2), json!(1)),
        (json!({"if": {"minimum": 1}, "then": {"const": 5}}), json!(0), json!(1)),
        (
            json!({"$ref": "#/$defs/a", "$defs": {"a": {"const": 1}}}),
            json!(1),
            json!(2),
        ),
    ] {
        let text = schema.to_string();
        assert!(schema::check(&text, &good).is_ok(), "{text}");
        assert!(
            matches!(schema::check(&text, &bad), Err(ChartError::Schema(_))),
            "{text}"
        );
    }
}

#[test]
fn a_violation_has_its_path_and_not_its_value() {
    let schema = json!({
        "additionalProperties": false,
        "properties": {
            "names": {"propertyNames": {"maxLength": 1}},
            "users": {"items": {"properties": {"password": {"pattern": r"^\d+$"}, "pin": {"maximum": 9}}}},
        },
    });
    let values = json!({"names": {"ab": 1}, "typo": "hidden", "users": [{"password": "hidden", "pin": 1234}]});
    let Err(ChartError::Schema(violations)) = schema::check(&schema.to_string(), &values) else {
        panic!()
    };
    let expected = [
        "#/properties/names: the key \"ab\" must be at most 1 characters long",
        r#".users[0].password: must match "^\\d+$""#,
        ".users[0].pin: must be at most 9",
        ".typo: is not allowed",
    ];
    assert_eq!(violations, expected);
}

#[test]
fn a_schema_cannot_reach_a_file_or_a_server() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("other.json");
    std::fs::write(&file, "{}").unwrap();
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    server.set_nonblocking(true).unwrap();
    let file_url = format!("file://{}", file.display());
    let server_url = format!("http://{}/other.json", server.local_addr().unwrap());
    for schema in [
        json!({"$ref": file}),
        json!({"$ref": file_url}),
        json!({"$schema": file_url}),
        json!({"$id": format!("file://{}/own.json", folder.path().display()), "$ref": "other.json"}),
        json!({"$ref": server_url}),
        json!({"$schema": server_url}),
    ] {
        let complaint = schema::check(&schema.to_string(), &json!({})).unwrap_err().to_string();
        assert!(
            complaint.contains("must be a place in this file"),
            "{schema}: {complaint}"
        );
    }
    assert!(server.accept().is_err());
}

#[test]
fn references_that_chain_or_multiply_are_refused() {
    for (length, branches) in [(10_000, 1), (25, 2)] {
        let link = |index: usize| json!({"allOf": vec![json!({"$ref": format!("#/$defs/{}", index + 1)}); branches]});
        let mut links: Table = (0..length).map(|index| (index.to_string(), link(index))).collect();
        links.insert(length.to_string(), true.into());
        let schema = json!({"$ref": "#/$defs/0", "$defs": links});
        assert!(
            schema::check(&schema.to_string(), &json!({}))
                .unwrap_err()
                .to_string()
                .contains("leads too deep")
        );
    }
}
