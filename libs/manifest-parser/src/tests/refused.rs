use super::*;
use crate::limits;

#[test]
fn a_mistake_is_named_with_its_line_and_field() {
    let task = |line: &str| edited("env:", &format!("{line}\n          env:"));
    for (text, place, cause) in [
        (
            edited("count", "cuont"),
            "8: spec.groups[0].cuont",
            "did you mean \"count\"?",
        ),
        (
            edited("count", "replicas"),
            "8: spec.groups[0].replicas",
            "did you mean \"count\"?",
        ),
        (
            task("working_dir: /"),
            "12: spec.groups[0].tasks[0].working_dir",
            "\"workingDir\"?",
        ),
        (
            task("count: 1"),
            "12: spec.groups[0].tasks[0].count",
            "belongs in spec.groups[]",
        ),
        (task("imgae: a"), "12:", "\"image\""),
        (
            task("resources: {memoryMax: 1Mi}"),
            "12: spec.groups[0].tasks[0].resources.memoryMax",
            "between",
        ),
        (
            task("resources: {memory: 256}"),
            "12: spec.groups[0].tasks[0].resources.memory",
            "256Mi",
        ),
        (
            task("resources: {cpu: lots}"),
            "12: spec.groups[0].tasks[0].resources.cpu",
            "500m",
        ),
        (task("stop: {signal: term}"), "12:", "did you mean \"SIGTERM\"?"),
        (task("stop: {timeout: 5}"), "12:", "needs a unit"),
        (
            edited("spec:", "spec:\n  type: Batch"),
            "6: spec.type",
            "did you mean \"batch\"?",
        ),
        (edited("Job", "job"), "2: kind", "did you mean \"Job\"?"),
        (edited("Job", "Pod"), "2: kind", "orch has Job"),
        (edited("kind", "Kind"), "2: Kind", "did you mean \"kind\"?"),
        (edited("orch.dev/v1", "batch/v1"), "1: apiVersion", "Kubernetes Job"),
        (edited("apiVersion: orch.dev/v1\n", ""), "1: apiVersion", "is required"),
        (edited("name: web", "name: Web"), "4: metadata.name", "lower-case"),
        (edited("count: 2", "count: 010"), "8:", "octal"),
        (edited("count: 2", "count: -1"), "8:", "at least 0"),
        (edited("count: 2", "count: 1.5"), "8:", "whole number"),
        (
            edited("count: 2", "count: 100001"),
            "8: spec.groups[0].count",
            "at most 100000",
        ),
        (edited("[/bin/sh, -c, 'echo é𝄞']", "echo hi"), "11:", "must be a list"),
        (
            edited("[/bin/sh, -c, 'echo é𝄞']", ""),
            "11: spec.groups[0].tasks[0].command",
            "is required",
        ),
        (edited("A: b", "- {name: A, value: b}"), "13:", "NAME: value"),
        (
            edited("A: b", "A: null"),
            "13: spec.groups[0].tasks[0].env.A",
            "write \"null\"",
        ),
        (edited("A: b", "A: {{ b }}"), "13:", "template"),
        (edited("A: b", "A: !secret b"), "13:", "tag is not supported"),
        (edited("A: b", "A: *b"), "13:", "same document"),
        (edited("A: b", "A: &b [*b]"), "13:", "own anchor"),
        (edited("A: b", "<<: b"), "13:", "merges only"),
        (
            edited("A: b", "A: b\n            'A': c"),
            "14: spec.groups[0].tasks[0].env",
            "first on line 13",
        ),
        (format!("{JOB}{JOB}"), "14: duplicate key", "---"),
        (format!("{JOB}---\n{}", edited("count", "cuont")), "22:", "cuont"),
        (
            "{\"kind\": \"List\"}\n{\"a\": 1,\n\"a\": 2}".into(),
            "3: duplicate key",
            "",
        ),
        (edited("  name: web", "\tname: web"), "4:", "tab"),
        (edited("      count", "\tcount"), "8:", "tab"),
        (
            edited("  name: web", "\u{a0}\u{a0}name: web"),
            "4:",
            "non-breaking space",
        ),
        (edited("count: 2", "count:\u{a0}2"), "8:", "non-breaking space"),
        (edited("A: b", "A: b\u{200b}"), "13:", "invisible"),
        (edited("A: b", "A: “b”"), "13:", "curly"),
        (edited("'echo é𝄞'", "‘echo: a’"), "11:", "curly"),
        (edited("- name: main", "– name: main"), "7:", "dash"),
        (edited("A: b", "A: b\0"), "13:", "U+0000"),
        (format!("```yaml\n{JOB}```"), "1:", "Markdown"),
        (
            "{\n// a job\n\"kind\": \"Job\",\n\"a\": 1}".into(),
            "2:",
            "start with #",
        ),
        ("// a job\n{\n\"kind\": \"Job\"}".into(), "1:", "start with #"),
        ("hello".into(), "1:", "expected an object"),
    ] {
        let said = refusal(&text);
        assert!(
            said.starts_with(&format!("job.yaml:{place}")) && said.contains(cause),
            "{place} {cause}: {said}"
        );
    }
}

#[test]
fn other_encodings_are_named() {
    assert!(refusal(b"kind: Job\nname: caf\xe9").starts_with("job.yaml:2: is neither UTF-8"));
    assert!(refusal(b"\xff\xfek\0i").contains("UTF-16"));
    assert!(refusal(b"k\0\0\0i\0\0\0").contains("UTF-32"));
    for unit in [u16::to_le_bytes, u16::to_be_bytes] {
        let said = refusal(JOB.encode_utf16().flat_map(unit).collect::<Vec<_>>());
        assert!(
            said.starts_with("job.yaml:1: ") && said.contains("UTF-16 with no mark"),
            "{said}"
        );
    }
}

#[test]
fn one_object_twice_is_refused() {
    let manifests = crate::read("job.yaml", format!("{JOB}---\n{JOB}").as_bytes()).unwrap();
    let said = crate::check_distinct(&manifests).unwrap_err().to_string();
    assert_eq!(
        said,
        "job.yaml:18: metadata.name: Job web is given twice, also at job.yaml:4"
    );
}

#[test]
fn a_file_past_a_limit_is_refused() {
    let doubling = |seed: &str| {
        let levels = (1..40).map(|level| format!("a{level}: &a{level} [*a{0}, *a{0}]\n", level - 1));
        format!("a0: &a0 {seed}\n{}", levels.collect::<String>())
    };
    let chain: String = (1..100)
        .map(|level| format!("a{level}: &a{level} [*a{}]\n", level - 1))
        .collect();
    for (text, limit) in [
        ("#".repeat(limits::FILE_BYTES + 1), "limit of 16 MiB"),
        ("[".repeat(100_000), "limit of 64 levels"),
        ("- ".repeat(100_000), "limit of 64 levels"),
        (format!("a0: &a0 x\n{chain}"), "limit of 64 levels"),
        (doubling("x"), "limit of 2000000 values"),
        (doubling(&"x".repeat(1000)), "limit of 32 MiB"),
        ("---\n".repeat(limits::OBJECTS + 1), "limit of 20000 documents"),
        (
            format!("[{}]", "{},".repeat(limits::OBJECTS + 1)),
            "limit of 20000 objects",
        ),
        (
            edited("A: b", &format!("A: {}", "x".repeat(orch_api::MAX_OBJECT_BYTES))),
            "limit is 700 KiB",
        ),
    ] {
        let said = refusal(text);
        assert!(said.contains(limit), "{limit}: {said}");
    }
}

#[test]
fn a_refusal_stays_short() {
    assert!(refusal("x".repeat(100_000)).len() < 500);
    assert_eq!(refusal("---\nkind: Nope\n".repeat(100)).lines().count(), 21);
}
