//! What holds for any text as a template. The fuzz target shares it.

use orch_go_template::{Error, ErrorKind, Host, Templates, Value};
use serde_json::json;

pub(crate) const NAME: &str = "main";
pub(crate) const LONGEST_OUTPUT: usize = 4 << 20;
const SECRET: &str = "s3cr3t-0f-th3-t4sk";

/// Answers as the agent would.
pub(crate) struct Cluster;

impl Host for Cluster {
    fn call(&mut self, function: &str, _: &[Value]) -> Result<Value, String> {
        match function {
            "secret" => Ok((&json!({"password": SECRET, SECRET: "key"})).into()),
            "service" => Ok((&json!([{"Address": "10.0.0.1", "Port": 80}])).into()),
            "env" => Ok("".into()),
            _ => Err("there is no such object".into()),
        }
    }
}

/// Returns whether the text renders, by a chart's rules for missing values or by a task's.
pub(crate) fn check(text: &str) -> bool {
    let parse = |text: &str| {
        let mut templates = Templates::new(&[]);
        templates.add(NAME, text).map(|()| templates)
    };
    let lenient = parse(text);
    let one_line_down = lenient.as_ref().err().map(|error| Error {
        line: error.line + 1,
        ..error.clone()
    });
    assert_eq!(parse(&format!("\n{text}")).err(), one_line_down);
    check_rendering(text, lenient) | check_rendering(text, Templates::for_task(NAME, text, &[]))
}

fn check_rendering(text: &str, templates: Result<Templates, Error>) -> bool {
    let data = json!({"Values": {
        "name": "web", "big": 1_000_000, "half": 0.5, "list": [1, "b"], "map": {"z": SECRET, "a": null},
    }});
    let is_parsed = templates.is_ok();
    let outcome = templates.and_then(|templates| templates.render(NAME, &(&data).into(), &mut Cluster));
    if !text.contains("{{") {
        assert_eq!(outcome.as_deref(), Ok(text.as_bytes()));
    }
    match &outcome {
        Ok(output) => assert!(output.len() <= LONGEST_OUTPUT),
        Err(error) => {
            assert_eq!(error.kind == ErrorKind::Syntax, !is_parsed, "{error}");
            assert_eq!(error.name, NAME);
            assert!((1..=text.split('\n').count()).contains(&error.line), "{error}");
            let may_quote = error.kind == ErrorKind::Raised || text.contains(SECRET);
            assert!(may_quote || !error.message.contains(SECRET), "{error}");
        }
    }
    outcome.is_ok()
}
