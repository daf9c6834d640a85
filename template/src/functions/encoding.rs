//! JSON, base64 and escaping for URLs.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value as Json;

use super::{Function, Outcome, one, within_limit};
use crate::Value;
use crate::print::plain;

pub(super) fn find(name: &str) -> Option<Function> {
    Some(match name {
        "toJson" | "toJSON" => |arguments| Ok(escape_html(&json(one(arguments)?).to_string())),
        "toPrettyJson" => |arguments| Ok(escape_html(&format!("{:#}", json(one(arguments)?)))),
        "toRawJson" => |arguments| Ok(json(one(arguments)?).to_string().into()),
        "fromJson" | "parseJSON" => from_json,
        "b64enc" | "base64Encode" => |arguments| Ok(STANDARD.encode(one(arguments)?.raw()?).into()),
        "b64dec" | "base64Decode" => |arguments| {
            let encoded: String = one(arguments)?.text()?.split(['\r', '\n']).collect();
            Ok(Value::bytes(&STANDARD.decode(encoded).map_err(|_| "the string is not base64")?))
        },
        "urlquery" => |arguments| {
            let escape = |byte: u8| match byte {
                b' ' => "+".into(),
                _ if byte.is_ascii_alphanumeric() || b"-_.~".contains(&byte) => char::from(byte).to_string(),
                _ => format!("%{byte:02X}"),
            };
            Ok(arguments.iter().map(plain).collect::<String>().bytes().map(escape).collect::<String>().into())
        },
        _ => return None,
    })
}

fn json(value: &Value) -> Json {
    match value {
        Value::Nil | Value::Method(_) => Json::Null,
        Value::Bool(truth) => (*truth).into(),
        Value::Integer(number) => (*number).into(),
        Value::Float(number) if number.fract() == 0.0 && number.abs() < 9e18 => (*number as i64).into(),
        Value::Float(number) => (*number).into(),
        Value::Text(_) | Value::Bytes(_) => plain(value).into(),
        Value::List(list) => list.iter().map(json).collect(),
        Value::Map(map) => map.entries().iter().map(|(key, value)| (key.clone(), json(value))).collect(),
    }
}

/// Go does so by default.
fn escape_html(json: &str) -> Value {
    let escape = |text: String, c: char| text.replace(c, &format!("\\u{:04x}", u32::from(c)));
    ['<', '>', '&', '\u{2028}', '\u{2029}'].into_iter().fold(json.into(), escape).into()
}

fn from_json(arguments: &[Value]) -> Outcome {
    let text = one(arguments)?.raw()?;
    // Parsed, it is many times larger.
    within_limit(text.len() * 4)?;
    let refusal = |error: serde_json::Error| format!("the string is not JSON, at line {}", error.line());
    Ok((&serde_json::from_slice::<Json>(text).map_err(refusal)?).into())
}
