//! A field that joins a job must join the generator too.

use std::collections::BTreeSet;

use orch_api::{JobSpec, ObjectKey};
use serde_json::Value;

use super::{JobPlan, csi_plugin};
use crate::feature::{Feature, Features};

/// The path of each field that `schema` allows, and of each value of an enum, as in `groups.network.mode=host`.
fn allowed(schema: &Value, path: &str, found: &mut BTreeSet<String>) {
    let values = schema["enum"]
        .as_array()
        .into_iter()
        .flatten()
        .chain(schema.get("const"));
    found.extend(values.filter_map(Value::as_str).map(|value| format!("{path}={value}")));
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        let path = format!("{path}.{name}");
        allowed(field, &path, found);
        found.insert(path);
    }
    let alternatives = ["oneOf", "anyOf", "allOf"]
        .into_iter()
        .filter_map(|word| schema[word].as_array())
        .flatten();
    for inner in alternatives.chain(schema.get("items")) {
        allowed(inner, path, found);
    }
}

fn written(value: &Value, path: &str, found: &mut BTreeSet<String>) {
    match value {
        Value::Object(fields) => {
            for (name, field) in fields {
                let path = format!("{path}.{name}");
                written(field, &path, found);
                found.insert(path);
            }
        }
        Value::Array(items) => {
            for item in items {
                written(item, path, found);
            }
        }
        Value::String(text) => _ = found.insert(format!("{path}={text}")),
        _ => {}
    }
}

#[test]
fn the_generator_writes_every_field_and_value_that_a_job_can_have() {
    let settings = schemars::generate::SchemaSettings::default().with(|settings| settings.inline_subschemas = true);
    let schema = settings.into_generator().into_root_schema_for::<JobSpec>();
    let mut unknown = BTreeSet::new();
    allowed(schema.as_value(), "spec", &mut unknown);
    assert!(unknown.contains("spec.groups.tasks.templates.onChange.action=signal"));

    let mut generated = BTreeSet::new();
    for seed in 0..4000 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut features = Features::from_iter(Feature::ALL.iter().copied());
        features.retain(|_| random.bool());
        let plan = JobPlan {
            key: ObjectKey::new("default", "web"),
            seed,
            other: Some("db"),
        };
        written(&plan.manifest(&features), "spec", &mut generated);
        for (_, manifest) in csi_plugin(&mut random) {
            written(&manifest, "spec", &mut generated);
        }
    }
    // The operator tries the specimens, in histories with an upgrade.
    unknown.retain(|path| !generated.contains(path) && !path.contains("specimen"));
    assert!(
        unknown.is_empty(),
        "teach tests/simulator/src/workload/ these: {unknown:#?}"
    );
}
