//! What holds for any bytes as an env file. The fuzz target shares it.

use orch_text::env_file::{Mistake, Variables, parse_rendered, parse_saved};

/// Returns whether either dialect read a variable.
pub(crate) fn check(input: &[u8]) -> bool {
    let is_rendered = str::from_utf8(input).is_ok_and(|text| check_dialect(text, parse_rendered, quote_as_json));
    let is_saved = match orch_text::decode(input) {
        Ok(text) => check_dialect(&orch_text::normalize_lines(&text), read_saved, quote_with_backslashes),
        Err(error) => {
            assert!((1..=input.split(|byte| *byte == b'\n').count()).contains(&error.line));
            false
        }
    };
    is_rendered || is_saved
}

pub(crate) fn read_saved(text: &str) -> Result<Variables, Mistake> {
    parse_saved(text, |name| (name == "SET").then(|| "outside".into()))
}

pub(crate) fn quote_as_json(value: &str) -> String {
    serde_json::Value::from(value).to_string()
}

pub(crate) fn quote_with_backslashes(value: &str) -> String {
    format!("\"{}\"", value.replace('\\', "\\\\").replace('"', "\\\""))
}

fn check_dialect(text: &str, parse: fn(&str) -> Result<Variables, Mistake>, quote: fn(&str) -> String) -> bool {
    let after_a_comment = parse(&format!("# A='\n{text}"));
    match parse(text) {
        Ok(variables) => {
            assert_eq!(after_a_comment.as_ref(), Ok(&variables));
            let mut printed = String::new();
            for (name, value) in &variables {
                assert!(text.contains(name) && !name.is_empty() && !name.contains(['=', ' ']));
                assert!(!value.contains('\0'), "no process can be given a NUL");
                printed += &format!("{name}={}\n", quote(value));
            }
            assert_eq!(parse(&printed).as_ref(), Ok(&variables));
            !variables.is_empty()
        }
        Err(Mistake { line, cause }) => {
            assert_eq!(after_a_comment, Err(Mistake { line: line + 1, cause }));
            let lines: Vec<_> = text.split_inclusive('\n').collect();
            assert!(!lines[line - 1].trim().is_empty(), "a blank line is blamed");
            assert!(parse(&lines[..line - 1].concat()).is_ok(), "an earlier line is bad");
            false
        }
    }
}
