use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::files::{self, Files};
use crate::functions::versions;
use crate::{ChartError, Json, Values, values, yaml};

const METADATA: &str = "Chart.yaml";

pub struct Chart {
    pub(crate) metadata: Metadata,
    /// The defaults.
    pub(crate) values: Values,
    pub(crate) schema: Option<Vec<u8>>,
    pub(crate) templates: Files,
    /// All others, which templates see as `.Files`.
    pub(crate) files: Files,
}

/// Chart.yaml. As in Helm, other fields are passed over.
#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Metadata {
    pub(crate) name: String,
    version: String,
    api_version: String,
    app_version: String,
    pub(crate) kube_version: String,
    description: String,
    r#type: String,
    home: String,
    icon: String,
    deprecated: bool,
    keywords: Vec<String>,
    sources: Vec<String>,
    maintainers: Vec<Maintainer>,
    annotations: std::collections::BTreeMap<String, String>,
    #[serde(skip_serializing)]
    dependencies: Vec<Json>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct Maintainer {
    name: String,
    email: String,
    url: String,
}

impl Chart {
    /// From a folder or a .tgz archive.
    pub fn read(path: &Path) -> Result<Self, ChartError> {
        Self::from_files(files::read(path)?)
    }

    pub(crate) fn from_files(mut files: Files) -> Result<Self, ChartError> {
        let metadata = Metadata::read(
            &files
                .remove(METADATA)
                .ok_or_else(|| ChartError::file(METADATA, "is missing"))?,
        )?;
        for name in files.keys() {
            match name.split_once('/').unwrap_or((name, "")) {
                ("charts", rest) if rest.starts_with(['.', '_']) => {}
                ("charts" | "requirements.yaml", _) => {
                    return Err(ChartError::file(name, "subcharts are not supported"));
                }
                ("crds", _) => return Err(ChartError::file(name, "custom resource definitions are not supported")),
                _ => {}
            }
        }
        let values = Values::parse("values.yaml", &files.remove("values.yaml").unwrap_or_default())?;
        let schema = files.remove(crate::schema::FILE);
        files.remove("Chart.lock");
        let (templates, files) = files.into_iter().partition(|(name, _)| name.starts_with("templates/"));
        Ok(Self {
            metadata,
            values,
            schema,
            templates,
            files,
        })
    }

    pub fn set_defaults(&mut self, values: Values) {
        self.values = values;
    }
}

impl Metadata {
    fn read(bytes: &[u8]) -> Result<Self, ChartError> {
        let text = files::text(METADATA, bytes)?;
        let mut fields = values::read_table(METADATA, &text)?;
        fields.retain(|_, value| !value.is_null());
        for value in fields.values_mut() {
            if let Json::Number(number) = value {
                *value = yaml::number_text(number).into();
            }
        }
        let mut metadata: Self =
            serde_json::from_value(fields.into()).map_err(|error| ChartError::file(METADATA, error))?;
        if metadata.api_version.is_empty() {
            metadata.api_version = "v1".into();
        }
        let refuse = |field, message| Err(ChartError::at(METADATA, &text, field, message));
        if !matches!(&*metadata.api_version, "v1" | "v2") {
            refuse("apiVersion:", "apiVersion must be v1 or v2")
        } else if metadata.name.is_empty() || metadata.name.contains(['/', '\n']) {
            refuse("name:", "a name is required, without slashes")
        } else if versions::parse(&metadata.version).is_err() {
            refuse("version:", "a version such as 1.0.0 is required")
        } else if !matches!(&*metadata.r#type, "" | "application") {
            refuse("type:", "only a chart of type application can be used")
        } else if !metadata.dependencies.is_empty() {
            refuse("dependencies:", "subcharts are not supported")
        } else {
            Ok(metadata)
        }
    }
}
