//! `orchctl describe`.

mod data;
mod network;
mod page;
mod views;
mod volume;

use orch_api::{Allocation, Event, Job, JobVersion, Kind, Namespace, Node, ObjectKey, Reason, Resource, Time, Volume};
use serde_json::Value;

use self::page::Page;
use crate::api::{Api, key_of, typed};
use crate::selection::{Selection, Targets, note_none_found};
use crate::session::Globals;
use crate::{CliError, Out, text};

/// Show objects in detail, with what belongs to them and their events
#[derive(clap::Args)]
#[command(after_help = "Examples:
  orchctl describe job hello
  orchctl describe nodes
  orchctl describe allocations -l orch.dev/job=hello")]
pub(crate) struct Describe {
    #[command(flatten)]
    targets: Targets,
}

impl Describe {
    pub(crate) async fn run(self, globals: &Globals, out: Out<'_>) -> Result<(), CliError> {
        let session = globals.connect()?;
        let selections = self.targets.resolve_with_services(&session)?;
        let (mut missing, mut has_printed) = (Vec::new(), false);
        for selection in &selections {
            match selection.objects(&session.api).await {
                Ok(objects) => {
                    for object in objects {
                        if std::mem::replace(&mut has_printed, true) {
                            writeln!(out, "\n")?;
                        }
                        match selection.is_of_services {
                            true => network::service(&object).write(out)?,
                            false => describe(&session.api, selection.kind, &object).await?.write(out)?,
                        }
                    }
                }
                Err(error) if error.is_absence() => missing.push(error),
                Err(error) => return Err(error),
            }
        }
        if !has_printed && missing.is_empty() {
            note_none_found(&selections);
        }
        CliError::check(missing)
    }
}

async fn describe(api: &Api, kind: Kind, object: &Value) -> Result<Page, CliError> {
    let (key, mut page) = (key_of(object), Page::new(Time::now()));
    views::metadata(&mut page, kind.info().name, object);
    // An object from a newer server may not decode. It still gets the general view.
    if let (Kind::Job, Ok(job)) = (kind, typed::<Job>(object)) {
        views::job(&mut page, &job, &related(api, &key.namespace, format!("spec.job={}", key.name)).await?);
    } else if let (Kind::Node, Ok(node)) = (kind, typed::<Node>(object)) {
        views::node(&mut page, &node, &related(api, "", format!("{}={}", Allocation::NODE_FIELD, key.name)).await?);
    } else if let (Kind::Allocation, Ok(allocation)) = (kind, typed::<Allocation>(object)) {
        let version = api.find(Kind::JobVersion, &allocation.version_key()).await.ok().flatten();
        let version = version.and_then(|version| typed::<JobVersion>(&version).ok());
        let group = version.as_ref().and_then(|version| version.spec.template.group(&allocation.spec.group));
        views::allocation(&mut page, &allocation, group);
    } else if let (Kind::Volume, Ok(volume)) = (kind, typed::<Volume>(object)) {
        volume::describe(&mut page, &volume);
    } else if matches!(kind, Kind::Secret | Kind::ConfigMap) {
        data::values(&mut page, kind, object);
    } else {
        views::general(&mut page, object);
    }
    let home = if key.namespace.is_empty() { Namespace::DEFAULT } else { &key.namespace };
    let about =
        format!("involvedObject.name={},involvedObject.uid={}", key.name, text::of_value(&object["metadata"]["uid"]));
    views::events(&mut page, related::<Event>(api, home, about).await?);
    Ok(page)
}

/// What the user may not read is left out with a warning, since the rest is still worth seeing.
async fn related<R: Resource>(api: &Api, namespace: &str, fields: String) -> Result<Vec<R>, CliError> {
    match (Selection { fields, ..Selection::new(R::KIND, ObjectKey::new(namespace, "")) }).objects(api).await {
        Err(CliError::Api(error)) if error.reason() == Some(Reason::Forbidden) => {
            text::note(format_args!("warning: {} are left out: {error}", R::INFO.plural));
            Ok(Vec::new())
        }
        objects => Ok(objects?.iter().map(typed).collect::<Result<_, _>>()?),
    }
}
