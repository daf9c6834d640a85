//! Commands that change one thing about objects that exist.

mod metadata;
mod scale;
mod taint;

use http::Method;
use orch_api::Reason;
use orch_client::Request;
use serde_json::{Value, json};

pub(crate) use self::metadata::{Annotate, Label};
pub(crate) use self::scale::Scale;
pub(crate) use self::taint::Taint;
use crate::api::{Api, Attempts, backoff, key_of};
use crate::selection::{Form, Selection, note_none_found};
use crate::text::Progress;
use crate::{CliError, Out, kinds};

/// Each round means that someone else wrote the object in the meantime, as the scheduler does during a rollout.
const ROUNDS: usize = 20;

/// Gives each object the merge patch that `change` makes for it, if any, and says `verb` or `unchanged`.
pub(crate) async fn each(
    api: &Api,
    selections: &[Selection],
    verb: &str,
    change: impl Fn(&Value) -> Result<Option<Value>, CliError>,
    out: Out<'_>,
) -> Result<(), CliError> {
    let mut objects = Vec::new();
    for selection in selections {
        objects.extend(
            selection
                .objects(api)
                .await?
                .into_iter()
                .map(|object| (selection.kind, object)),
        );
    }
    if objects.is_empty() {
        note_none_found(selections);
    }
    let mut progress = Progress::new(out);
    let mut failures = Vec::new();
    for (kind, object) in objects {
        let selection = Selection::new(kind, key_of(&object));
        let reference = kinds::reference(kind, &selection.key.name);
        match one(api, &selection, object, &change).await {
            Ok(is_changed) => progress.line(format_args!(
                "{reference} {}",
                if is_changed { verb } else { "unchanged" }
            )),
            Err(error) => {
                let is_cut_off = matches!(&error, CliError::Api(error) if error.is_transient());
                failures.push(CliError::about(reference, error));
                if is_cut_off {
                    break;
                }
            }
        }
    }
    CliError::check(failures)?;
    Ok(progress.finish()?)
}

/// The write holds only for the object as it was read, so it never undoes what someone else did in between.
async fn one(
    api: &Api,
    selection: &Selection,
    mut live: Value,
    change: impl Fn(&Value) -> Result<Option<Value>, CliError>,
) -> Result<bool, CliError> {
    let mut backoff = backoff();
    let mut round = 1;
    let mut may_have_changed = false;
    while let Some(mut patch) = change(&live)? {
        json_patch::merge(
            &mut patch,
            &json!({"metadata": {"resourceVersion": live["metadata"]["resourceVersion"]}}),
        );
        let request = || Request::new(Method::PATCH, selection.kind.path(&selection.key)).merge_patch(&patch);
        let Attempts { outcome, in_doubt } = api.attempt::<Value>(request).await;
        match outcome {
            Ok(_) => return Ok(true),
            Err(error) if error.reason() == Some(Reason::Conflict) && round < ROUNDS => may_have_changed |= in_doubt,
            Err(error) => return Err(error.into()),
        }
        round += 1;
        backoff.wait().await;
        live = selection.fetch(api, Form::Objects).await?;
    }
    Ok(may_have_changed)
}
