//! Reads `.env` files as editors and shells leave them. Nothing is expanded, and no error quotes the file.

use super::{Mistake, Variables, is_name};

/// Takes lines that end in `\n` alone. A name that stands alone is looked up in `environment`.
pub fn parse_saved(text: &str, environment: impl Fn(&str) -> Option<String>) -> Result<Variables, Mistake> {
    let mut variables = Variables::new();
    let mut lines = (1..).zip(text.split('\n'));
    while let Some((number, line)) = lines.next() {
        let mistake = |cause| Mistake { line: number, cause };
        let line = line.trim_start();
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        let line = line
            .strip_prefix("export")
            .filter(|rest| rest.starts_with([' ', '\t']))
            .unwrap_or(line);
        let (name, written) = line
            .split_once('=')
            .map_or((line, None), |(name, value)| (name, Some(value)));
        let name = name.trim();
        if !is_name(name) {
            return Err(mistake(
                "expected NAME=VALUE, with a name of letters, digits, '-', '_' or '.'",
            ));
        }
        let value = match written {
            Some(written) => value(written, &mut lines.by_ref().map(|(_, line)| line)),
            None => {
                environment(name).ok_or("has no =, and names no variable that is set; quote a value of several lines")
            }
        };
        if variables.insert(name.to_owned(), value.map_err(mistake)?).is_some() {
            return Err(mistake("repeats the name of an earlier line"));
        }
    }
    Ok(variables)
}

/// A quoted value may go on over the `following` lines.
fn value<'a>(written: &'a str, following: &mut impl Iterator<Item = &'a str>) -> Result<String, &'static str> {
    let mut characters = written.trim_start().chars();
    let quote = match characters.next() {
        Some(quote @ ('"' | '\'')) => quote,
        Some('“' | '‘' | '„') => return Err("starts with a curly (smart) quote; use \" or '"),
        _ => {
            let comment = [" #", "\t#"]
                .into_iter()
                .filter_map(|opening| written.find(opening))
                .min();
            return Ok(written[..comment.unwrap_or(written.len())].trim().into());
        }
    };
    let mut value = String::new();
    loop {
        match characters.next() {
            Some(character) if character == quote => break,
            Some('\\') if quote == '"' => match characters.clone().next() {
                Some(escaped @ ('n' | '"' | '\\' | '$')) => {
                    characters.next();
                    value.push(if escaped == 'n' { '\n' } else { escaped });
                }
                _ => value.push('\\'),
            },
            Some(character) => value.push(character),
            None => {
                characters = following.next().ok_or("opens a quote that is never closed")?.chars();
                value.push('\n');
            }
        }
    }
    let rest = characters.as_str().trim_start();
    if rest.is_empty() || rest.starts_with('#') {
        Ok(value)
    } else {
        Err("goes on after its closing quote")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(bytes: &[u8]) -> Result<Variables, Mistake> {
        let text = crate::normalize_lines(&crate::decode(bytes).unwrap());
        parse_saved(&text, |name| (name == "SET").then(|| "outside".into()))
    }

    #[test]
    fn values_are_read_as_their_authors_mean_them() {
        for (text, meant) in [
            ("A=b", "b"),
            ("\u{feff}# note\r\n\r\n  export A = b c  \r\n", "b c"),
            ("A=", ""),
            ("A= # nothing", ""),
            ("A=x=y#z # note", "x=y#z"),
            ("A='a \\n $B # \"' # note", "a \\n $B # \""),
            (r#"A="one\ntwo \"2\" C:\dir\\""#, "one\ntwo \"2\" C:\\dir\\"),
            ("A=\"first\r\n\r\n# last\"\r\n", "first\n\n# last"),
            ("A=it's", "it's"),
        ] {
            assert_eq!(read(text.as_bytes()), Ok([("A".into(), meant.into())].into()), "{text}");
        }
        let from_powershell: Vec<u8> = "\u{feff}exported=é\r\nSET\r\n"
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect();
        assert_eq!(
            read(&from_powershell).unwrap().into_values().collect::<Vec<_>>(),
            ["outside", "é"]
        );
    }

    #[test]
    fn a_mistake_names_its_line_and_shows_no_value() {
        for bad in [
            "hunter2",
            "B: hunter2",
            "B=\"hunter2",
            "B='x'hunter2",
            "A=hunter2",
            "=hunter2",
            "B=“hunter2”",
        ] {
            let Mistake { line, cause } = read(format!("A=b\n{bad}\n").as_bytes()).unwrap_err();
            assert!(line == 2 && !cause.contains("hunter2"), "{bad}: {line}: {cause}");
        }
    }
}
