//! `orchctl get`.

mod table;

use orch_api::{Kind, Namespace, ObjectKey};
use orch_client::Client;
use serde_json::{Value, json};

use self::table::Table;
use crate::api::{Api, key_of, take_array};
use crate::selection::{Form, Selection, Targets, note_none_found};
use crate::session::Globals;
use crate::watch::Watch;
use crate::{CliError, Out};

/// List objects, or print them in full
#[derive(clap::Args)]
#[command(after_help = "Examples:
  orchctl get jobs
  orchctl get nodes -o wide
  orchctl get allocations -l orch.dev/job=hello -w
  orchctl get job/hello -o yaml
  orchctl get all -A")]
pub(crate) struct Get {
    #[command(flatten)]
    targets: Targets,
    /// More columns, whole objects, or only names
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
    /// Go on, and print each change
    #[arg(short, long)]
    watch: bool,
    /// Leave out the table's first line
    #[arg(long)]
    no_headers: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Wide,
    Yaml,
    Json,
    Name,
}

/// Prints what `orchctl get KIND` prints, for the namespace `default`.
pub async fn print_table(client: &Client, kind: Kind, out: &mut (dyn std::io::Write + Send)) -> Result<(), CliError> {
    let get = Get {
        targets: Targets::default(),
        output: None,
        watch: false,
        no_headers: false,
    };
    get.tables(
        &Api::new(client.clone()),
        &[Selection::new(kind, ObjectKey::new(Namespace::DEFAULT, ""))],
        out,
    )
    .await
}

impl Get {
    pub(crate) async fn run(self, globals: &Globals, out: Out<'_>) -> Result<(), CliError> {
        if self.no_headers && self.form() != Form::Table {
            return Err(CliError::usage(
                "--no-headers is only for tables; leave it out, or use -o wide",
            ));
        }
        let session = globals.connect()?;
        let selections = self.targets.resolve_with_services(&session)?;
        match (selections.as_slice(), self.form()) {
            ([selection], _) if self.watch && selection.is_of_services => Err(CliError::usage(
                "services are listed only once; to follow them, get endpoints -w",
            )),
            ([selection], _) if self.watch => self.follow(&session.api, selection, out).await,
            _ if self.watch => Err(CliError::usage("-w follows one kind, with at most one name")),
            (_, Form::Table) => self.tables(&session.api, &selections, out).await,
            (_, Form::Objects) => self.objects(&session.api, &selections, out).await,
        }
    }

    fn form(&self) -> Form {
        if matches!(self.output, None | Some(Format::Wide)) {
            Form::Table
        } else {
            Form::Objects
        }
    }

    fn table(&self, selection: &Selection, columns: &[Value]) -> Table {
        Table::new(selection, columns, self.output == Some(Format::Wide), !self.no_headers)
    }

    async fn tables(&self, api: &Api, selections: &[Selection], out: Out<'_>) -> Result<(), CliError> {
        let mut missing = Vec::new();
        let mut has_printed = false;
        let groups: Vec<_> = selections
            .chunk_by(|one, other| (one.kind, one.is_of_services) == (other.kind, other.is_of_services))
            .collect();
        for group in &groups {
            let mut columns = Vec::new();
            let mut rows = Vec::new();
            for selection in *group {
                match selection.fetch(api, Form::Table).await {
                    Ok(mut table) => {
                        columns = take_array(&mut table, "columnDefinitions");
                        rows.extend(take_array(&mut table, "rows"));
                    }
                    Err(error) if error.is_absence() => missing.push(error),
                    Err(error) => return Err(error),
                }
            }
            if rows.is_empty() {
                continue;
            }
            if std::mem::replace(&mut has_printed, true) && !self.no_headers {
                writeln!(out)?;
            }
            self.table(&group[0], &columns)
                .with_kind_in_names(groups.len() > 1)
                .write(out, &rows)?;
        }
        if !has_printed && missing.is_empty() {
            note_none_found(selections);
        }
        CliError::check(missing)
    }

    async fn objects(&self, api: &Api, selections: &[Selection], out: Out<'_>) -> Result<(), CliError> {
        let mut missing = Vec::new();
        let mut items = Vec::new();
        for selection in selections {
            match selection.objects(api).await {
                Ok(found) => items.extend(found.into_iter().map(|object| (selection, object))),
                Err(error) if error.is_absence() => missing.push(error),
                Err(error) => return Err(error),
            }
        }
        for (_, object) in &mut items {
            hide_ownership(object);
        }
        if self.output == Some(Format::Name) || matches!(selections, [only] if only.is_named()) {
            for (selection, object) in &items {
                self.write_object(out, selection, object)?;
            }
        } else {
            let mut list = json!({"apiVersion": "v1", "kind": "List"});
            list["items"] = items.into_iter().map(|(_, object)| object).collect();
            self.write_whole(out, &list)?;
        }
        CliError::check(missing)
    }

    async fn follow(&self, api: &Api, selection: &Selection, out: Out<'_>) -> Result<(), CliError> {
        let mut watch = Watch::start(api, selection, self.form()).await?;
        if selection.is_named() && watch.items.is_empty() {
            return Err(selection.not_found());
        }
        let mut table = self.table(selection, &watch.columns);
        let mut items: Vec<_> = watch.items.values().cloned().collect();
        loop {
            for item in &mut items {
                hide_ownership(item);
            }
            match self.form() {
                Form::Table => table.write(out, &items)?,
                Form::Objects => {
                    for object in &items {
                        self.write_object(out, selection, object)?;
                    }
                }
            }
            out.flush()?;
            items = vec![watch.next().await?.item];
        }
    }

    fn write_object(&self, out: Out, selection: &Selection, object: &Value) -> std::io::Result<()> {
        match self.output {
            Some(Format::Name) => return writeln!(out, "{}", selection.reference(&key_of(object).name)),
            Some(Format::Yaml) if self.watch => writeln!(out, "---")?,
            _ => {}
        }
        self.write_whole(out, object)
    }

    fn write_whole(&self, out: Out, value: &Value) -> std::io::Result<()> {
        match self.output {
            Some(Format::Json) => out.write_all(orch_yaml::to_json(value).as_bytes()),
            _ => out.write_all(orch_yaml::to_yaml(value).as_bytes()),
        }
    }
}

/// The record of who set which field is longer than the object, and of use only to the server.
fn hide_ownership(object: &mut Value) {
    if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.remove("managedFields");
    }
}
