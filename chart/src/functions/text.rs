//! Regular expressions, paths and other functions on strings.

use orch_template::Value;
use regex_lite::{NoExpand, Regex};

use super::{Outcome, Table, exactly, texts};

const LONGEST_RESULT: usize = 16 << 20;

pub(super) const FUNCTIONS: Table = &[
    ("regexMatch", is_match),
    ("mustRegexMatch", is_match),
    ("regexFind", |arguments| {
        let [pattern, text] = texts(arguments)?;
        Ok(regex(pattern)?.find(text).map_or("", |found| found.as_str()).into())
    }),
    ("regexFindAll", |arguments| {
        let (pattern, text, most) = limited(arguments)?;
        Ok(Value::list(regex(pattern)?.find_iter(text).take(most).map(|found| found.as_str().into())))
    }),
    ("regexSplit", |arguments| {
        let (pattern, text, most) = limited(arguments)?;
        Ok(Value::list(regex(pattern)?.splitn(text, most).map(Value::from)))
    }),
    ("regexReplaceAll", |arguments| replace(arguments, true)),
    ("mustRegexReplaceAll", |arguments| replace(arguments, true)),
    ("regexReplaceAllLiteral", |arguments| replace(arguments, false)),
    ("regexQuoteMeta", |arguments| {
        let escaped = |character| r"\.+*?()|[]{}^$".contains(character).then_some('\\').into_iter().chain([character]);
        texts(arguments).map(|[text]| text.chars().flat_map(escaped).collect::<String>().into())
    }),
    ("substr", |arguments| {
        let [start, end, text] = exactly(arguments)?;
        let (bytes, start) = (text.raw()?, usize::try_from(start.integer()?).unwrap_or(0));
        let end = usize::try_from(end.integer()?).unwrap_or(usize::MAX).min(bytes.len());
        bytes.get(start..end).map(Value::bytes).ok_or("the start is out of range".into())
    }),
    ("splitn", |arguments| {
        let [separator, most, text] = exactly(arguments)?;
        let parts = text.text()?.splitn(usize::try_from(most.integer()?).unwrap_or(usize::MAX), separator.text()?);
        Ok(Value::map(parts.enumerate().map(|(index, part)| (format!("_{index}"), part.into()))))
    }),
    ("nospace", |arguments| texts(arguments).map(|[text]| text.split_whitespace().collect::<String>().into())),
    ("plural", |arguments| {
        exactly(arguments).and_then(|[one, many, count]| Ok(if count.integer()? == 1 { one } else { many }.clone()))
    }),
    ("snakecase", |arguments| texts(arguments).map(|[text]| words(text).join("_").into())),
    ("kebabcase", |arguments| texts(arguments).map(|[text]| words(text).join("-").into())),
    ("camelcase", |arguments| {
        texts(arguments).map(|[text]| words(text).iter().map(|word| capital(word)).collect::<String>().into())
    }),
    ("base", |arguments| texts(arguments).map(|[path]| base(path).into())),
    ("dir", |arguments| texts(arguments).map(|[path]| clean(path.rfind('/').map_or("", |at| &path[..=at])).into())),
    ("clean", |arguments| texts(arguments).map(|[path]| clean(path).into())),
    ("ext", |arguments| {
        texts(arguments)
            .map(|[path]| path.rfind('.').map(|at| &path[at..]).filter(|end| !end.contains('/')).unwrap_or("").into())
    }),
    ("isAbs", |arguments| texts(arguments).map(|[path]| path.starts_with('/').into())),
];

fn regex(pattern: &str) -> Result<Regex, String> {
    Regex::new(pattern).map_err(|error| format!("cannot use the pattern: {error}"))
}

fn is_match(arguments: &[Value]) -> Outcome {
    let [pattern, text] = texts(arguments)?;
    Ok(regex(pattern)?.is_match(text).into())
}

/// A negative limit is none.
fn limited(arguments: &[Value]) -> Result<(&str, &str, usize), String> {
    let [pattern, text, most] = exactly(arguments)?;
    Ok((pattern.text()?, text.text()?, most.integer()?.try_into().unwrap_or(usize::MAX)))
}

fn replace(arguments: &[Value], expands: bool) -> Outcome {
    let [pattern, text, new] = texts(arguments)?;
    let regex = regex(pattern)?;
    if regex.find_iter(text).count() * new.len() + new.matches('$').count() * text.len() > LONGEST_RESULT {
        return Err("the result is too long".into());
    }
    Ok(if expands { regex.replace_all(text, new) } else { regex.replace_all(text, NoExpand(new)) }.into_owned().into())
}

/// In lower case. `HTTPServer` and `http_server` both have two.
fn words(text: &str) -> Vec<String> {
    let mut words = Vec::new();
    for part in text.split(['_', '-', ' ']) {
        let (letters, mut word) = (part.chars().collect::<Vec<_>>(), String::new());
        for (at, letter) in letters.iter().enumerate() {
            let precedes_lower = letters.get(at + 1).is_some_and(|next| next.is_lowercase());
            if at > 0 && letter.is_uppercase() && (!letters[at - 1].is_uppercase() || precedes_lower) {
                words.push(std::mem::take(&mut word));
            }
            word.extend(letter.to_lowercase());
        }
        words.push(word);
    }
    words
}

fn capital(word: &str) -> String {
    word.chars().take(1).flat_map(char::to_uppercase).chain(word.chars().skip(1)).collect()
}

pub(super) fn base(path: &str) -> &str {
    path.rsplit('/').find(|part| !part.is_empty()).unwrap_or(if path.is_empty() { "." } else { "/" })
}

fn clean(path: &str) -> String {
    let (root, mut parts) = (if path.starts_with('/') { "/" } else { "" }, Vec::new());
    for part in path.split('/') {
        match part {
            "" | "." => {}
            ".." if !root.is_empty() || parts.last().is_some_and(|last| *last != "..") => drop(parts.pop()),
            part => parts.push(part),
        }
    }
    if root.is_empty() && parts.is_empty() { ".".into() } else { format!("{root}{}", parts.join("/")) }
}
