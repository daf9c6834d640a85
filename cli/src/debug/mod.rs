//! `orchctl debug`.

mod redact;

use std::io;
use std::path::PathBuf;
use std::time::SystemTime;

use flate2::Compression;
use flate2::write::GzEncoder;
use orch_api::{Kind, Release, Time};
use orch_client::{List, Request};
use serde_json::Value;

use self::redact::Redactor;
use crate::api::Api;
use crate::doctor;
use crate::session::Globals;
use crate::{CliError, Out, text};

/// Write a support bundle, with no secrets in it
///
/// It holds what `doctor` finds, one server's metrics, and the cluster's objects. Of those it keeps names, addresses,
/// images, numbers, times and states, and no other text: no variable's value, command, template or annotation.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  orchctl debug
  orchctl debug --output-file incident.tar.gz --messages")]
pub(crate) struct Debug {
    /// Where to write it; it must not exist [default: orch-debug-TIME.tar.gz]
    #[arg(long, value_name = "FILE")]
    output_file: Option<PathBuf>,
    /// Keep the messages of events and statuses. They can quote a task's settings or output, and so its secrets
    #[arg(long)]
    messages: bool,
}

impl Debug {
    pub(crate) async fn run(self, globals: &Globals, out: Out<'_>) -> Result<(), CliError> {
        globals.refuse_namespace("debug")?;
        let api = globals.connect()?.api;
        let now = Time::now().whole_seconds();
        let name = format!("orch-debug-{}", now.to_string().replace([':', '-'], ""));
        let path = self.output_file.unwrap_or_else(|| format!("{name}.tar.gz").into());
        let unwritable = |cause| CliError::Write {
            path: path.clone(),
            cause,
        };
        let folder = path
            .parent()
            .filter(|folder| !folder.as_os_str().is_empty())
            .unwrap_or(".".as_ref());
        if path.exists() {
            return Err(unwritable(io::Error::other(
                "it exists; choose another name with --output-file",
            )));
        }
        let report = doctor::examine(globals).await;
        let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::default()));
        let mut add = |file: &str, contents: &[u8]| {
            let mut header = tar::Header::new_gnu();
            header.set_size(contents.len() as u64);
            header.set_mode(0o600);
            header.set_mtime(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs());
            archive
                .append_data(&mut header, format!("{name}/{file}"), contents)
                .map_err(unwritable)
        };
        add(
            "doctor.txt",
            format!("orchctl {} at {now}\n\n{report}", Release::current()).as_bytes(),
        )?;
        let mut missing = Vec::new();
        match async { api.client.send(Request::get("/metrics")).await?.bytes().await }.await {
            Ok(metrics) => add("metrics.txt", &metrics)?,
            Err(error) => missing.push(format!("metrics: {error}")),
        }
        // Secrets, config maps and tokens are not even read.
        for &kind in Kind::ALL.iter().filter(|kind| kind.info().in_support_bundle) {
            match objects(&api, kind, self.messages).await {
                Ok(objects) => add(
                    &format!("{}.json", kind.info().plural),
                    format!("{objects:#}\n").as_bytes(),
                )?,
                // Each further kind would take as long to fail.
                Err(error) if error.is_transient() => {
                    missing.push(format!("{} and the other objects: {error}", kind.info().plural));
                    break;
                }
                Err(error) => missing.push(format!("{}: {error}", kind.info().plural)),
            }
        }
        if !missing.is_empty() {
            add("missing.txt", (missing.join("\n") + "\n").as_bytes())?;
            for line in &missing {
                text::note(format_args!("warning: the bundle lacks {line}"));
            }
        }
        let bytes = archive.into_inner().and_then(GzEncoder::finish).map_err(unwritable)?;
        let draft = tempfile::NamedTempFile::new_in(folder).map_err(unwritable)?;
        std::fs::write(&draft, bytes).map_err(unwritable)?;
        draft
            .persist_noclobber(&path)
            .map_err(|error| unwritable(error.error))?;
        let caution = if self.messages {
            "; its messages may hold secrets, so read it before you share it"
        } else {
            ""
        };
        Ok(writeln!(out, "wrote {}{caution}", path.display())?)
    }
}

async fn objects(api: &Api, kind: Kind, keeps_messages: bool) -> Result<Value, orch_client::ClientError> {
    let mut items = api
        .json::<List<Value>>(|| Request::get(kind.path(&Default::default())))
        .await?
        .items;
    let redactor = Redactor { kind, keeps_messages };
    let schema = kind.schema();
    for object in &mut items {
        redactor.clean(object, &schema, "");
    }
    Ok(items.into())
}
