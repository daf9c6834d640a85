mod any_input;

use any_input::Requirement;
use orch_api::{FieldSelector, Kind, LabelSelector, Labels};
use orch_seeded::{Rng, for_each_seed, for_good_and_bad, mangle, pick};

/// Few, so that selectors and labels meet, and some of them operators too.
const KEYS: [&str; 4] = ["a", "in", "notin", "orch.dev/b-c"];
const VALUES: [&str; 4] = ["", "a", "in", "1.X_y"];
const FIELDS: [&str; 2] = [FieldSelector::NAME, FieldSelector::NAMESPACE];

/// Joins them, with or without spaces.
fn spaced(random: &mut Rng, tokens: &[&str]) -> String {
    let gaps = ["", "", " ", "  ", "\t"];
    tokens.iter().flat_map(|token| [pick(random, &gaps), token]).collect()
}

fn requirement(random: &mut Rng) -> (String, Requirement) {
    let key = pick(random, &KEYS);
    let values: Vec<_> = (0..random.usize(1..4))
        .map(|_| pick(random, &VALUES).to_owned())
        .collect();
    let list = values.join(pick(random, &[",", " , "]));
    let gap = pick(random, &[" ", "\t"]);
    let equals = pick(random, &["=", "=="]);
    let first = values[0].clone();
    let (tokens, requirement): (&[&str], _) = match random.u8(..6) {
        0 => (&[key], Requirement::Present(key.into())),
        1 => (&["!", key], Requirement::Absent(key.into())),
        2 => (&[key, equals, &values[0]], Requirement::Among(key.into(), vec![first])),
        3 => (&[key, "!=", &values[0]], Requirement::NotAmong(key.into(), vec![first])),
        4 => (
            &[key, gap, "in", "(", &list, ")"],
            Requirement::Among(key.into(), values),
        ),
        _ => (
            &[key, gap, "notin", "(", &list, ")"],
            Requirement::NotAmong(key.into(), values),
        ),
    };
    (spaced(random, tokens), requirement)
}

fn label_selector(random: &mut Rng) -> (String, Vec<Requirement>) {
    let (terms, requirements): (Vec<_>, _) = (0..random.usize(..4)).map(|_| requirement(random)).unzip();
    (terms.join(","), requirements)
}

/// With whether it selects an object whose every field is `a`.
fn field_selector(random: &mut Rng) -> (String, bool) {
    let mut terms = Vec::new();
    let mut selects = true;
    for _ in 0..random.usize(..4) {
        let field = pick(random, &FIELDS);
        let operator = pick(random, &["=", "==", "!="]);
        let value = pick(random, &["a", "a", "b", ""]);
        selects &= (value == "a") == (operator != "!=");
        terms.push(spaced(random, &[field, operator, value]));
    }
    (terms.join(","), selects)
}

#[test]
fn a_label_selector_selects_what_its_author_meant() {
    let generate = |random: &mut Rng| {
        let labels: Labels = (0..4).map(|_| (pick(random, &KEYS), pick(random, &VALUES))).collect();
        (label_selector(random), labels)
    };
    for_each_seed(10_000, generate, |((text, requirements), labels)| {
        let expected = requirements.iter().all(|requirement| requirement.is_met_by(labels));
        assert_eq!(text.parse::<LabelSelector>().unwrap().matches(labels), expected);
    });
}

#[test]
fn a_field_selector_selects_what_its_author_meant() {
    for_each_seed(5000, field_selector, |(text, selects)| {
        assert_eq!(
            FieldSelector::parse(text, Kind::Job).unwrap().matches(|_| "a"),
            *selects
        );
    });
}

#[test]
fn any_text_is_read_as_the_grammar_reads_it() {
    let long = "a".repeat(62);
    let scraps = ["(", ")", ",", "=", "!", " ", " in ", "/", "-", "é", "\n", ">", &long];
    let text = |random: &mut Rng| {
        let text = if random.bool() {
            label_selector(random).0
        } else {
            field_selector(random).0
        };
        mangle(random, text, &scraps)
    };
    for_good_and_bad(3000, text, |text| any_input::check(text));
}

#[test]
fn keys_and_values_are_taken_up_to_their_limits() {
    for (form, longest) in [("_", 63), ("_/a", 253), ("a/_", 63), ("a=_", 63), ("a in (b,_)", 63)] {
        for length in [longest, longest + 1, 1 << 16] {
            let selector = form.replace('_', &"x".repeat(length)).parse::<LabelSelector>();
            assert_eq!(selector.is_ok(), length == longest, "{form} with {length}");
        }
    }
}
