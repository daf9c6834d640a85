//! One revision of a release, as Helm keeps it in a Secret of type `helm.sh/release.v1`.

use std::io::{Read, Write};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::files::Files;
use crate::{Chart, ChartError, Hook, Json, Rendered, Table, Target, Values};

const LARGEST_RECORD: u64 = 64 << 20;
const SERVER_SIDE: &str = "ssa";

#[derive(Clone, Deserialize, Serialize)]
pub struct Release {
    pub name: String,
    pub namespace: String,
    #[serde(rename = "version")]
    pub revision: u32,
    pub info: Info,
    #[serde(default)]
    pub manifest: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hooks: Vec<Hook>,
    /// `chart`, `config`, `apply_method`, and whatever a later Helm adds.
    #[serde(flatten)]
    rest: Table,
}

#[derive(Clone, Deserialize, Serialize)]
pub struct Info {
    pub status: Status,
    #[serde(default)]
    pub description: String,
    #[serde(default)]
    pub notes: String,
    pub first_deployed: Timestamp,
    pub last_deployed: Timestamp,
    #[serde(flatten)]
    rest: Table,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    PendingInstall,
    PendingUpgrade,
    PendingRollback,
    Deployed,
    Failed,
    Superseded,
    Uninstalling,
    Uninstalled,
    Unknown,
}

impl Status {
    pub fn is_pending(self) -> bool {
        matches!(
            self,
            Self::PendingInstall | Self::PendingUpgrade | Self::PendingRollback
        )
    }
}

impl std::fmt::Display for Status {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(json!(self).as_str().unwrap_or_default())
    }
}

impl Release {
    /// A pending install or upgrade.
    pub fn new(chart: &Chart, given: &Values, target: &Target, rendered: Rendered, now: Timestamp) -> Self {
        let files = |files: &Files| -> Json {
            files
                .iter()
                .map(|(name, data)| json!({"name": name, "data": STANDARD.encode(data)}))
                .collect()
        };
        let chart = json!({
            "metadata": chart.metadata, "values": chart.values.0, "schema": chart.schema.as_ref().map(|schema| STANDARD.encode(schema)),
            "templates": files(&chart.templates), "files": files(&chart.files),
        });
        let rest = [
            ("chart", chart),
            ("config", json!(given.0)),
            ("apply_method", SERVER_SIDE.into()),
        ];
        let (status, description) = if target.is_install {
            (Status::PendingInstall, "Initial install underway".into())
        } else {
            (Status::PendingUpgrade, "Preparing upgrade".into())
        };
        Self {
            name: target.name.clone(),
            namespace: target.namespace.clone(),
            revision: target.revision,
            info: Info {
                status,
                description,
                notes: rendered.notes,
                first_deployed: now,
                last_deployed: now,
                rest: Table::new(),
            },
            manifest: rendered.manifest,
            hooks: rendered.hooks,
            rest: rest.into_iter().map(|(key, value)| (key.into(), value)).collect(),
        }
    }

    /// From a Secret's `data.release`, as the API gives it.
    pub fn decode(data: &str) -> Result<Self, ChartError> {
        let decode = || -> Result<Self, Box<dyn std::error::Error>> {
            let packed = STANDARD.decode(STANDARD.decode(data)?)?;
            let mut json = Vec::new();
            flate2::read::GzDecoder::new(&packed[..])
                .take(LARGEST_RECORD)
                .read_to_end(&mut json)?;
            Ok(serde_json::from_slice(&json)?)
        };
        decode().map_err(|error| ChartError::Record(error.to_string()))
    }

    pub fn encode(&self) -> Result<String, ChartError> {
        let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
        let packed = packer
            .write_all(json!(self).to_string().as_bytes())
            .and_then(|()| packer.finish());
        Ok(STANDARD.encode(STANDARD.encode(packed.map_err(|error| ChartError::Record(error.to_string()))?)))
    }

    fn field(&self, name: &str) -> &Json {
        self.rest.get(name).unwrap_or(&Json::Null)
    }

    /// A field of its Chart.yaml, or "".
    pub fn chart_field(&self, name: &str) -> &str {
        self.field("chart")["metadata"][name].as_str().unwrap_or_default()
    }

    /// What the user gave.
    pub fn given_values(&self) -> Values {
        Values::from_table(self.field("config").as_object().cloned().unwrap_or_default())
    }

    /// What the templates saw.
    pub fn all_values(&self) -> Values {
        self.given_values().over(&Values::from_table(
            self.field("chart")["values"].as_object().cloned().unwrap_or_default(),
        ))
    }

    pub fn is_applied_server_side(&self) -> bool {
        self.field("apply_method") == SERVER_SIDE
    }

    pub fn mark_applied_server_side(&mut self) {
        self.rest.insert("apply_method".into(), SERVER_SIDE.into());
    }
}
