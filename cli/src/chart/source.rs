//! The chart and the values that a command names.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::PathBuf;

use orch_api::Kind;
use orch_chart_renderer::{Chart, Target, Typing, Values};
use orch_manifest_parser::limits::FILE_BYTES;

use crate::CliError;
use crate::manifests::read_bounded;

/// The version of Kubernetes whose protocol the API speaks.
pub(super) const KUBE_VERSION: &str = "v1.34.0";

#[derive(clap::Args)]
pub(super) struct Source {
    /// The release's name
    #[arg(value_parser = Target::parse_name)]
    pub(super) name: String,
    /// A folder, or a .tgz archive
    chart: PathBuf,
    /// A file of values, or - for standard input. Later ones win
    #[arg(short = 'f', long, value_name = "FILE")]
    values: Vec<PathBuf>,
    /// Values that win over those of files, such as a.b=1,list={x,y}
    #[arg(long, value_name = "NAME=VALUE")]
    set: Vec<String>,
    /// Like --set, but every value is a string
    #[arg(long, value_name = "NAME=VALUE")]
    set_string: Vec<String>,
}

impl Source {
    pub(super) fn read(&self) -> Result<(Chart, Values), CliError> {
        let chart = Chart::read(&self.chart)?;
        let mut values = Values::default();
        for path in &self.values {
            let is_input = path.as_os_str() == "-";
            let bytes = if is_input {
                read_bounded(std::io::stdin())
            } else {
                File::open(path).and_then(read_bounded)
            };
            let bytes = bytes.map_err(|cause| CliError::Read {
                path: path.clone(),
                cause,
            })?;
            if bytes.len() > FILE_BYTES {
                return Err(CliError::usage(format!(
                    "{} has more than {}Mi",
                    path.display(),
                    FILE_BYTES >> 20
                )));
            }
            values.merge(Values::parse(&path.to_string_lossy(), &bytes)?);
        }
        for assignments in &self.set {
            values.set(assignments, Typing::Guessed)?;
        }
        for assignments in &self.set_string {
            values.set(assignments, Typing::Strings)?;
        }
        Ok((chart, values))
    }

    /// For a first install on orch.
    pub(super) fn target(&self, namespace: &str) -> Target {
        let infos = Kind::ALL.iter().map(|kind| kind.info());
        let names = infos.flat_map(|info| [info.api_version.into(), format!("{}/{}", info.api_version, info.name)]);
        Target {
            name: self.name.clone(),
            namespace: namespace.into(),
            revision: 1,
            is_install: true,
            kube_version: KUBE_VERSION.into(),
            api_versions: names.collect::<BTreeSet<_>>().into_iter().collect(),
        }
    }
}
