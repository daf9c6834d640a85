//! The syntax of `--set`.

use std::iter::Peekable;
use std::str::Chars;

use crate::{ChartError, Json, Table};

const DEEPEST: usize = 30;
const HIGHEST_INDEX: usize = 65_536;

#[derive(Clone, Copy, PartialEq)]
pub enum Typing {
    /// `true`, `false`, `null` and whole numbers are what they look like.
    Guessed,
    Strings,
}

type Rest<'a> = Peekable<Chars<'a>>;

pub(crate) fn assign(table: &mut Table, assignments: &str, typing: Typing) -> Result<(), ChartError> {
    let mut rest = assignments.chars().peekable();
    while rest.peek().is_some() {
        // The value stays out of the error, as it may be a secret.
        let key = rest.clone().take_while(|next| !"=,".contains(*next)).collect();
        let outcome = field(table, &mut rest, typing, 0);
        outcome.map_err(|message| ChartError::Set { key, message })?;
    }
    Ok(())
}

/// The text before the first of `stops` that no backslash guards, and that stop.
fn until(rest: &mut Rest, stops: &str) -> (String, Option<char>) {
    let mut text = String::new();
    loop {
        match rest.next() {
            Some('\\') => text.extend(rest.next()),
            Some(next) if !stops.contains(next) => text.push(next),
            stop => return (text, stop),
        }
    }
}

fn field(table: &mut Table, rest: &mut Rest, typing: Typing, depth: usize) -> Result<(), String> {
    match until(rest, "=[,.") {
        (name, _) if name.is_empty() => Err("a name is missing".into()),
        (name, stop) => within(table.entry(name).or_insert(Json::Null), stop, rest, typing, depth + 1),
    }
}

fn within(place: &mut Json, sign: Option<char>, rest: &mut Rest, typing: Typing, depth: usize) -> Result<(), String> {
    match (sign, &mut *place) {
        _ if depth > DEEPEST => return Err(format!("it is nested more than {DEEPEST} deep")),
        (Some('='), _) => *place = value(rest, typing)?,
        (Some(sign @ ('.' | '[')), Json::Null) => {
            *place = if sign == '.' {
                Table::new().into()
            } else {
                Json::Array(Vec::new())
            };
            within(place, Some(sign), rest, typing, depth)?;
        }
        (Some('.'), Json::Object(table)) => field(table, rest, typing, depth)?,
        (Some('['), Json::Array(items)) => {
            let index = until(rest, "]").0.parse().ok().filter(|index| *index <= HIGHEST_INDEX);
            let index: usize = index.ok_or(format!("an index must be 0 to {HIGHEST_INDEX}"))?;
            items.resize(items.len().max(index + 1), Json::Null);
            within(&mut items[index], rest.next(), rest, typing, depth + 1)?;
        }
        (Some('.' | '['), _) => return Err("a part of it already has a value of another type".into()),
        _ => return Err("write NAME=VALUE, and \\, for a comma in a value".into()),
    }
    Ok(())
}

fn value(rest: &mut Rest, typing: Typing) -> Result<Json, String> {
    if rest.next_if_eq(&'{').is_none() {
        return Ok(scalar(until(rest, ",").0, typing));
    }
    let mut items = Vec::new();
    loop {
        let (text, stop) = until(rest, ",}");
        items.push(scalar(text, typing));
        if stop.ok_or("a list must end with }")? == '}' {
            rest.next_if_eq(&',');
            return Ok(items.into());
        }
    }
}

fn scalar(text: String, typing: Typing) -> Json {
    match (&*text.to_ascii_lowercase(), text.parse::<i64>()) {
        _ if typing == Typing::Strings => text.into(),
        ("true", _) => true.into(),
        ("false", _) => false.into(),
        ("null", _) => Json::Null,
        (word, Ok(number)) if word == "0" || !word.starts_with('0') => number.into(),
        _ => text.into(),
    }
}
