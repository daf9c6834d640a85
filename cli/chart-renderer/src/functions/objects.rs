//! `.Files`, `.Capabilities` and `.Values`, which have methods.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use orch_go_template::{Convert, Map, Type, Value};

use super::call::{ITEM, Outcome, Table, exactly, one};
use super::text;
use crate::yaml;

const FILES: Type = Type {
    methods: &["Get", "GetBytes", "Lines", "Glob", "AsConfig", "AsSecrets"],
    ..Type::new("engine.files", "map")
};
const CAPABILITIES: Type = Type::new("*common.Capabilities", "ptr");
const API_VERSIONS: Type = Type {
    methods: &["Has"],
    ..Type::new("common.VersionSet", "slice")
};
const KUBE_VERSION: Type = Type {
    methods: &["String"],
    ..Type::new("common.KubeVersion", "struct")
};
const HELM_VERSION: Type = Type::new("version.BuildInfo", "struct");

pub(super) const METHODS: Table = &[
    ("Get", |arguments, _| file(arguments)?.to_text()),
    ("GetBytes", |arguments, _| file(arguments)),
    ("Lines", |arguments, budget| {
        let text = file(arguments)?.to_text()?;
        budget.spend(text.text()?.matches('\n').count() * ITEM)?;
        Ok(Value::list(text.text()?.split_terminator('\n').map(Value::from)))
    }),
    ("Glob", |arguments, budget| {
        let [all, pattern] = exactly(arguments)?;
        let pattern = crate::files::glob(pattern.text()?, budget)?;
        let mut found = Vec::new();
        for (name, data) in all.as_map()?.entries().iter() {
            if pattern.is_match(name, budget)? {
                found.push((name.clone(), data.clone()));
            }
        }
        Ok(Value::map(found).typed(&FILES))
    }),
    ("AsConfig", |arguments, _| by_base_name(arguments, Value::bytes)),
    ("AsSecrets", |arguments, _| {
        by_base_name(arguments, |data| STANDARD.encode(data).into())
    }),
    ("Has", |arguments, budget| {
        let [all, name] = exactly(arguments)?;
        budget.spend(all.items()?.len())?;
        Ok(all.items()?.contains(name).into())
    }),
    ("AsMap", |arguments, _| Ok(one(arguments)?.clone().typed(&Type::MAP))),
    ("String", |arguments, _| match one(arguments)? {
        Value::Map(fields) => Ok(fields.get(Map::TEXT)),
        other => other.to_text(),
    }),
];

pub(crate) fn files(files: &crate::files::Files) -> Value {
    Value::map(files.iter().map(|(name, data)| (name, Value::Blob(data[..].into())))).typed(&FILES)
}

pub(crate) fn capabilities(kube: &semver::Version, api_versions: &[String], helm: &str) -> Value {
    let whole = format!("v{kube}");
    let major = kube.major.to_string();
    let minor = kube.minor.to_string();
    let kube = [
        (Map::TEXT, &whole),
        ("Version", &whole),
        ("GitVersion", &whole),
        ("Major", &major),
        ("Minor", &minor),
    ];
    let fields = [
        (
            "KubeVersion",
            Value::map(kube.map(|(name, text)| (name, text.as_str().into()))).typed(&KUBE_VERSION),
        ),
        (
            "APIVersions",
            Value::list(api_versions.iter().map(|name| name.as_str().into())).typed(&API_VERSIONS),
        ),
        (
            "HelmVersion",
            Value::map([("Version", helm.into())]).typed(&HELM_VERSION),
        ),
    ];
    Value::map(fields).typed(&CAPABILITIES)
}

/// Empty if there is none.
fn file(arguments: &[Value]) -> Outcome {
    let [all, name] = exactly(arguments)?;
    Ok(all
        .as_map()?
        .entries()
        .get(name.text()?)
        .cloned()
        .unwrap_or_else(|| Value::Blob([].into())))
}

fn by_base_name(arguments: &[Value], encode: fn(&[u8]) -> Value) -> Outcome {
    let all = one(arguments)?.as_map()?.entries();
    let entries = all
        .iter()
        .map(|(name, data)| Ok((text::base(name), encode(data.to_text()?.raw()?))));
    Ok(yaml::write(&Value::map(entries.collect::<Result<Vec<_>, String>>()?))?
        .unwrap_or_default()
        .into())
}
