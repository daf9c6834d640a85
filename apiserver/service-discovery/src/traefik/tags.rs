//! Reads one instance's `traefik.*` tags into routers, services and middlewares.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde_json::{Value, json};

/// Such as `["http", "routers", "shop"]`.
pub(crate) type ElementPath = [String; 3];
pub(crate) type Elements = BTreeMap<ElementPath, Value>;

const MOST_DOMAINS: usize = 64;

/// Each option's path, without the element's name, and its type.
static OPTIONS: LazyLock<Vec<(Vec<&str>, &str)>> = LazyLock::new(|| {
    let lines = include_str!("options.txt")
        .lines()
        .filter(|line| !line.starts_with('#'));
    let options = lines
        .filter_map(|line| line.split_once(' '))
        .flat_map(|(place, options)| {
            options.split(' ').map(move |option| {
                let (name, r#type) = option.split_once(':').unwrap_or((option, "text"));
                (place.split('.').chain(name.split('.')).collect(), r#type)
            })
        });
    options.collect()
});

/// None if the tags do not ask for Traefik.
pub(crate) fn read(tags: &[String]) -> Result<Option<Elements>, String> {
    let settings = tags
        .iter()
        .filter_map(|tag| tag.strip_prefix("traefik.")?.split_once('='));
    let settings: BTreeMap<_, _> = settings.map(|(key, value)| (key.trim(), value.trim())).collect();
    if settings.is_empty() || settings.get("enable").is_some_and(|value| flag(value) != Some(true)) {
        return Ok(None);
    }
    let mut elements = Elements::new();
    for (key, value) in settings {
        // The rest are for other providers, or for Traefik 1.
        if ["http.", "tcp.", "udp."]
            .iter()
            .any(|protocol| key.to_ascii_lowercase().starts_with(protocol))
        {
            set(&mut elements, key, value).map_err(|problem| format!("the tag traefik.{key} {problem}"))?;
        }
    }
    Ok(Some(elements))
}

fn set(elements: &mut Elements, key: &str, text: &str) -> Result<(), &'static str> {
    const UNKNOWN: &str = "is not an option that orch knows";
    let words: Vec<_> = key.split('.').collect();
    let [protocol, section, name, path @ ..] = &words[..] else {
        return Err(UNKNOWN);
    };
    let typed = [&[*protocol, *section], path].concat();
    let is_option = |known: &[&str]| known.len() == typed.len() && known.iter().zip(&typed).all(|(a, b)| fits(a, b));
    let (known, r#type) = OPTIONS.iter().find(|(known, _)| is_option(known)).ok_or(UNKNOWN)?;
    if !is_name(name) {
        return Err("needs a name of letters, digits, - and _");
    }
    let Some(value) = convert(r#type, text)? else {
        return Ok(());
    };
    let mut node = elements
        .entry([known[0], known[1], name].map(String::from))
        .or_default();
    for (known, word) in known[2..].iter().zip(path) {
        if !node.is_object() {
            *node = json!({});
        }
        node = &mut node[if *known == "*" {
            word
        } else {
            known.trim_end_matches("[]")
        }];
        if let Some(index) = index_in(word) {
            let mut items = node.as_array().cloned().unwrap_or_default();
            items.resize(items.len().max(index + 1), json!({}));
            *node = items.into();
            node = &mut node[index];
        }
    }
    // A section that is merely switched on may have options already.
    if !(value.is_object() && node.is_object()) {
        *node = value;
    }
    Ok(())
}

fn is_name(word: &str) -> bool {
    !word.is_empty()
        && word
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '_'))
}

fn index_in(word: &str) -> Option<usize> {
    word.strip_suffix(']')?
        .split_once('[')?
        .1
        .parse()
        .ok()
        .filter(|index| *index < MOST_DOMAINS)
}

fn fits(known: &str, word: &str) -> bool {
    match (known.strip_suffix("[]"), word.split_once('[')) {
        (Some(known), Some((name, _))) => known.eq_ignore_ascii_case(name) && index_in(word).is_some(),
        (Some(_), None) => false,
        (None, _) => (known == "*" && is_name(word)) || (known != "*" && known.eq_ignore_ascii_case(word)),
    }
}

fn flag(text: &str) -> Option<bool> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "t" | "1" => Some(true),
        "false" | "f" | "0" => Some(false),
        _ => None,
    }
}

/// None for what leaves the option unset.
fn convert(r#type: &str, text: &str) -> Result<Option<Value>, &'static str> {
    // Traefik reads the JSON as YAML, which allows none of these.
    if text.contains(|c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}')) {
        return Err("holds a control character");
    }
    let flag = || flag(text).ok_or("must be true or false");
    Ok(match r#type {
        "section" => (text.is_empty() || flag()?).then(|| json!({})),
        "flag" => Some(flag()?.into()),
        "number" => Some(text.parse::<i64>().map_err(|_| "must be a whole number")?.into()),
        "time" if !is_time(text) => return Err("must be a time such as 10s"),
        "list" => {
            let items = text
                .split(',')
                .map(str::trim)
                .filter(|item| !item.is_empty())
                .map(own_provider);
            Some(items.collect::<Value>()).filter(|list| *list != json!([]))
        }
        _ => Some(own_provider(text).into()),
    })
}

/// Whole seconds, or numbers with units.
fn is_time(text: &str) -> bool {
    let mut units = text
        .split(|c: char| c.is_ascii_digit())
        .filter(|unit| !unit.is_empty())
        .peekable();
    let mut numbers = text.split(|c: char| !c.is_ascii_digit());
    text.starts_with(|c: char| c.is_ascii_digit())
        && (units.peek().is_none() || text.ends_with(['s', 'm', 'h']))
        && units.all(|unit| ["ms", "s", "m", "h"].contains(&unit))
        && numbers.all(|number| number.len() <= 6)
        && text.len() <= 12
}

/// What tags used to define now comes from the HTTP provider.
fn own_provider(text: &str) -> String {
    match text.rsplit_once('@') {
        Some((name, "consulcatalog" | "nomad")) if is_name(name) => format!("{name}@http"),
        _ => text.into(),
    }
}
