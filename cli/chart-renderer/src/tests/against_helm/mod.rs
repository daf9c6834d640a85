//! Calls every function with generated arguments, here and in helm. Both must give the same, or both fail.

mod calls;
mod documents;
mod helm;
mod inputs;

use std::collections::BTreeSet;

use helm::Helm;
use orch_go_template::{Templates, Type, Value};

use super::*;
use crate::functions::{Functions, names, signatures};

/// Of the chart in which the calls are made.
const FILES: &[(&str, &str)] = &[
    (
        "Chart.yaml",
        "apiVersion: v2\nname: shop\nversion: 1.0.0\nkeywords: [a]\nannotations: {a: b}\n",
    ),
    (
        "values.yaml",
        "f: 3\nhalf: 0.5\nbig: 1000000\nlist: [1, a, null]\nmap: {a: 1, b: {c: x}}\n",
    ),
    ("a.txt", "one\n\ntwo é\n"),
    ("conf/b.ini", "b=1"),
    ("conf/deep/c.ini", "\n"),
];
const SET: &str = "n=3,zero=0,minus=-2,ints={1,3}";
const HELPERS: &str = "{{ define `shown` }}{{ . }}{{ end }}{{ define `field` }}{{ .a }}{{ end }}";
/// An error that has this may stand where helm gives a result.
const REFUSAL: &str = "not supported";

fn compare(seed: u64, rounds: usize) {
    let chart = chart(FILES).unwrap();
    let mut values = Values::default();
    values.set(SET, Typing::Guessed).unwrap();
    let root = chart
        .root(&Json::Object(values.over(&chart.values).0), &target())
        .unwrap();
    let root = Value::map(root).typed(&Type::VALUES);
    let mut results = Vec::new();
    let mut failures = Vec::new();
    let mut refusals = 0;
    let mut untried: BTreeSet<_> = calls::names().filter(|name| *name != "fail").collect();
    for (name, text) in calls::generate(&mut fastrand::Rng::with_seed(seed), rounds) {
        let mut templates = Templates::for_chart(names(), signatures::find);
        templates.add("helpers", HELPERS).unwrap();
        match templates
            .add("call", &text)
            .and_then(|()| templates.render("call", &root, &mut Functions))
        {
            Ok(output) => {
                untried.remove(name);
                results.push((text, output));
            }
            Err(error) if error.message.contains(REFUSAL) => refusals += 1,
            Err(error) => failures.push((text, error.message)),
        }
    }
    let helm = Helm::new();
    let mut differences = Vec::new();
    for ((text, ours), theirs) in results
        .iter()
        .zip(helm.render(&Vec::from_iter(results.iter().map(|it| &*it.0))))
    {
        if theirs.as_ref() != Ok(ours) {
            let theirs = theirs.map_or_else(|error| error, |output| output.escape_ascii().to_string());
            differences.push(format!("{text}\n  orch: {}\n  helm: {theirs}", ours.escape_ascii()));
        }
    }
    for ((text, ours), fails) in failures
        .iter()
        .zip(helm.fails(&Vec::from_iter(failures.iter().map(|it| &*it.0))))
    {
        if !fails {
            differences.push(format!("{text}\n  orch: {ours}\n  helm: succeeds"));
        }
    }
    let functions = calls::names().count();
    let compared = results.len() + failures.len();
    println!(
        "{functions} functions, {compared} calls of which {} fail, and {refusals} refused",
        failures.len()
    );
    assert!(
        differences.is_empty(),
        "{}\n{} differ, with seed {seed}",
        differences.join("\n"),
        differences.len()
    );
    assert!(untried.is_empty(), "no call succeeded of {untried:?}");
    assert!(refusals * 50 < compared, "{refusals} calls were refused");
}

#[test]
fn every_function_has_inputs() {
    let offered: BTreeSet<_> = signatures::SIGNATURES
        .iter()
        .flat_map(|(names, _)| names.split(' '))
        .collect();
    assert_eq!(calls::names().collect::<BTreeSet<_>>(), offered);
}

#[test]
#[ignore = "needs helm"]
fn every_function_works_as_in_helm() {
    compare(1, 40);
}

mod full {
    #[test]
    #[ignore = "needs helm"]
    fn every_function_works_as_in_helm() {
        for seed in 2..5 {
            super::compare(seed, 100);
        }
    }
}
