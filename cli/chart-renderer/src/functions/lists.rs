//! Lists.

use orch_go_template::{Budget, Convert, Type, Value};

use super::call::{ITEM, Outcome, Table, exactly, first_and_rest, one};

const CHUNKS: Type = Type::new("[][]interface {}", "slice");

pub(super) const FUNCTIONS: Table = &[
    ("tuple", |items, _| Ok(Value::list(items.to_vec()))),
    ("prepend", |arguments, _| {
        let [list, item] = exactly(arguments)?;
        Ok(Value::list([item].into_iter().chain(list.items()?).cloned()))
    }),
    ("initial", |arguments, _| {
        Ok(list_or_nil(one(arguments)?.items()?.split_last().map(|(_, rest)| rest)))
    }),
    ("rest", |arguments, _| {
        Ok(list_or_nil(
            one(arguments)?.items()?.split_first().map(|(_, rest)| rest),
        ))
    }),
    ("concat", |lists, _| {
        let items = lists.iter().map(Value::items).collect::<Result<Vec<_>, _>>()?.concat();
        Ok(list_or_nil((!items.is_empty()).then_some(&items)))
    }),
    ("slice", |arguments, _| slice(arguments)),
    ("without", |arguments, budget| {
        let (list, unwanted) = first_and_rest(arguments)?;
        let mut kept = Vec::new();
        for item in list.items()? {
            if !is_among(item, unwanted, budget)? {
                kept.push(item.clone());
            }
        }
        Ok(Value::list(kept))
    }),
    ("uniq", |arguments, budget| {
        let mut kept = Vec::new();
        for item in one(arguments)?.items()? {
            if !is_among(item, &kept, budget)? {
                kept.push(item.clone());
            }
        }
        Ok(Value::list(kept))
    }),
    ("chunk", |arguments, _| {
        let [size, list] = exactly(arguments)?;
        let size = usize::try_from(size.integer()?).ok().filter(|size| *size > 0);
        let chunks = list.items()?.chunks(size.ok_or("a size below 1 is not supported")?);
        Ok(Value::list(chunks.map(|chunk| Value::list(chunk.to_vec()))).typed(&CHUNKS))
    }),
    ("toStrings", |arguments, _| strings(one(arguments)?)),
    ("sortAlpha", |arguments, _| {
        let list = one(arguments)?;
        let all = strings(&if list.kind() == "slice" {
            list.clone()
        } else {
            list.to_text()?
        })?;
        let mut texts = all.items()?.to_vec();
        texts.sort_by(|left, right| left.raw().cmp(&right.raw()));
        Ok(Value::list(texts).typed(all.go_type().unwrap_or(&Type::STRINGS)))
    }),
];

fn list_or_nil(items: Option<&[Value]>) -> Value {
    items.map_or_else(
        || Value::list([]).typed(&Type::NIL_LIST),
        |items| Value::list(items.to_vec()),
    )
}

/// Each comparison may read all of `item`.
fn is_among(item: &Value, others: &[Value], budget: &mut Budget) -> Result<bool, String> {
    let before = budget.left();
    item.weigh(budget)?;
    budget.spend((before - budget.left()).saturating_mul(others.len()) / (ITEM / 2))?;
    Ok(others.contains(item))
}

/// Sprig's, which hides Go's: it takes no string, and casts its bounds.
fn slice(arguments: &[Value]) -> Outcome {
    let (list, bounds) = first_and_rest(arguments)?;
    let items = list.items()?;
    if items.is_empty() {
        return Ok(Value::Nil);
    }
    let bound = |index, default| {
        bounds
            .get(index)
            .map_or(Some(default), |at: &Value| at.to_integer().try_into().ok())
    };
    let range = bound(0, 0)
        .zip(bound(1, items.len()))
        .filter(|(start, end)| start <= end);
    let (start, end) = range.ok_or("the index is out of range")?;
    // Go may find spare room there.
    let part = items
        .get(start..end)
        .ok_or("a slice beyond the list's end is not supported")?;
    Ok(Value::list(part.to_vec()).typed(list.go_type().unwrap_or(&Type::LIST)))
}

/// Leaves out nil, and takes what is no list as the only item.
fn strings(list: &Value) -> Outcome {
    if list.type_name() == Type::STRINGS.name {
        return Ok(list.clone());
    }
    let items = if list.kind() == "slice" {
        list.items()?
    } else {
        std::slice::from_ref(list)
    };
    let texts = items.iter().filter(|item| **item != Value::Nil).map(Value::to_text);
    Ok(Value::list(texts.collect::<Result<Vec<_>, _>>()?).typed(&Type::STRINGS))
}
