//! `orchctl describe`.

mod allocation;
mod common;
mod data;
mod events;
mod job;
mod network;
mod node;
mod page;
mod routes;
mod volume;

use std::collections::HashMap;

use orch_api::{
    Allocation, Event, Job, JobVersion, Kind, Namespace, Node, ObjectKey, Reason, Resource, Text, Time, Volume,
};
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
        let mut missing = Vec::new();
        let mut has_printed = false;
        let mut describer = Describer {
            api: &session.api,
            allocation_events: HashMap::new(),
        };
        for selection in &selections {
            match selection.objects(&session.api).await {
                Ok(objects) => {
                    for object in objects {
                        if std::mem::replace(&mut has_printed, true) {
                            writeln!(out, "\n")?;
                        }
                        if selection.is_of_services {
                            network::service(&object).write(out)?
                        } else {
                            describer.describe(selection.kind, &object).await?.write(out)?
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

struct Describer<'a> {
    api: &'a Api,
    /// By namespace. No selector finds those of one job, so they are listed once for all the jobs there.
    allocation_events: HashMap<Text, Vec<Event>>,
}

impl Describer<'_> {
    async fn describe(&mut self, kind: Kind, object: &Value) -> Result<Page, CliError> {
        let key = key_of(object);
        let mut page = Page::new(Time::now());
        common::metadata(&mut page, kind.info().name, object);
        // An object from a newer server may not decode. It still gets the general view.
        if let (Kind::Job, Ok(job)) = (kind, typed::<Job>(object)) {
            let allocations = related(self.api, &key.namespace, format!("spec.job={}", key.name)).await?;
            let routes = crate::routes::of_job(self.api, &job).await.inspect_err(|error| {
                text::note(format_args!("warning: the state of its routes is left out: {error}"));
            });
            job::describe(&mut page, &job, &allocations, routes.ok().as_ref());
            let own = self.events_of(object).await?;
            let nearby = if allocations.is_empty() {
                &[]
            } else {
                self.allocation_events(&key.namespace).await?
            };
            events::describe_job(&mut page, &own, &allocations, nearby);
            return Ok(page);
        }
        if let (Kind::Node, Ok(node)) = (kind, typed::<Node>(object)) {
            let allocations = related(self.api, "", format!("{}={}", Allocation::NODE_FIELD, key.name)).await?;
            node::describe(&mut page, &node, &allocations);
        } else if let (Kind::Allocation, Ok(allocation)) = (kind, typed::<Allocation>(object)) {
            let version = self
                .api
                .find(Kind::JobVersion, &allocation.version_key())
                .await
                .ok()
                .flatten();
            let version = version.and_then(|version| typed::<JobVersion>(&version).ok());
            let group = version
                .as_ref()
                .and_then(|version| version.spec.template.group(&allocation.spec.group));
            allocation::describe(&mut page, &allocation, group);
        } else if let (Kind::Volume, Ok(volume)) = (kind, typed::<Volume>(object)) {
            volume::describe(&mut page, &volume);
        } else if matches!(kind, Kind::Secret | Kind::ConfigMap) {
            data::values(&mut page, kind, object);
        } else {
            common::general(&mut page, object);
        }
        events::describe(&mut page, self.events_of(object).await?);
        Ok(page)
    }

    async fn events_of(&self, object: &Value) -> Result<Vec<Event>, CliError> {
        let key = key_of(object);
        let namespace = if key.namespace.is_empty() {
            Namespace::DEFAULT
        } else {
            &key.namespace
        };
        let uid = text::of_value(&object["metadata"]["uid"]);
        related(
            self.api,
            namespace,
            format!("involvedObject.name={},involvedObject.uid={uid}", key.name),
        )
        .await
    }

    async fn allocation_events(&mut self, namespace: &Text) -> Result<&[Event], CliError> {
        if !self.allocation_events.contains_key(namespace) {
            let events = related(self.api, namespace, "involvedObject.kind=Allocation".into()).await?;
            self.allocation_events.insert(namespace.clone(), events);
        }
        Ok(&self.allocation_events[namespace])
    }
}

/// What the user may not read is left out with a warning, since the rest is still worth seeing.
async fn related<R: Resource>(api: &Api, namespace: &str, fields: String) -> Result<Vec<R>, CliError> {
    match (Selection {
        fields,
        ..Selection::new(R::KIND, ObjectKey::new(namespace, ""))
    })
    .objects(api)
    .await
    {
        Err(CliError::Api(error)) if error.reason() == Some(Reason::Forbidden) => {
            text::note(format_args!("warning: {} are left out: {error}", R::INFO.plural));
            Ok(Vec::new())
        }
        objects => Ok(objects?.iter().map(typed).collect::<Result<_, _>>()?),
    }
}
