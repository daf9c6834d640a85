//! `orchctl chart template`, `history` and `list`, which change nothing.

use orch_api::Namespace;
use orch_chart_renderer::{Release, Target};

use super::history::{self, History};
use super::source::{KUBE_VERSION, Source};
use crate::session::{Globals, Session};
use crate::text::{self, Columns};
use crate::{CliError, Out};

/// Print a chart's objects and hooks, without a cluster
#[derive(clap::Args)]
pub(super) struct Template {
    #[command(flatten)]
    source: Source,
    /// What templates see as .Capabilities.KubeVersion
    #[arg(long, default_value = KUBE_VERSION, value_name = "VERSION")]
    kube_version: String,
    /// More for .Capabilities.APIVersions than orch's own, such as policy/v1
    #[arg(short, long, value_delimiter = ',', value_name = "NAME")]
    api_versions: Vec<String>,
    /// Leave out the hooks
    #[arg(long)]
    no_hooks: bool,
}

/// List the revisions of a release
#[derive(clap::Args)]
pub(super) struct Revisions {
    /// The release's name
    #[arg(value_parser = Target::parse_name)]
    name: String,
}

/// List releases, each with its latest revision
#[derive(clap::Args)]
pub(super) struct List {
    /// In every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
}

impl Template {
    pub(super) fn run(self, globals: &Globals, out: Out<'_>) -> Result<(), CliError> {
        let (chart, values) = self.source.read()?;
        let mut target = self
            .source
            .target(globals.namespace.as_deref().unwrap_or(Namespace::DEFAULT));
        target.kube_version = self.kube_version;
        target.api_versions.extend(self.api_versions);
        let mut rendered = chart.render(&values, &target)?;
        rendered.hooks.retain(|_| !self.no_hooks);
        Ok(out.write_all(rendered.print().as_bytes())?)
    }
}

impl Revisions {
    pub(super) async fn run(self, session: &Session, out: Out<'_>) -> Result<(), CliError> {
        let history = History::read(session, &self.name).await?;
        history.latest()?;
        let mut rows = vec![
            [&HEADINGS[..], &["DESCRIPTION"]]
                .concat()
                .into_iter()
                .map(String::from)
                .collect(),
        ];
        rows.extend(
            history
                .releases()
                .map(|release| [cells(release), vec![release.info.description.clone()]].concat()),
        );
        Ok(Columns::default().write(out, "", &rows)?)
    }
}

impl List {
    pub(super) async fn run(self, session: &Session, out: Out<'_>) -> Result<(), CliError> {
        let namespace = if self.all_namespaces { "" } else { &session.namespace };
        let revisions = history::revisions(&session.api, namespace, "status!=superseded").await?;
        if revisions.is_empty() {
            text::note("no releases found");
            return Ok(());
        }
        let names = |release: &Release| vec![release.name.clone(), release.namespace.clone()];
        let latest = revisions
            .chunk_by(|one, next| names(&one.release) == names(&next.release))
            .filter_map(<[_]>::last);
        let mut rows = vec![
            [&["NAME", "NAMESPACE"], &HEADINGS[..]]
                .concat()
                .into_iter()
                .map(String::from)
                .collect(),
        ];
        rows.extend(latest.map(|revision| [names(&revision.release), cells(&revision.release)].concat()));
        Ok(Columns::default().write(out, "", &rows)?)
    }
}

const HEADINGS: [&str; 5] = ["REVISION", "UPDATED", "STATUS", "CHART", "APP VERSION"];

fn cells(release: &Release) -> Vec<String> {
    vec![
        release.revision.to_string(),
        format!("{:.0}", release.info.last_deployed),
        release.info.status.to_string(),
        format!("{}-{}", release.chart_field("name"), release.chart_field("version")),
        Some(release.chart_field("appVersion"))
            .filter(|version| !version.is_empty())
            .unwrap_or("<none>")
            .into(),
    ]
}
