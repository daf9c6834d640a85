//! What the buttons do. Each is a request to the API, which decides whether the user may.

use http::Method;
use orch_api::wire::ControlsPatch;
use orch_api::{Job, Kind, Node, ObjectKey, ObjectMeta, Reason, Status, Time};
use orch_apply::history;
use orch_diagnosis::controls;
use serde_json::{Value, json};

use crate::{Fields, PageContext};

/// Each round means that the scheduler wrote the job's status in the meantime.
const ROUNDS: usize = 10;

pub(crate) async fn on_job(context: &PageContext, key: &ObjectKey, action: &str) -> Result<(), Status> {
    let job: Job = context.get(key)?;
    let path = Kind::Job.path(key);
    let fields = &context.fields;
    check_identity(context, Kind::Job, &job.metadata)?;
    let order = async |orders| {
        let orders = ControlsPatch {
            uid: Some(job.metadata.uid),
            ..orders
        };
        context
            .send::<Value>(Method::POST, &format!("{path}/controls"), &orders)
            .await
    };
    let patch =
        async |path: &str, spec: Value| context.send::<Value>(Method::PATCH, path, &json!({"spec": spec})).await;
    match action {
        "scale" => {
            let path = Fields::default()
                .with("group", fields.text("group"))
                .at(&format!("{path}/scale"));
            patch(&path, json!({"replicas": fields.required::<u32>("count")?})).await?
        }
        "stop" | "start" => patch(&path, json!({"stopped": action == "stop"})).await?,
        "pause" | "resume" => {
            order(ControlsPatch {
                paused: Some(action == "pause"),
                ..ControlsPatch::default()
            })
            .await?
        }
        "promote" => {
            let promoted_inputs = if fields.text("inputs").is_empty() {
                None
            } else {
                Some(fields.required("inputs")?)
            };
            order(ControlsPatch {
                promoted: Some(fields.required("version")?),
                promoted_inputs,
                ..ControlsPatch::default()
            })
            .await?
        }
        "undo" => return undo(context, &job).await,
        _ => return Err(context.nothing_here()),
    };
    Ok(())
}

async fn undo(context: &PageContext, job: &Job) -> Result<(), Status> {
    let key = job.metadata.key();
    let seen: u64 = context.fields.required("generation")?;
    let mut earlier = job.clone();
    earlier.metadata.generation = context.fields.required("version")?;
    let version = context.get_json(
        Kind::JobVersion,
        &ObjectKey::new(&key.namespace, &earlier.version_name()),
    )?;
    let mut round = 1;
    loop {
        let live = context.get_json(Kind::Job, &key)?;
        let Some(mut patch) = history::undo_patch(&live, &version["spec"]["template"]) else {
            return Ok(());
        };
        if live["metadata"]["generation"] != seen {
            let predicate = "was changed just now; look at its versions again";
            return Err(Status::about(Reason::Conflict, Kind::Job, &key.name, predicate));
        }
        patch["metadata"]["resourceVersion"] = live["metadata"]["resourceVersion"].clone();
        match context
            .send::<Value>(Method::PATCH, &Kind::Job.path(&key), &patch)
            .await
        {
            Err(status) if status.reason == Reason::Conflict && round < ROUNDS => round += 1,
            outcome => return outcome.map(drop),
        }
    }
}

pub(crate) async fn on_node(context: &PageContext, name: &str, action: &str) -> Result<(), Status> {
    let key = ObjectKey::global(name);
    check_identity(context, Kind::Node, &context.get::<Node>(&key)?.metadata)?;
    let spec = match action {
        "cordon" => controls::cordon(),
        "uncordon" => controls::uncordon(),
        "drain" if context.fields.text("deadline").trim().is_empty() => controls::drain(None, Time::now()),
        "drain" => controls::drain(Some(context.fields.required("deadline")?), Time::now()),
        _ => return Err(context.nothing_here()),
    };
    context
        .send::<Value>(Method::PATCH, &Kind::Node.path(&key), &json!({"spec": spec}))
        .await
        .map(drop)
}

/// A page may have been open since before another object took the name.
fn check_identity(context: &PageContext, kind: Kind, metadata: &ObjectMeta) -> Result<(), Status> {
    if context.fields.text("uid") == metadata.uid.to_string() {
        return Ok(());
    }
    Err(Status::about(
        Reason::Conflict,
        kind,
        &metadata.name,
        "was deleted and made again; look at it first",
    ))
}
