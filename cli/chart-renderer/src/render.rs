//! Runs a chart's templates.

use std::cmp::Reverse;

use orch_go_template::{Templates, Type, Value};
use serde_json::json;

use crate::documents;
use crate::functions::{self, Functions, objects, signatures, versions};
use crate::values::to_template;
use crate::{Chart, ChartError, Hook, Json, Values, files, schema};

/// The version of Helm whose behaviour this follows.
const HELM_VERSION: &str = "v4.2.0";
const LONGEST_NAME: usize = 53;
const LONGEST_OUTPUT: usize = 32 << 20;

/// What templates see as `.Release` and `.Capabilities`.
pub struct Target {
    pub name: String,
    pub namespace: String,
    pub revision: u32,
    pub is_install: bool,
    pub kube_version: String,
    /// Such as `v1` and `v1/Secret`.
    pub api_versions: Vec<String>,
}

pub struct Rendered {
    /// What is installed, as YAML.
    pub manifest: String,
    pub notes: String,
    /// In the order of their kinds.
    pub hooks: Vec<Hook>,
}

impl Target {
    /// It must fit into the names of objects and into labels.
    pub fn parse_name(name: &str) -> Result<String, String> {
        let is_allowed = |character: char| matches!(character, 'a'..='z' | '0'..='9' | '-');
        let is_part = |part: &str| !part.is_empty() && part.chars().all(is_allowed) && part.trim_matches('-') == part;
        if name.len() <= LONGEST_NAME && name.split('.').all(is_part) {
            return Ok(name.into());
        }
        Err(format!(
            "a release's name has up to {LONGEST_NAME} lower-case letters, digits and inner dashes or dots"
        ))
    }
}

impl Rendered {
    /// As `helm template` prints it.
    pub fn print(&self) -> String {
        format!("{}\n{}", self.manifest.trim_end(), Hook::print(&self.hooks))
    }
}

impl Chart {
    pub fn render(&self, given: &Values, target: &Target) -> Result<Rendered, ChartError> {
        let values = Json::Object(given.over(&self.values).0);
        if let Some(schema) = &self.schema {
            schema::check(&files::text(schema::FILE, schema)?, &values)?;
        }
        let root = self.root(&values, target)?;
        let chart = &self.metadata.name;
        // Of two definitions of one name the later wins, and a template sees what earlier ones did to the values.
        let mut names: Vec<_> = self.templates.keys().collect();
        names.sort_by_key(|name| Reverse((name.matches('/').count(), *name)));
        let mut templates = Templates::for_chart(functions::names(), signatures::find);
        let mut sources = Vec::new();
        for name in &names {
            let text = files::text(name, &self.templates[*name])?;
            templates.add(&format!("{chart}/{name}"), &text)?;
            sources.push((name.as_str(), text));
        }
        let mut notes = String::new();
        let mut all = Vec::new();
        let mut length = 0;
        for (name, source) in sources {
            let is_helper = name.rsplit('/').next().is_some_and(|base| base.starts_with('_'));
            if is_helper {
                continue;
            }
            let path = format!("{chart}/{name}");
            let template =
                to_template(&json!({"Name": path, "BasePath": format!("{chart}/templates")})).typed(&Type::VALUES);
            let data = Value::map(root.iter().cloned().chain([("Template", template)])).typed(&Type::VALUES);
            let output = templates.render(&path, &data, &mut Functions)?;
            let output = String::from_utf8(output).map_err(|_| ChartError::file(&path, "the result is not UTF-8"))?;
            let output = output.replace("<no value>", "");
            length += output.len();
            if length > LONGEST_OUTPUT {
                return Err(ChartError::file(
                    &path,
                    format!("the chart yields more than {}Mi", LONGEST_OUTPUT >> 20),
                ));
            } else if name == "templates/NOTES.txt" {
                notes = output;
            } else if !name.ends_with("NOTES.txt") {
                for document in documents::split(&path, &output)? {
                    all.push((Hook::of(&document, &source)?, document));
                }
            }
        }
        all.sort_by_cached_key(|(_, document)| document.install_order());
        let mut hooks = Vec::new();
        let mut objects = Vec::new();
        for (hook, document) in all {
            match hook {
                Some(hook) => hooks.push(hook),
                None => objects.push(document),
            }
        }
        Ok(Rendered {
            manifest: documents::join(&objects),
            notes,
            hooks,
        })
    }

    pub(crate) fn root(&self, values: &Json, target: &Target) -> Result<Vec<(&'static str, Value)>, ChartError> {
        let Target {
            name,
            namespace,
            revision,
            is_install,
            kube_version,
            api_versions,
        } = target;
        let version = versions::parse(kube_version).map_err(|message| ChartError::file("--kube-version", message))?;
        let wanted = &self.metadata.kube_version;
        let refuse = |message| ChartError::file("Chart.yaml", message);
        if !wanted.is_empty() && !versions::satisfies(&version, wanted).map_err(refuse)? {
            return Err(refuse(format!("kubeVersion is {wanted}, which {version} is not")));
        }
        let release = [
            ("Name", name.as_str().into()),
            ("Namespace", namespace.as_str().into()),
            ("Revision", Value::Integer((*revision).into())),
            ("Service", "Helm".into()),
            ("IsInstall", (*is_install).into()),
            ("IsUpgrade", (!is_install).into()),
        ];
        let mut chart = json!(self.metadata);
        // Helm has these for subcharts.
        chart["condition"] = json!("");
        chart["tags"] = json!("");
        chart["dependencies"] = json!([]);
        chart["isRoot"] = json!(true);
        Ok(vec![
            ("Values", to_template(values).typed(&Type::VALUES)),
            ("Release", Value::map(release)),
            ("Chart", with_go_names(&chart)),
            (
                "Capabilities",
                objects::capabilities(&version, api_versions, HELM_VERSION),
            ),
            ("Files", objects::files(&self.files)),
            ("Subcharts", to_template(&json!({}))),
        ])
    }
}

/// Templates know the fields of Chart.yaml by the names that Helm's own types give them.
fn with_go_names(json: &Json) -> Value {
    let field = |(key, value): (&String, &Json)| match &**key {
        "apiVersion" => ("APIVersion".into(), value.into()),
        "url" => ("URL".into(), value.into()),
        "annotations" => ("Annotations".into(), Value::from(value).typed(&Type::STRING_MAP)),
        _ => (key[..1].to_uppercase() + &key[1..], with_go_names(value)),
    };
    match json {
        Json::Object(fields) => Value::map::<String>(fields.iter().map(field)),
        Json::Array(items) => Value::list(items.iter().map(with_go_names)),
        other => other.into(),
    }
}
