//! What holds in every dialect and style. Manifests and charts have their own tests of the rest.

use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::*;

const COMPACT: Style = Style::Compact { outline: &["spec"] };

#[rustfmt::skip]
const PIECES: &[&str] = &[
    "\n", "\n", "\r", "\t", " ", " ", ": ", ":", "- ", "-", "? ", "#", ",", "[", "}", "'", "\"", "\\", "|", "&a", "!", "---",
    "~", "null", "no", "0", "1", ".", "e", "x", "word", "Mi", "é", "𝄞", "\u{a0}", "\u{1b}", "a rather long run of words ",
];

fn random_text(random: &mut fastrand::Rng) -> String {
    (0..random.usize(..8))
        .map(|_| PIECES[random.usize(..PIECES.len())])
        .collect()
}

fn random_json(random: &mut fastrand::Rng, depth: usize) -> Json {
    let length = random.usize(..4);
    match random.usize(..if depth < 4 { 6 } else { 3 }) {
        0 => [json!(null), json!(true), json!(-7), json!(0.5)][length].clone(),
        1 | 2 => random_text(random).into(),
        3 => (0..length).map(|_| random_json(random, depth + 1)).collect(),
        _ => (0..length)
            .map(|_| (random_text(random), random_json(random, depth + 1)))
            .collect(),
    }
}

#[test]
fn every_style_reads_back_the_same_here_and_in_another_parser() {
    for seed in 0..2000 {
        let json = json!({"a": random_json(&mut fastrand::Rng::with_seed(seed), 0)});
        for style in [Style::Standard, COMPACT, Style::Helm] {
            let yaml = write(&(&json).into(), style);
            assert_eq!(from_str::<Json>(&yaml).as_ref(), Ok(&json), "seed {seed}: {yaml}");
            assert_eq!(
                serde_yaml::from_str::<Json>(&yaml).unwrap(),
                json,
                "seed {seed}: {yaml}"
            );
        }
    }
}

#[test]
fn each_style_has_its_layout() {
    let json = json!({"b10": "x: y", "b2": ["-c", "128Mi", "yes"], "spec": {"list": [{"a": 1}, {"b": "c\nd\n"}]}});
    for (style, expected) in [
        (
            Style::Standard,
            "b10: \"x: y\"\nb2:\n- -c\n- 128Mi\n- \"yes\"\nspec:\n  list:\n  - a: 1\n  - b: |\n      c\n      d\n",
        ),
        (
            COMPACT,
            "b10: \"x: y\"\nb2: [-c, 128Mi, \"yes\"]\nspec:\n  list:\n    - {a: 1}\n    - b: |\n        c\n        d\n",
        ),
        (
            Style::Helm,
            "b2:\n- -c\n- 128Mi\n- \"yes\"\nb10: 'x: y'\nspec:\n  list:\n  - a: 1\n  - b: |\n      c\n      d\n",
        ),
    ] {
        assert_eq!(write(&(&json).into(), style), expected);
    }
}

#[test]
fn what_yaml_1_1_would_misread_is_written_in_quotes() {
    for text in [
        "no",
        "On",
        "y",
        "~",
        "null",
        "1.10",
        "010",
        "0x1f",
        "1e3",
        "1_0",
        "1:30",
        "2030-01-01",
        "<<",
        "=",
        "",
    ] {
        assert_eq!(to_yaml(&json!({text: text})), format!("\"{text}\": \"{text}\"\n"));
    }
    assert_eq!(
        to_yaml(&json!({"a": ["-c", "128Mi", "b\nc\n"]})),
        "a:\n- -c\n- 128Mi\n- |\n  b\n  c\n"
    );
}

#[test]
fn a_config_is_read_as_another_parser_reads_it() {
    for value in [
        "yes",
        "True",
        "~",
        "",
        "010",
        "0x1f",
        "-0o7",
        "+1",
        "1_000",
        "1.10",
        "1e3",
        "'1'",
        "!!str 1",
        "!!int '1'",
        "!!binary YQ==",
        "[é, -, {b: -}, -]",
        "'é'# note",
        "[b]#\nc: |#\n  d",
        "“a”",
        "|\n  a",
        "[a,\r\n  b]\r\n",
        "{\n\"b\":\t1\n}",
        "\n  b:\n  |\n    x\n  c:\n  >-\n   y\nd:\n- \n|2\n   z\n",
        "\n  b: {\n\t\"c\": 1,\n\t\t\"d\": [x,\n \t'y']\n}\n",
        &format!("[\n{}]", "\t1,\n".repeat(500)),
    ] {
        let text = format!("a: {value}");
        assert_eq!(
            from_str::<Json>(&text),
            Ok(serde_yaml::from_str(&text).unwrap()),
            "{text}"
        );
    }
}

#[test]
fn a_type_decides_what_a_scalar_is_and_a_mismatch_has_its_line() {
    #[derive(Debug, PartialEq, Deserialize)]
    struct User {
        name: String,
        token: Option<String>,
        groups: Vec<String>,
    }
    let user = User {
        name: "1.10".into(),
        token: None,
        groups: Vec::new(),
    };
    assert_eq!(from_str("name: 1.10\ntoken:\ngroups:\nother: [1]"), Ok(user));
    for (text, complaint) in [
        ("name: a\ngroups: 1", "line 2: invalid type"),
        ("\n\nname: a", "line 3: missing field `groups`"),
        ("name:\n\ta: b", "line 2: "),
        ("name: 'a'\n|\n  b", "line 2: "),
        (
            "# a\nname:\u{a0}a\n\n# b\ngroups:\n",
            "line 2: holds a non-breaking space",
        ),
        ("name: a\nname: b", "line 2: duplicate key"),
        ("name: a\n---\nname: b", "line 3: a second document"),
    ] {
        let said = from_str::<User>(text).unwrap_err().to_string();
        assert!(said.starts_with(complaint), "{said}");
    }
}
