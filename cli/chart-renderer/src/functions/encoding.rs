//! YAML, JSON, base64, digests and random text.

use std::sync::LazyLock;

use base64::Engine;
use base64::engine::{GeneralPurpose, GeneralPurposeConfig};
use orch_go_template::{Budget, Type, Value};
use regex_lite::{Captures, Regex};
use ring::digest::{self, Algorithm};
use ring::rand::{SecureRandom, SystemRandom};

use super::call::{ITEM, Outcome, Table, count, exactly, one, texts};
use crate::{Json, yaml};

pub(super) const FUNCTIONS: Table = &[
    ("toYaml", |arguments, _| {
        Ok(yaml::write(one(arguments)?)?.unwrap_or_default().into())
    }),
    ("mustToYaml", |arguments, _| {
        Ok(yaml::write(one(arguments)?)?.ok_or("a number is not finite")?.into())
    }),
    ("fromYaml", |arguments, budget| {
        Ok(as_map(from_yaml(source(arguments, budget)?, budget)?, &Type::MAP))
    }),
    ("fromYamlArray", |arguments, budget| {
        Ok(as_list(from_yaml(source(arguments, budget)?, budget)?, &Type::LIST))
    }),
    ("fromJson", |arguments, budget| {
        Ok(as_map(from_json(source(arguments, budget)?), &Type::NIL_MAP))
    }),
    ("fromJsonArray", |arguments, budget| {
        Ok(as_list(from_json(source(arguments, budget)?), &Type::NIL_LIST))
    }),
    ("mustFromJson", |arguments, budget| {
        Ok((&from_json(source(arguments, budget)?)?).into())
    }),
    ("b64dec", |arguments, _| from_base64(one(arguments)?.raw()?)),
    ("sha1sum", |arguments, _| {
        sum(arguments, &digest::SHA1_FOR_LEGACY_USE_ONLY)
    }),
    ("sha256sum", |arguments, _| sum(arguments, &digest::SHA256)),
    ("sha512sum", |arguments, _| sum(arguments, &digest::SHA512)),
    ("randAlphaNum", |arguments, _| {
        Ok(random(count(one(arguments)?)?, u8::is_ascii_alphanumeric)?.into())
    }),
    ("randAlpha", |arguments, _| {
        Ok(random(count(one(arguments)?)?, u8::is_ascii_alphabetic)?.into())
    }),
    ("randNumeric", |arguments, _| {
        Ok(random(count(one(arguments)?)?, u8::is_ascii_digit)?.into())
    }),
    ("randAscii", |arguments, _| {
        Ok(random(count(one(arguments)?)?, |byte| (b' '..=b'~').contains(byte))?.into())
    }),
    ("uuidv4", |arguments, _| {
        let [] = exactly(arguments)?;
        let hex = |length| random(length, |byte| b"0123456789abcdef".contains(byte));
        let variant = random(1, |byte| b"89ab".contains(byte))?;
        Ok(format!("{}-{}-4{}-{variant}{}-{}", hex(8)?, hex(4)?, hex(3)?, hex(3)?, hex(12)?).into())
    }),
];

/// Text to parse, which takes more than to read it.
fn source<'a>(arguments: &'a [Value], budget: &mut Budget) -> Result<&'a str, String> {
    let [text] = texts(arguments)?;
    budget.spend(text.len() * ITEM / 4).map(|()| text)
}

/// The inner error is the text's fault, and becomes part of the result.
fn from_yaml(text: &str, budget: &mut Budget) -> Result<Result<Json, String>, String> {
    Ok(yaml::read_first(text, budget)?.map_err(|error| error.to_string()))
}

fn from_json(text: &str) -> Result<Json, String> {
    const ESCAPES: &str = r"\\\\|\\u(?i:d[89ab]..)\\u(?i:d[c-f]..)|(\\u(?i:d[89a-f][0-9a-f]{2}))";
    static SURROGATES: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(ESCAPES).ok());
    serde_json::from_str(text).or_else(|error| {
        // Go replaces half of a surrogate pair, where serde_json refuses it.
        let mend = |found: &Captures| {
            if found.get(1).is_some() {
                "\u{fffd}".into()
            } else {
                found[0].to_owned()
            }
        };
        let mended = SURROGATES
            .as_ref()
            .and_then(|all| serde_json::from_str(&all.replace_all(text, mend)).ok());
        mended.ok_or_else(|| error.to_string())
    })
}

/// Helm gives Go's complaint as the result, and charts look for it to tell base64 from other text.
fn from_base64(text: &[u8]) -> Outcome {
    const LENIENT: GeneralPurpose = GeneralPurpose::new(
        &base64::alphabet::STANDARD,
        GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true),
    );
    let is_break = |byte: &u8| b"\r\n".contains(byte);
    if let Ok(bytes) = LENIENT.decode(text.iter().copied().filter(|byte| !is_break(byte)).collect::<Vec<_>>()) {
        return Ok(Value::bytes(&bytes));
    }
    let mut rest = text.iter().enumerate().filter(|(_, byte)| !is_break(byte)).peekable();
    let is_digit = |(_, byte): &(usize, &u8)| byte.is_ascii_alphanumeric() || b"+/".contains(byte);
    let left_over = std::iter::from_fn(|| rest.next_if(is_digit)).count() % 4;
    let place = match (left_over, rest.take(3).collect::<Vec<_>>().as_slice()) {
        (2, [(_, b'='), (_, b'='), (at, _)]) | (3, [(_, b'='), (at, _), ..]) => *at,
        (2, [(_, b'='), (at, _), ..]) => at - 1,
        (2, [(_, b'=')]) => text.len(),
        (_, [(at, _), ..]) => *at,
        (_, []) => text.len() - left_over,
    };
    Ok(format!("illegal base64 data at input byte {place}").into())
}

/// Charts look for the key `Error` to learn that a text is no map.
fn as_map(parsed: Result<Json, String>, for_null: &'static Type) -> Value {
    match parsed {
        Ok(Json::Null) => Value::map::<&str>([]).typed(for_null),
        Ok(map @ Json::Object(_)) => (&map).into(),
        other => Value::map([("Error", other.err().unwrap_or("the text is not a map".into()).into())]),
    }
}

fn as_list(parsed: Result<Json, String>, for_null: &'static Type) -> Value {
    match parsed {
        Ok(Json::Null) => Value::list([]).typed(for_null),
        Ok(list @ Json::Array(_)) => (&list).into(),
        other => Value::list([format!(
            "cannot parse: {}",
            other.err().unwrap_or("the text is not a list".into())
        )
        .into()]),
    }
}

fn sum(arguments: &[Value], algorithm: &'static Algorithm) -> Outcome {
    let sum = digest::digest(algorithm, one(arguments)?.raw()?);
    Ok(hex::encode(sum).into())
}

/// Charts make passwords of these, so they come from the system's generator.
fn random(length: usize, is_wanted: fn(&u8) -> bool) -> Result<String, String> {
    let mut text = String::new();
    let mut bytes = [0; 256];
    while text.len() < length {
        SystemRandom::new()
            .fill(&mut bytes)
            .map_err(|_| "the system gave no random bytes")?;
        text.extend(
            bytes
                .into_iter()
                .filter(is_wanted)
                .map(char::from)
                .take(length - text.len()),
        );
    }
    Ok(text)
}
