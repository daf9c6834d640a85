//! Functions on regular expressions.

use orch_go_template::{Budget, Type, Value};

use super::call::{ITEM, Outcome, Table, exactly, one, texts};
use crate::pattern::{Pattern, PatternError, Replacement};

pub(super) const FUNCTIONS: Table = &[
    ("regexMatch", |arguments, budget| {
        let [pattern, text] = texts(arguments)?;
        match Pattern::new(pattern, budget) {
            Err(PatternError::Malformed(_)) => Ok(false.into()),
            pattern => Ok(pattern?.is_match(text, budget)?.into()),
        }
    }),
    ("mustRegexMatch", |arguments, budget| {
        let [pattern, text] = texts(arguments)?;
        Ok(Pattern::new(pattern, budget)?.is_match(text, budget)?.into())
    }),
    ("regexFind", |arguments, budget| {
        let [pattern, text] = texts(arguments)?;
        let found = Pattern::new(pattern, budget)?
            .matches(text, false, budget)?
            .next(budget)?;
        Ok(found.map_or("", |found| &text[found.whole()]).into())
    }),
    ("regexFindAll", |arguments, budget| {
        let Found { text, places, .. } = find_all(arguments, budget)?;
        let go_type = if places.is_empty() {
            &Type::NIL_STRINGS
        } else {
            &Type::STRINGS
        };
        Ok(Value::list(places.into_iter().map(|place| text[place].into())).typed(go_type))
    }),
    ("regexSplit", split),
    ("regexReplaceAll", replace),
    ("mustRegexReplaceAll", replace),
    ("regexReplaceAllLiteral", |arguments, budget| {
        let [pattern, text, new] = texts(arguments)?;
        Ok(Replacement::literal(new)
            .apply(&Pattern::new(pattern, budget)?, text, budget)?
            .into())
    }),
    ("regexQuoteMeta", |arguments, _| {
        let escaped = |byte: &u8| {
            br"\.+*?()|[]{}^$"
                .contains(byte)
                .then_some(b'\\')
                .into_iter()
                .chain([*byte])
        };
        Ok(Value::bytes(
            &one(arguments)?.raw()?.iter().flat_map(escaped).collect::<Vec<_>>(),
        ))
    }),
];

struct Found<'a> {
    pattern: &'a str,
    text: &'a str,
    most: usize,
    places: Vec<std::ops::Range<usize>>,
}

/// A negative limit is none.
fn find_all<'a>(arguments: &'a [Value], budget: &mut Budget) -> Result<Found<'a>, String> {
    let [pattern, text, most] = exactly(arguments)?;
    let pattern = pattern.text()?;
    let text = text.text()?;
    let most = most.integer()?.try_into().unwrap_or(usize::MAX);
    let compiled = Pattern::new(pattern, budget)?;
    let mut places = Vec::new();
    let mut matches = compiled.matches(text, false, budget)?;
    while places.len() < most
        && let Some(found) = matches.next(budget)?
    {
        budget.spend(ITEM)?;
        places.push(found.whole());
    }
    Ok(Found {
        pattern,
        text,
        most,
        places,
    })
}

/// An empty match at either end makes no empty part.
fn split(arguments: &[Value], budget: &mut Budget) -> Outcome {
    let Found {
        pattern,
        text,
        most,
        places,
    } = find_all(arguments, budget)?;
    if most == 0 {
        return Ok(Value::list([]).typed(&Type::NIL_STRINGS));
    }
    let mut parts = Vec::new();
    let mut start = 0;
    let mut end = 0;
    for place in places {
        if parts.len() + 1 == most {
            break;
        }
        if place.end > 0 {
            parts.push(text[start..place.start].into());
        }
        start = place.end;
        end = place.start;
    }
    if end < text.len() || (text.is_empty() && !pattern.is_empty()) {
        parts.push(text[start..].into());
    }
    Ok(Value::list(parts).typed(&Type::STRINGS))
}

fn replace(arguments: &[Value], budget: &mut Budget) -> Outcome {
    let [pattern, text, new] = texts(arguments)?;
    let pattern = Pattern::new(pattern, budget)?;
    Ok(Replacement::parse(new, &pattern, budget)?
        .apply(&pattern, text, budget)?
        .into())
}
