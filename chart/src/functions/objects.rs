//! `.Files` and `.Capabilities`, which have methods.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use orch_template::Value;

use super::{Outcome, Table, exactly, one, text};
use crate::{Json, yaml};

pub(super) const METHODS: Table = &[
    ("Get", file),
    ("GetBytes", file),
    ("Lines", |arguments| Ok(Value::list(file(arguments)?.text()?.split_terminator('\n').map(Value::from)))),
    ("Glob", |arguments| {
        let [all, pattern] = exactly(arguments)?;
        let (pattern, all) = (crate::files::glob(pattern.text()?)?, all.as_map()?.entries());
        Ok(files(
            all.iter().filter(|(name, _)| pattern.is_match(name)).map(|(name, data)| (name.clone(), data.clone())),
        ))
    }),
    ("AsConfig", |arguments| by_base_name(arguments, |data| String::from_utf8_lossy(data).into())),
    ("AsSecrets", |arguments| by_base_name(arguments, |data| STANDARD.encode(data))),
    ("Has", |arguments| {
        exactly(arguments).and_then(|[all, name]| Ok(all.as_map()?.get(name.text()?).is_true().into()))
    }),
    ("String", |arguments| Ok(one(arguments)?.as_map()?.get("Version"))),
];

pub(crate) fn files(files: impl Iterator<Item = (String, Value)>) -> Value {
    Value::object(files, &["Get", "GetBytes", "Lines", "Glob", "AsConfig", "AsSecrets"])
}

pub(crate) fn api_versions(names: &[String]) -> Value {
    Value::object(names.iter().map(|name| (name, name.as_str().into())), &["Has"])
}

pub(crate) fn kube_version(version: &semver::Version) -> Value {
    let (whole, major, minor) = (format!("v{version}"), version.major.to_string(), version.minor.to_string());
    let fields = [("Version", &whole), ("GitVersion", &whole), ("Major", &major), ("Minor", &minor)];
    Value::object(fields.map(|(name, text)| (name, text.as_str().into())), &["String"])
}

/// Empty if there is none.
fn file(arguments: &[Value]) -> Outcome {
    let [all, name] = exactly(arguments)?;
    Ok(all.as_map()?.entries().get(name.text()?).cloned().unwrap_or_else(|| "".into()))
}

fn by_base_name(arguments: &[Value], encode: fn(&[u8]) -> String) -> Outcome {
    let all = one(arguments)?.as_map()?.entries();
    let entries = all.iter().map(|(name, data)| Ok((text::base(name), encode(data.raw()?))));
    Ok(yaml::write(&entries.collect::<Result<Json, String>>()?).into())
}
