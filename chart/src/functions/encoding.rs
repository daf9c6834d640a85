//! YAML, JSON, digests and random text.

use orch_template::Value;
use ring::digest::{self, Algorithm};
use ring::rand::{SecureRandom, SystemRandom};

use super::{Outcome, Table, count, exactly, one, texts};
use crate::values::from_template;
use crate::{Json, yaml};

pub(super) const FUNCTIONS: Table = &[
    ("toYaml", to_yaml),
    ("mustToYaml", to_yaml),
    ("fromYaml", |arguments| texts(arguments).map(|[text]| as_map(from_yaml(text)))),
    ("fromYamlArray", |arguments| texts(arguments).map(|[text]| as_list(from_yaml(text)))),
    ("fromJson", |arguments| texts(arguments).map(|[text]| as_map(from_json(text)))),
    ("fromJsonArray", |arguments| texts(arguments).map(|[text]| as_list(from_json(text)))),
    ("mustFromJson", |arguments| Ok((&from_json(one(arguments)?.text()?)?).into())),
    ("sha1sum", |arguments| sum(arguments, &digest::SHA1_FOR_LEGACY_USE_ONLY)),
    ("sha256sum", |arguments| sum(arguments, &digest::SHA256)),
    ("sha512sum", |arguments| sum(arguments, &digest::SHA512)),
    ("randAlphaNum", |arguments| Ok(random(count(one(arguments)?)?, u8::is_ascii_alphanumeric)?.into())),
    ("randAlpha", |arguments| Ok(random(count(one(arguments)?)?, u8::is_ascii_alphabetic)?.into())),
    ("randNumeric", |arguments| Ok(random(count(one(arguments)?)?, u8::is_ascii_digit)?.into())),
    ("randAscii", |arguments| Ok(random(count(one(arguments)?)?, |byte| (b' '..=b'~').contains(byte))?.into())),
    ("uuidv4", |arguments| {
        let [] = exactly(arguments)?;
        let hex = |length| random(length, |byte| b"0123456789abcdef".contains(byte));
        let variant = random(1, |byte| b"89ab".contains(byte))?;
        Ok(format!("{}-{}-4{}-{variant}{}-{}", hex(8)?, hex(4)?, hex(3)?, hex(3)?, hex(12)?).into())
    }),
];

fn to_yaml(arguments: &[Value]) -> Outcome {
    Ok(yaml::write(&from_template(one(arguments)?)).into())
}

fn from_yaml(text: &str) -> Result<Json, String> {
    Ok(yaml::read(text).map_err(|error| error.to_string())?.into_iter().next().unwrap_or_default())
}

fn from_json(text: &str) -> Result<Json, String> {
    serde_json::from_str(text).map_err(|error| error.to_string())
}

/// Charts look for the key `Error` to learn that a text is no map.
fn as_map(parsed: Result<Json, String>) -> Value {
    match parsed {
        Ok(Json::Null) => Value::map::<&str>([]),
        Ok(map @ Json::Object(_)) => (&map).into(),
        other => Value::map([("Error", other.err().unwrap_or("the text is not a map".into()).into())]),
    }
}

fn as_list(parsed: Result<Json, String>) -> Value {
    match parsed {
        Ok(Json::Null) => Value::list([]),
        Ok(list @ Json::Array(_)) => (&list).into(),
        other => Value::list([other.err().unwrap_or("the text is not a list".into()).into()]),
    }
}

fn sum(arguments: &[Value], algorithm: &'static Algorithm) -> Outcome {
    let sum = digest::digest(algorithm, one(arguments)?.raw()?);
    Ok(sum.as_ref().iter().map(|byte| format!("{byte:02x}")).collect::<String>().into())
}

/// Charts make passwords of these, so they come from the system's generator.
fn random(length: usize, is_wanted: fn(&u8) -> bool) -> Result<String, String> {
    let (mut text, mut bytes) = (String::new(), [0; 256]);
    while text.len() < length {
        SystemRandom::new().fill(&mut bytes).map_err(|_| "the system gave no random bytes")?;
        text.extend(bytes.into_iter().filter(is_wanted).map(char::from).take(length - text.len()));
    }
    Ok(text)
}
