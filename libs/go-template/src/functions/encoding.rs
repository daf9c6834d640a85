//! JSON, base64 and escaping for URLs.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value as Json;

use super::text::print;
use crate::arguments::{Function, Outcome, one};
use crate::budget::within_limit;
use crate::json::{self, Style};
use crate::{Convert, Value};

pub(super) fn find(name: &str) -> Option<Function> {
    Some(match name {
        "toJson" | "toJSON" => |arguments| Ok(json::write(one(arguments)?, Style::Compact)?.unwrap_or_default().into()),
        "toPrettyJson" => |arguments| Ok(json::write(one(arguments)?, Style::Pretty)?.unwrap_or_default().into()),
        "toRawJson" => |arguments| Ok(one(arguments)?.to_json()?.ok_or("a number is not finite")?.into()),
        "fromJson" | "parseJSON" => from_json,
        "b64enc" | "base64Encode" => |arguments| Ok(STANDARD.encode(one(arguments)?.raw()?).into()),
        "b64dec" | "base64Decode" => |arguments| {
            let encoded: String = one(arguments)?.text()?.split(['\r', '\n']).collect();
            Ok(Value::bytes(
                &STANDARD.decode(encoded).map_err(|_| "the string is not base64")?,
            ))
        },
        "urlquery" => |arguments| {
            let escape = |byte: u8| match byte {
                b' ' => "+".into(),
                _ if byte.is_ascii_alphanumeric() || b"-_.~".contains(&byte) => char::from(byte).to_string(),
                _ => format!("%{byte:02X}"),
            };
            let shown = |value: &Value| {
                if *value == Value::Nil {
                    "<no value>".into()
                } else {
                    value.clone()
                }
            };
            let text = print(&arguments.iter().map(shown).collect::<Vec<_>>())?;
            Ok(text.raw()?.iter().copied().map(escape).collect::<String>().into())
        },
        _ => return None,
    })
}

fn from_json(arguments: &[Value]) -> Outcome {
    let text = one(arguments)?.raw()?;
    // Parsed, it is many times larger.
    within_limit(text.len() * 4)?;
    let refusal = |error: serde_json::Error| format!("the string is not JSON, at line {}", error.line());
    Ok((&serde_json::from_slice::<Json>(text).map_err(refusal)?).into())
}
