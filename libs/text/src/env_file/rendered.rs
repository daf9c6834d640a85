//! Reads the `NAME=value` lines of a template with `env: true`.

use super::{Mistake, Variables, is_name};

/// A value in double quotes is JSON, and a later line replaces an earlier one of the same name.
pub fn parse_rendered(text: &str) -> Result<Variables, Mistake> {
    let mut variables = Variables::new();
    for (number, line) in (1..).zip(text.lines().map(str::trim)) {
        if !line.is_empty() && !line.starts_with('#') {
            let (name, value) = assignment(line).ok_or(Mistake {
                line: number,
                cause: "is not NAME=value; pass an awkward value through toJSON",
            })?;
            variables.insert(name.into(), value);
        }
    }
    Ok(variables)
}

fn assignment(line: &str) -> Option<(&str, String)> {
    let (name, value) = line.strip_prefix("export ").unwrap_or(line).split_once('=')?;
    let name = name.trim();
    let value = value.trim();
    let within = |quote| value.strip_prefix(quote)?.strip_suffix(quote);
    let value = match (within('"'), within('\'')) {
        (Some(inner), _) => serde_json::from_str(value).unwrap_or_else(|_| inner.to_owned()),
        (_, Some(inner)) => inner.to_owned(),
        _ => value.to_owned(),
    };
    (is_name(name) && !value.contains('\0')).then_some((name, value))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_plain_or_quoted() {
        let text = "# note\n\n A = a#b=c \nexport B=\"two\\nlines\\u003c\"\nC='$\\n'\nD=\nE=\"c:\\d\"";
        let values: Vec<_> = parse_rendered(text).unwrap().into_values().collect();
        assert_eq!(values, ["a#b=c", "two\nlines<", "$\\n", "", "c:\\d"]);
    }

    #[test]
    fn a_bad_line_is_named_but_not_shown() {
        for line in ["hunter2", "hunter2 x=1", "=hunter2", "A=\"hunter2\\u0000\""] {
            let mistake = parse_rendered(&format!("A=1\n{line}")).unwrap_err();
            assert!(mistake.line == 2 && !mistake.cause.contains("hunter2"), "{mistake:?}");
        }
    }
}
