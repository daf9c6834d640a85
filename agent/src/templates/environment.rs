//! Reads the `NAME=value` lines of a template with `env: true`.

use std::collections::BTreeMap;

/// The error never quotes the text, which may be secret.
pub(super) fn parse(rendered: &[u8]) -> Result<BTreeMap<String, String>, String> {
    let text = str::from_utf8(rendered).map_err(|_| "its result is not UTF-8")?;
    let mut variables = BTreeMap::new();
    for (number, line) in (1..).zip(text.lines().map(str::trim)) {
        if !line.is_empty() && !line.starts_with('#') {
            let (name, value) = assignment(line).ok_or_else(|| {
                format!("line {number} of its result is not NAME=value; pass an awkward value through toJSON")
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
    let is_name = !name.is_empty()
        && name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || matches!(c, '_' | '-' | '.'));
    (is_name && !value.contains('\0')).then_some((name, value))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_plain_or_quoted() {
        let text = "# note\n\n A = a#b=c \nexport B=\"two\\nlines\\u003c\"\nC='$\\n'\nD=\nE=\"c:\\d\"";
        let values: Vec<_> = parse(text.as_bytes()).unwrap().into_values().collect();
        assert_eq!(values, ["a#b=c", "two\nlines<", "$\\n", "", "c:\\d"]);
    }

    #[test]
    fn a_bad_line_is_named_but_not_shown() {
        for line in ["hunter2", "hunter2 x=1", "=hunter2", "A=\"hunter2\\u0000\""] {
            let error = parse(format!("A=1\n{line}").as_bytes()).unwrap_err();
            assert!(error.contains("line 2") && !error.contains("hunter2"), "{error}");
        }
    }
}
