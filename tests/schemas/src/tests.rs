use serde_json::json;

use super::*;

fn format_of(fields: Value) -> Format {
    let mut format = Format::default();
    format.add_schema(
        "Job",
        &json!({"type": "object", "properties": fields, "required": ["needed"]}),
        None,
    );
    format
}

#[test]
fn only_an_optional_addition_that_names_its_release_passes() {
    let fields = json!({
        "count": {"type": "integer", "format": "uint32", "default": 1},
        "type": {"type": "string", "enum": ["batch", "service"]},
    });
    let released = [(Version::new(0, 1, 0), format_of(fields.clone()).0.into_keys().collect())].into();
    let with_value = |value: Value| json!({"oneOf": [fields["type"], value]});
    let mark = "\"x-since\" = V0_2";
    let put_back = "Put it back";
    for (case, name, schema, advice) in [
        (
            "a new comment",
            "type",
            json!({"type": "string", "enum": ["service", "batch"], "description": "x"}),
            "",
        ),
        (
            "a marked field",
            "colour",
            json!({"type": "string", "x-since": "0.2.0"}),
            "",
        ),
        (
            "a marked value",
            "type",
            with_value(json!({"type": "string", "const": "x", "x-since": "0.2.0"})),
            "",
        ),
        ("an unmarked field", "colour", json!({"type": "string"}), mark),
        ("an unmarked field of any type", "colour", json!(true), mark),
        (
            "an unmarked value",
            "type",
            with_value(json!({"type": "string", "const": "x"})),
            mark,
        ),
        (
            "a backdated field",
            "colour",
            json!({"type": "string", "x-since": "0.1.0"}),
            mark,
        ),
        (
            "a postdated field",
            "colour",
            json!({"type": "string", "x-since": "0.3.0"}),
            "after 0.2.0",
        ),
        (
            "always written",
            "colour",
            json!({"type": "string", "default": "", "x-since": "0.2.0"}),
            "optional",
        ),
        (
            "required",
            "needed",
            json!({"type": "string", "x-since": "0.2.0"}),
            "optional",
        ),
        (
            "another default",
            "count",
            json!({"type": "integer", "format": "uint32", "default": 2}),
            put_back,
        ),
        (
            "another type",
            "count",
            json!({"type": "integer", "format": "uint64", "default": 1}),
            put_back,
        ),
        (
            "a value goes",
            "type",
            json!({"type": "string", "enum": ["batch"]}),
            put_back,
        ),
        ("a field goes", "type", Value::Null, put_back),
        (
            "marked later",
            "type",
            json!({"type": "string", "enum": ["batch", "service"], "x-since": "0.2.0"}),
            put_back,
        ),
    ] {
        let mut changed = fields.clone();
        changed[name] = schema;
        changed.as_object_mut().unwrap().retain(|_, schema| !schema.is_null());
        let complaints = format_of(changed).complaints(&released, &Version::new(0, 2, 0));
        assert_eq!(complaints.is_empty(), advice.is_empty(), "{case}: {complaints}");
        assert!(
            advice.is_empty() || (complaints.contains(advice) && complaints.contains(name)),
            "{case}: {complaints}"
        );
    }
}
