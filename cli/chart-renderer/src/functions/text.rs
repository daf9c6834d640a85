//! Paths, and other functions on strings.

use orch_go_template::Value;

use super::call::{ITEM, Table, exactly, one, texts};

pub(super) const FUNCTIONS: Table = &[
    ("substr", |arguments, _| {
        let [start, end, text] = exactly(arguments)?;
        let bytes = text.raw()?;
        let start = start.integer()?;
        let end = usize::try_from(end.integer()?).unwrap_or(usize::MAX);
        // Only after a start that is not negative may the end be out of range.
        let range = usize::try_from(start).map_or(0..end, |start| start..end.min(bytes.len()));
        bytes
            .get(range)
            .map(Value::bytes)
            .ok_or("the bounds are out of range".into())
    }),
    ("splitn", |arguments, budget| {
        let [separator, most, text] = exactly(arguments)?;
        let separator = separator.text()?;
        let most = most.integer()?.try_into().unwrap_or(usize::MAX);
        let text = text.text()?;
        budget.spend(text.splitn(most, separator).count() * 2 * ITEM)?;
        let parts: Vec<_> = if separator.is_empty() {
            let part = |(index, (at, first)): (usize, (usize, char))| {
                if index + 1 == most {
                    &text[at..]
                } else {
                    &text[at..at + first.len_utf8()]
                }
            };
            text.char_indices().take(most).enumerate().map(part).collect()
        } else {
            text.splitn(most, separator).collect()
        };
        Ok(Value::map(
            parts
                .into_iter()
                .enumerate()
                .map(|(index, part)| (format!("_{index}"), part.into())),
        ))
    }),
    // Helm takes each byte for a character, which garbles other text than ASCII once anything is removed.
    ("nospace", |arguments, _| {
        let text = one(arguments)?;
        let kept: String = text
            .raw()?
            .iter()
            .copied()
            .map(char::from)
            .filter(|c| !c.is_whitespace())
            .collect();
        Ok(if kept.chars().count() == text.raw()?.len() {
            text.clone()
        } else {
            kept.into()
        })
    }),
    ("plural", |arguments, _| {
        exactly(arguments).and_then(|[one, many, count]| Ok(if count.integer()? == 1 { one } else { many }.clone()))
    }),
    ("base", |arguments, _| texts(arguments).map(|[path]| base(path).into())),
    ("dir", |arguments, _| {
        texts(arguments).map(|[path]| clean(path.rfind('/').map_or("", |at| &path[..=at])).into())
    }),
    ("clean", |arguments, _| {
        texts(arguments).map(|[path]| clean(path).into())
    }),
    ("ext", |arguments, _| {
        texts(arguments).map(|[path]| {
            path.rfind('.')
                .map(|at| &path[at..])
                .filter(|end| !end.contains('/'))
                .unwrap_or("")
                .into()
        })
    }),
    ("isAbs", |arguments, _| {
        texts(arguments).map(|[path]| path.starts_with('/').into())
    }),
];

pub(super) fn base(path: &str) -> &str {
    path.rsplit('/')
        .find(|part| !part.is_empty())
        .unwrap_or(if path.is_empty() { "." } else { "/" })
}

fn clean(path: &str) -> String {
    let root = if path.starts_with('/') { "/" } else { "" };
    let mut parts = Vec::new();
    for part in path.split('/') {
        match part {
            "" | "." => {}
            ".." if !root.is_empty() || parts.last().is_some_and(|last| *last != "..") => drop(parts.pop()),
            part => parts.push(part),
        }
    }
    if root.is_empty() && parts.is_empty() {
        ".".into()
    } else {
        format!("{root}{}", parts.join("/"))
    }
}
