//! Seeded properties of HCL, seen through whole conversions.

mod any_input;
mod expressions;

use any_input::{OPTIONS, documents, in_task};
use base64::prelude::{BASE64_STANDARD, Engine};
use expressions::expression;
use orch_manifest_parser::Problem;
use orch_nomad_importer::{FILE_BYTES, convert};
use orch_seeded::{Rng, awkward_text, for_each_seed, for_good_and_bad, mangle, pick};
use serde_json::{Value, json};

fn job(text: &str) -> Result<Value, Problem> {
    convert("job.hcl", text, &OPTIONS).map(|conversion| documents(&conversion).remove(0))
}

/// In base64, the value is safe from what translation does to text.
fn setting(expression: &str) -> String {
    format!("env {{ A = base64encode(jsonencode({expression})) }}")
}

fn evaluate(expression: &str) -> Result<Value, Problem> {
    let job = job(&in_task(&setting(expression)))?;
    let encoded = job["spec"]["groups"][0]["tasks"][0]["env"]["A"]
        .as_str()
        .expect("it is text");
    Ok(serde_json::from_slice(&BASE64_STANDARD.decode(encoded).expect("it is base64")).expect("it is JSON"))
}

#[test]
fn an_expression_has_the_value_that_it_was_made_with() {
    for_each_seed(
        700,
        |random| expression(random, 3),
        |written| {
            assert_eq!(evaluate(&written.text).unwrap(), written.value);
        },
    );
}

#[test]
fn what_has_no_value_is_refused_and_not_read_as_another() {
    for text in ["1e999", "!5", "!null", r#""\u+041""#, "1e-", "0x10"] {
        assert!(evaluate(text).is_err(), "{text}");
    }
}

#[test]
fn a_job_means_the_same_in_json() {
    let generate = |random: &mut Rng| {
        let number = f64::from(random.i32(..)) * 10_f64.powi(random.i32(-20..20));
        let text = awkward_text(random)
            .replace(['$', '%'], "")
            .replace(char::is_control, "\n");
        (
            random.u8(..),
            json!({"TEXT": text, "NUMBER": number, "WHOLE": random.i64(..)}),
        )
    };
    for_each_seed(200, generate, |(count, env)| {
        let task = json!({"Name": "t", "Driver": "raw_exec", "Env": env});
        let json = json!({"ID": "j", "Name": "j", "TaskGroups": [{"Name": "g", "Count": count, "Tasks": [task]}]});
        let hcl =
            format!("job j {{\ngroup g {{\ncount = {count}\ntask t {{\ndriver = \"raw_exec\"\nenv = {env}\n}}\n}}\n}}");
        let converted = job(&hcl).unwrap();
        assert_eq!(job(&json.to_string()).unwrap(), converted);
        let read = &converted["spec"]["groups"][0]["tasks"][0]["env"];
        assert_eq!(read["TEXT"], env["TEXT"]);
        assert_eq!(read["WHOLE"], env["WHOLE"].to_string());
        assert_eq!(read["NUMBER"].as_str().unwrap().parse().ok(), env["NUMBER"].as_f64());
    });
}

#[test]
fn a_fault_between_two_settings_is_reported_at_its_line() {
    let faults = [
        "a = @",
        "a = \"open",
        "a = 1x",
        "a = [1 2]",
        "a = var.none",
        "a = nope()",
        "a = 1 / 0",
        "= 1",
    ];
    let generate = |random: &mut Rng| {
        let [before, after] = [(); 2].map(|()| setting(&expression(random, 2).text));
        (before, pick(random, &faults), after)
    };
    for_each_seed(1000, generate, |(before, fault, after)| {
        let problem = job(&in_task(&format!("{before}\n{fault}\n{after}"))).unwrap_err();
        assert_eq!(problem.line, before.split('\n').count() + 2, "{problem}");
    });
}

#[test]
fn a_file_that_is_cut_short_is_refused() {
    let generate = |random: &mut Rng| {
        let mut text = in_task(&setting(&expression(random, 3).text));
        text.truncate(text.floor_char_boundary(random.usize(..text.len())));
        text
    };
    for_each_seed(2000, generate, |text| assert!(job(text).is_err()));
}

#[test]
fn a_mangled_expression_gives_yaml_or_a_located_error() {
    let scraps = [
        "\"", "${", "%{", "}", "[", "(", "\n", "\\", "<<", "-", "/*", "1e308", "é", "[*]", "...",
    ];
    let generate = |random: &mut Rng| {
        let text = expression(random, 2).text;
        in_task(&format!("env {{ A = jsonencode({}) }}", mangle(random, text, &scraps)))
    };
    for_good_and_bad(600, generate, |text| any_input::check(text));
}

#[test]
fn any_mix_of_nesting_is_refused_past_the_limit() {
    let openings = [
        "[",
        "(",
        "-",
        "!",
        "\"${",
        "{a=",
        "f(",
        "1?",
        "1?1:",
        "a[",
        "[for a in ",
        "\"%{if ",
        "<<A\n${",
    ];
    let generate = |random: &mut Rng| Vec::from_iter((0..3).map(|_| pick(random, &openings)));
    for_each_seed(300, generate, |openings| {
        let problem = evaluate(&openings.concat().repeat(1000)).unwrap_err();
        assert!(problem.message.contains("deeper than 64"), "{problem}");
    });
}

#[test]
fn a_file_is_taken_up_to_its_limit() {
    let mut text = in_task("") + "#";
    text += &"a".repeat(FILE_BYTES - text.len());
    assert!(job(&text).is_ok());
    assert!(job(&(text + "a")).unwrap_err().message.contains("at most 1 MiB"));
}

#[test]
fn a_long_name_is_paid_for_each_time_that_it_is_looked_up() {
    let text = "length([for NAME in [1] : [for i in range(1000) : NAME]][0])";
    assert_eq!(evaluate(text).unwrap(), 1000);
    let problem = evaluate(&text.replace("NAME", &"a".repeat(40_000))).unwrap_err();
    assert!(problem.message.contains("32 MiB"), "{problem}");
}
