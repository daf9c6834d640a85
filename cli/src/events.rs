//! `orchctl events`.

use orch_api::{Event, Kind, Namespace, ObjectKey, Time};
use serde_json::Value;

use crate::api::typed;
use crate::selection::{Form, Selection, note_none_found};
use crate::session::{Globals, Session};
use crate::text::Columns;
use crate::watch::Watch;
use crate::{CliError, Out, kinds};

/// List what happened lately, oldest first
#[derive(clap::Args)]
#[command(after_help = "Examples:
  orchctl events
  orchctl events --for node/a -w
  orchctl events -A --types Warning")]
pub(crate) struct Events {
    /// Only the events of this object
    #[arg(long = "for", value_name = "KIND/NAME")]
    object: Option<String>,
    /// Only the events of this type
    #[arg(long, value_name = "TYPE", ignore_case = true)]
    types: Option<Type>,
    /// Look in every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// Go on, and print each new event
    #[arg(short, long)]
    watch: bool,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Type {
    Normal,
    Warning,
}

impl Events {
    pub(crate) async fn run(self, globals: &Globals, out: Out<'_>) -> Result<(), CliError> {
        let session = globals.connect()?;
        let selection = self.selection(&session)?;
        let header = ["NAMESPACE", "LAST SEEN", "TYPE", "REASON", "OBJECT", "MESSAGE"].map(String::from);
        let mut header = Some(header);
        let mut columns = Columns::default();
        let mut print = |objects: Vec<Value>| -> Result<(), CliError> {
            let mut events: Vec<Event> = objects.iter().map(typed).collect::<Result<_, _>>()?;
            events.sort_by_key(in_time_order);
            let header = if events.is_empty() { None } else { header.take() };
            let rows = header.into_iter().chain(events.into_iter().map(cells));
            let rows: Vec<_> = rows
                .map(|row| row[usize::from(!self.all_namespaces)..].to_vec())
                .collect();
            columns.write(out, "", &rows)?;
            Ok(out.flush()?)
        };
        if !self.watch {
            let objects = selection.objects(&session.api).await?;
            if objects.is_empty() {
                note_none_found(&[selection]);
            }
            return print(objects);
        }
        let mut watch = Watch::start(&session.api, &selection, Form::Objects).await?;
        print(watch.items.values().cloned().collect())?;
        loop {
            let change = watch.next().await?;
            if !change.is_deleted {
                print(vec![change.item])?;
            }
        }
    }

    fn selection(&self, session: &Session) -> Result<Selection, CliError> {
        if self.all_namespaces && session.namespace_is_explicit {
            return Err(CliError::usage("give -n or -A, not both"));
        }
        let mut namespace = if self.all_namespaces { "" } else { &session.namespace };
        let mut fields: Vec<_> = self.types.iter().map(|wanted| format!("type={wanted:?}")).collect();
        if let Some(object) = &self.object {
            let named = object
                .split_once('/')
                .filter(|(_, name)| !name.is_empty() && !name.contains([',', '=']));
            let (kind, name) = named.ok_or_else(|| CliError::usage("--for takes KIND/NAME, such as job/hello"))?;
            let info = kinds::parse(kind)?.info();
            fields.push(format!("involvedObject.name={name},involvedObject.kind={}", info.name));
            if !info.namespaced {
                namespace = Namespace::DEFAULT;
            }
        }
        Ok(Selection {
            fields: fields.join(","),
            ..Selection::new(Kind::Event, ObjectKey::new(namespace, ""))
        })
    }
}

fn last_seen(event: &Event) -> Option<Time> {
    event.last_timestamp.or(event.metadata.creation_timestamp)
}

/// A key to sort by. Times are whole seconds, so the order of writing breaks ties.
pub(crate) fn in_time_order(event: &Event) -> impl Ord + use<> {
    (last_seen(event), event.metadata.resource_version)
}

/// Such as `5m (x3)`.
pub(crate) fn age(event: &Event, now: Time) -> String {
    let repeats = if event.count > 1 {
        format!(" (x{})", event.count)
    } else {
        String::new()
    };
    orch_api::age(last_seen(event), now) + &repeats
}

/// Such as `allocation/hello-main-x7k2p`.
pub(crate) fn subject(event: &Event) -> String {
    format!(
        "{}/{}",
        event.involved_object.kind.to_lowercase(),
        event.involved_object.name
    )
}

fn cells(event: Event) -> [String; 6] {
    let age = age(&event, Time::now());
    let subject = subject(&event);
    [
        event.metadata.namespace.to_string(),
        age,
        format!("{:?}", event.r#type),
        event.reason,
        subject,
        event.message,
    ]
}
