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
        let (mut header, mut columns) = (Some(header), Columns::default());
        let mut print = |objects: Vec<Value>| -> Result<(), CliError> {
            let mut events: Vec<Event> = objects.iter().map(typed).collect::<Result<_, _>>()?;
            events.sort_by_key(|event| (last_seen(event), event.metadata.resource_version));
            let rows = header.take_if(|_| !events.is_empty()).into_iter().chain(events.into_iter().map(cells));
            let rows: Vec<_> = rows.map(|row| row[usize::from(!self.all_namespaces)..].to_vec()).collect();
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
            let named = object.split_once('/').filter(|(_, name)| !name.is_empty() && !name.contains([',', '=']));
            let (kind, name) = named.ok_or_else(|| CliError::usage("--for takes KIND/NAME, such as job/hello"))?;
            let info = kinds::parse(kind)?.info();
            fields.push(format!("involvedObject.name={name},involvedObject.kind={}", info.name));
            if !info.namespaced {
                namespace = Namespace::DEFAULT;
            }
        }
        Ok(Selection { fields: fields.join(","), ..Selection::new(Kind::Event, ObjectKey::new(namespace, "")) })
    }
}

fn last_seen(event: &Event) -> Option<Time> {
    event.last_timestamp.or(event.metadata.creation_timestamp)
}

fn cells(event: Event) -> [String; 6] {
    let repeats = if event.count > 1 { format!(" (x{})", event.count) } else { String::new() };
    let age = orch_api::age(last_seen(&event), Time::now()) + &repeats;
    let object = format!("{}/{}", event.involved_object.kind.to_lowercase(), event.involved_object.name);
    [event.metadata.namespace.to_string(), age, format!("{:?}", event.r#type), event.reason, object, event.message]
}
