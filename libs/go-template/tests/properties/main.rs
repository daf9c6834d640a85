//! Seeded properties of parsing and rendering.

mod any_input;
mod programs;

use any_input::{Cluster, LONGEST_OUTPUT, NAME};
use orch_go_template::{Error, ErrorKind, Templates, Value};
use orch_seeded::{Rng, awkward_text, for_each_seed, for_good_and_bad, mangle, pick};
use programs::program;
use serde_json::json;

const BRACES: [&str; 2] = ["{{", "}}"];
const ZERO: Value = Value::Integer(0);

fn render(text: &str, dot: &Value) -> Result<Vec<u8>, Error> {
    Templates::for_task(NAME, text, &[])?.render(NAME, dot, &mut Cluster)
}

fn json_value(random: &mut Rng, depth: u8) -> serde_json::Value {
    match random.u8(..if depth == 0 { 4 } else { 6 }) {
        0 => json!(pick(random, &[None, Some(true), Some(false)])),
        1 => json!(f64::from(random.i32(..))),
        2 => json!(f64::from_bits(random.u64(..))),
        3 => json!(awkward_text(random)),
        4 => (0..random.u8(..4)).map(|_| json_value(random, depth - 1)).collect(),
        _ => (0..random.u8(..4))
            .map(|_| (awkward_text(random), json_value(random, depth - 1)))
            .collect(),
    }
}

#[test]
fn a_program_prints_what_the_model_prints_with_any_delimiters() {
    let generate = |random: &mut Rng| {
        let delimiters = pick(random, &[BRACES, ["[[", "]]"], ["«", "»"], ["%%", "%%"]]);
        (program(random, delimiters), delimiters.map(String::from))
    };
    for_each_seed(1500, generate, |(program, delimiters)| {
        let templates = Templates::for_task(NAME, &program.text, delimiters).unwrap();
        let output = templates.render(NAME, &ZERO, &mut Cluster).unwrap();
        assert_eq!(str::from_utf8(&output).unwrap(), program.output);
    });
}

#[test]
fn a_program_prints_the_same_when_it_is_called() {
    for_each_seed(
        300,
        |random| program(random, BRACES),
        |program| {
            let definition = ["{{ define `a` }}", &program.text, "{{ end }}"].concat();
            for call in ["{{ template `a` 0 }}", "{{ include `a` 0 }}", "{{ tpl . 0 }}"] {
                let output = render(&(definition.clone() + call), &program.text.as_str().into());
                assert_eq!(output.as_deref(), Ok(program.output.as_bytes()), "{call}");
            }
        },
    );
}

#[test]
fn a_quoted_string_reads_back_as_a_constant() {
    let bytes = |random: &mut Rng| [awkward_text(random).into_bytes(), vec![random.u8(..)]].concat();
    for_each_seed(3000, bytes, |bytes| {
        for quoting in ["{{ quote . }}", "{{ printf `%+q` . }}"] {
            let quoted = String::from_utf8(render(quoting, &Value::bytes(bytes)).unwrap()).unwrap();
            assert_eq!(
                render(&format!("{{{{ {quoted} }}}}"), &ZERO).as_ref(),
                Ok(bytes),
                "{quoted}"
            );
        }
    });
}

#[test]
fn json_reads_back_as_the_same_value() {
    for_each_seed(
        2000,
        |random| json_value(random, 3),
        |json| {
            let value = Value::from(json);
            for text in [
                "{{ toJson . }}",
                "{{ toPrettyJson . }}",
                "{{ toRawJson . | fromJson | toJson }}",
            ] {
                let read: serde_json::Value = serde_json::from_slice(&render(text, &value).unwrap()).unwrap();
                assert!(Value::from(&read) == value, "{text} gives {read}");
            }
        },
    );
}

#[test]
fn a_fault_between_two_programs_is_reported_at_its_line() {
    let faults = [
        ("{{ nope }}", ErrorKind::Syntax),
        ("{{ $nope }}", ErrorKind::Syntax),
        ("{{ 1x }}", ErrorKind::Syntax),
        ("{{ end }}", ErrorKind::Syntax),
        ("{{ if 1 }}", ErrorKind::Syntax),
        ("{{ div 1 0 }}", ErrorKind::Execution),
        ("{{ fail `no` }}", ErrorKind::Raised),
    ];
    let generate = |random: &mut Rng| (program(random, BRACES), pick(random, &faults), program(random, BRACES));
    for_each_seed(700, generate, |(before, (fault, kind), after)| {
        let error = render(&[&before.text, *fault, &after.text].concat(), &ZERO).unwrap_err();
        assert_eq!((error.kind, error.line), (*kind, before.text.split('\n').count()));
    });
}

#[test]
fn a_mangled_program_gives_a_result_or_a_located_error() {
    let scraps = [
        "{{",
        "}}",
        "-",
        "\"",
        "`",
        "(",
        ")",
        "|",
        "\n",
        "$",
        ".Values.map",
        "{{ end }}",
        "\\",
    ];
    let text = |random: &mut Rng| {
        let text = program(random, BRACES).text;
        mangle(random, text, &scraps)
    };
    for_good_and_bad(700, text, |text| any_input::check(text));
}

#[test]
fn nesting_and_output_are_taken_up_to_their_limits() {
    for depth in [50, 51, 10_000] {
        let blocks = "{{ if 1 }}".repeat(depth) + &"{{ end }}".repeat(depth);
        let groups = ["{{", &"(".repeat(depth), "1", &")".repeat(depth), "}}"].concat();
        for text in [blocks, groups] {
            assert_eq!(render(&text, &ZERO).is_ok(), depth == 50, "{depth} of {text:.20}");
        }
    }
    let longest = "a".repeat(LONGEST_OUTPUT).into();
    assert!(render("{{ . }}", &longest).is_ok() && render("{{ . }}a", &longest).is_err());
}
