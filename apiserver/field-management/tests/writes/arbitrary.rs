//! Seeded arbitrary input: nothing panics, and doing the same twice changes nothing.

use fastrand::Rng;
use orch_api::{FieldSelector, LabelSelector, Labels};

use super::*;

const WORDS: &[&str] = &[
    "spec",
    "groups",
    "tasks",
    "name",
    "count",
    "env",
    "command",
    "metadata",
    "labels",
    "finalizers",
    "managedFields",
    "fieldsV1",
    "data",
    "stringData",
    "status",
    "g",
    "t",
    "x",
    "",
    "é",
    "$patch",
    "delete",
    "replace",
    "$retainKeys",
    "$setElementOrder/groups",
    "$deleteFromPrimitiveList/finalizers",
    "f:spec",
    "k:",
    ".",
    "0",
    "-",
];

fn pick<T: Clone>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())].clone()
}

fn junk(random: &mut Rng, depth: u32) -> Value {
    let length = random.usize(..3);
    match random.u32(..if depth == 0 { 4 } else { 7 }) {
        0 => Value::Null,
        1 => random.bool().into(),
        2 => random.i32(-1..4).into(),
        3 => pick(random, WORDS).into(),
        4 => (0..length).map(|_| junk(random, depth - 1)).collect(),
        _ => (0..length)
            .map(|_| (pick(random, WORDS), junk(random, depth - 1)))
            .collect(),
    }
}

/// Keeps each of the fields or not, and gives it one of its values.
fn some_of(random: &mut Rng, choices: Value) -> Value {
    let mut fields = choices.as_object().unwrap().clone();
    fields.retain(|_, _| random.bool());
    fields
        .into_iter()
        .map(|(name, values)| (name, pick(random, values.as_array().unwrap())))
        .collect()
}

fn entries(random: &mut Rng, mut entry: impl FnMut(&mut Rng) -> Value) -> Value {
    let mut names = ["g", "t", "u"];
    random.shuffle(&mut names);
    let named = |name: &&str, mut entry: Value| {
        entry["name"] = (*name).into();
        entry
    };
    names[..random.usize(1..=3)]
        .iter()
        .map(|name| named(name, entry(random)))
        .collect()
}

fn manifest(random: &mut Rng) -> Value {
    let task = |random: &mut Rng| {
        let choices = json!({
            "args": [[], ["a"], ["a", "a"]], "env": [{}, {"A": 1}, {"A": "1", "B": true}],
            "resources": [{"cpu": 0.5}, {"cpu": "500m", "memory": "128Mi"}, {"cpu": 1}],
            "stop": [{}, {"timeout": "10s"}, {"timeout": "60s"}, {"timeout": "1m", "signal": "SIGINT"}],
        });
        let mut task = some_of(random, choices);
        task["command"] = json!(["run"]);
        task
    };
    let groups = entries(random, |random| {
        let mut group = some_of(
            random,
            json!({"count": [0, 1, 2], "restart": [{"attempts": 2}, {"attempts": 5}]}),
        );
        group["tasks"] = entries(random, task);
        group
    });
    let mut spec = some_of(random, json!({"priority": [50, 60], "stopped": [true, false]}));
    spec["groups"] = groups;
    let metadata = some_of(
        random,
        json!({"labels": [{}, {"a": "1"}, {"a": "2", "b": "2"}], "finalizers": [["a"], ["b", "a"]]}),
    );
    named(json!({"metadata": metadata, "spec": spec}))
}

/// Puts junk at one place, of any depth.
fn spoil(random: &mut Rng, value: &mut Value) {
    match value {
        Value::Object(fields) if !fields.is_empty() && random.u32(..8) > 0 => {
            let index = random.usize(..fields.len());
            spoil(random, fields.values_mut().nth(index).unwrap());
        }
        Value::Array(entries) if !entries.is_empty() && random.u32(..8) > 0 => {
            let index = random.usize(..entries.len());
            spoil(random, &mut entries[index]);
        }
        Value::Object(fields) => drop(fields.insert(pick(random, WORDS).into(), junk(random, 3))),
        _ => *value = junk(random, 3),
    }
}

#[test]
fn applying_or_merging_twice_changes_nothing() {
    let empty = Server::new();
    let mut accepted = 0;
    let formats = [true, false].map(|force| PatchFormat::Apply { force });
    let formats = [formats[0], formats[1], PatchFormat::Merge, PatchFormat::Strategic];
    for seed in 0..60 {
        let random = &mut Rng::with_seed(seed);
        let mut server = empty.clone();
        for step in 0..12 {
            let manager = pick(random, &["one", "two", "kubectl"]);
            let format = pick(random, &formats);
            let mut body = manifest(random);
            if random.u32(..3) == 0 {
                spoil(random, &mut body);
            }
            if server.patch_as(manager, format, Kind::Job, &body).is_ok() {
                accepted += 1;
                let again = server.patch_as(manager, format, Kind::Job, &body);
                assert_eq!(
                    again,
                    Ok(false),
                    "seed {seed}, step {step}: {format:?} by {manager} of {body}"
                );
            }
        }
    }
    assert!(accepted > 200, "only {accepted} were accepted, which shows little");
}

#[test]
fn a_lone_manager_gets_exactly_its_last_manifest_and_the_counts_that_it_left_out() {
    let random = &mut Rng::with_seed(1);
    let mut server = Server::new();
    for step in 0..100 {
        let mut body = manifest(random);
        let before = server.get(Kind::Job);
        server.apply("one", Kind::Job, body.clone()).unwrap();
        orch_api::Job::keep_counts(&mut body, &before);
        let stored = server.get(Kind::Job);
        let fresh = json!(Kind::Job.decode(body.to_string().as_bytes()).unwrap());
        for pointer in ["/spec", "/metadata/labels", "/metadata/finalizers"] {
            assert_eq!(stored.pointer(pointer), fresh.pointer(pointer), "step {step}");
        }
    }
}

#[test]
fn junk_is_refused_or_leaves_a_valid_object() {
    let mut base = Server::new();
    base.apply("one", Kind::Job, plain_job()).unwrap();
    base.apply("one", Kind::Secret, json!({"stringData": {"x": "1"}}))
        .unwrap();
    for seed in 0..1500 {
        let random = &mut Rng::with_seed(seed);
        let mut server = base.clone();
        let kind = pick(random, &[Kind::Job, Kind::Secret]);
        let format = pick(
            random,
            &[
                PatchFormat::Json,
                PatchFormat::Strategic,
                PatchFormat::Merge,
                PatchFormat::Apply { force: true },
            ],
        );
        let path = |random: &mut Rng| {
            (0..random.usize(..3))
                .map(|_| format!("/{}", pick(random, WORDS)))
                .collect::<String>()
        };
        let mut body = server.get(kind);
        spoil(random, &mut body);
        if format == PatchFormat::Json {
            let op = pick(random, &["add", "remove", "replace", "move", "copy", "test", "x"]);
            body = json!([{"op": op, "path": path(random), "from": path(random), "value": junk(random, 3)}]);
        }
        drop(server.patch_as("two", format, kind, &body));
        let stored = kind.decode(server.get(kind).to_string().as_bytes()).unwrap();
        assert_eq!(stored.validate(None), Ok(()), "seed {seed}");
    }
}

#[test]
fn a_selector_is_refused_or_means_the_same_when_given_twice() {
    let pieces = [
        "a",
        "b",
        "=",
        "==",
        "!=",
        "!",
        ",",
        " ",
        "(",
        ")",
        " in ",
        " notin ",
        "é",
        "/",
        "metadata.name",
    ];
    let labels = Labels::from_iter([("a", "b")]);
    let mut parsed = 0;
    for seed in 0..20_000 {
        let random = &mut Rng::with_seed(seed);
        let text: String = (0..random.usize(1..7)).map(|_| pick(random, &pieces)).collect();
        let twice = format!("{text},{text}");
        if let Ok(selector) = FieldSelector::parse(&text, Kind::Job) {
            assert_eq!(
                FieldSelector::parse(&twice, Kind::Job).unwrap().matches(|_| "a"),
                selector.matches(|_| "a")
            );
        }
        if let (Ok(selector), false) = (text.parse::<LabelSelector>(), text.trim().is_empty()) {
            parsed += 1;
            assert_eq!(
                twice.parse::<LabelSelector>().unwrap().matches(&labels),
                selector.matches(&labels),
                "{text}"
            );
        }
    }
    assert!(parsed > 500, "only {parsed} were selectors");
}
