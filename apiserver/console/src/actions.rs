//! What the buttons do. Each is a request to the API, which decides whether the visitor may.

use http::Method;
use orch_api::wire::Orders;
use orch_api::{Job, Kind, Node, ObjectKey, ObjectMeta, Reason, Status, Time};
use orch_apply::history;
use orch_diagnosis::orders;
use serde_json::{Value, json};

use crate::routes::nothing_here;
use crate::{Fields, Visit};

/// Each round means that the scheduler wrote the job's status in the meantime.
const ROUNDS: usize = 10;

pub(crate) async fn on_job(visit: &Visit, key: &ObjectKey, action: &str) -> Result<(), Status> {
    let (job, path, fields) = (visit.get::<Job>(Kind::Job, key)?, Kind::Job.path(key), &visit.fields);
    check_identity(visit, Kind::Job, &job.metadata)?;
    let order =
        |orders| (Method::POST, format!("{path}/controls"), json!(Orders { uid: Some(job.metadata.uid), ..orders }));
    let (method, path, body) = match action {
        "scale" => {
            let path = Fields::default().with("group", fields.text("group")).at(&format!("{path}/scale"));
            (Method::PATCH, path, json!({"spec": {"replicas": fields.required::<u32>("count")?}}))
        }
        "stop" | "start" => (Method::PATCH, path.clone(), json!({"spec": {"stopped": action == "stop"}})),
        "pause" | "resume" => order(Orders { paused: Some(action == "pause"), ..Orders::default() }),
        "promote" => {
            let promoted_inputs = (!fields.text("inputs").is_empty()).then(|| fields.required("inputs")).transpose()?;
            order(Orders { promoted: Some(fields.required("version")?), promoted_inputs, ..Orders::default() })
        }
        "undo" => return undo(visit, &job).await,
        _ => return Err(nothing_here(visit)),
    };
    visit.send::<Value>(method, &path, &body).await.map(drop)
}

async fn undo(visit: &Visit, job: &Job) -> Result<(), Status> {
    let (key, seen, mut earlier) = (job.metadata.key(), visit.fields.required::<u64>("generation")?, job.clone());
    earlier.metadata.generation = visit.fields.required("version")?;
    let version: Value = visit.get(Kind::JobVersion, &ObjectKey::new(&key.namespace, &earlier.version_name()))?;
    let mut round = 1;
    loop {
        let live: Value = visit.get(Kind::Job, &key)?;
        let Some(mut patch) = history::going_back(&live, &version["spec"]["template"]) else { return Ok(()) };
        if live["metadata"]["generation"] != seen {
            let predicate = "was changed just now; look at its versions again";
            return Err(Status::about(Reason::Conflict, Kind::Job, &key.name, predicate));
        }
        patch["metadata"]["resourceVersion"] = live["metadata"]["resourceVersion"].clone();
        match visit.send::<Value>(Method::PATCH, &Kind::Job.path(&key), &patch).await {
            Err(status) if status.reason == Reason::Conflict && round < ROUNDS => round += 1,
            outcome => return outcome.map(drop),
        }
    }
}

pub(crate) async fn on_node(visit: &Visit, name: &str, action: &str) -> Result<(), Status> {
    let key = ObjectKey::global(name);
    check_identity(visit, Kind::Node, &visit.get::<Node>(Kind::Node, &key)?.metadata)?;
    let spec = match action {
        "cordon" => orders::cordon(),
        "uncordon" => orders::uncordon(),
        "drain" if visit.fields.text("deadline").trim().is_empty() => orders::drain(None, Time::now()),
        "drain" => orders::drain(Some(visit.fields.required("deadline")?), Time::now()),
        _ => return Err(nothing_here(visit)),
    };
    visit.send::<Value>(Method::PATCH, &Kind::Node.path(&key), &json!({"spec": spec})).await.map(drop)
}

/// A page may have been open since before another object took the name.
fn check_identity(visit: &Visit, kind: Kind, metadata: &ObjectMeta) -> Result<(), Status> {
    if visit.fields.text("uid") == metadata.uid.to_string() {
        return Ok(());
    }
    Err(Status::about(Reason::Conflict, kind, &metadata.name, "was deleted and made again; look at it first"))
}
