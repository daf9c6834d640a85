//! Services, which are Endpoints grouped by name. Whoever may list a namespace's Endpoints may read them.

use std::collections::BTreeSet;
use std::sync::Arc;

use axum::extract::{Extension, State};
use orch_api::{Kind, ObjectKey, Reason, Status, Time, Verb, age};
use orch_authorization::Access;
use orch_service_discovery::{Services, SharedNames};
use serde_json::{Value, json};

use crate::ingress::Pollers;
use crate::limits::Connection;
use crate::reader::Reader;
use crate::request::{Caller, RequestContext, Target};
use crate::response::{Reply, json};

/// The most that a table's cell lists.
const MOST_SHOWN: usize = 3;

/// Their entry among the API's resources.
pub(super) fn resource() -> Value {
    json!({
        "name": "services", "singularName": "service", "kind": "Service", "namespaced": true,
        "verbs": ["get", "list"], "shortNames": ["svc"],
    })
}

fn endpoints_of(namespace: &str) -> Target {
    Target {
        kind: Kind::Endpoint,
        key: ObjectKey::new(namespace, ""),
        subresource: "",
        as_pod: false,
    }
}

async fn view<T: Send + 'static>(
    reader: &Reader,
    context: &RequestContext,
    namespace: &str,
    shape: impl FnOnce(Services, Arc<SharedNames>) -> T + Send + 'static,
) -> Result<T, Status> {
    let target = endpoints_of(namespace);
    context.caller.authorize(target.access(Verb::List)).await?;
    let filter = context.filter(&target)?;
    reader.catch_up().await?;
    let (endpoints, shared_names) = {
        let state = reader.state();
        (Vec::from_iter(state.select(&filter).cloned()), state.shared_names())
    };
    blocking(move || shape(Services::new(&endpoints), shared_names)).await
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T, Status> {
    tokio::task::spawn_blocking(work)
        .await
        .map_err(|error| Status::new(Reason::InternalError, error.to_string()))
}

/// `jobs/NAME/conflicts`, for whoever may read the job.
pub(crate) async fn conflicts(State(reader): State<Arc<Reader>>, caller: Caller, target: Target) -> Reply {
    caller
        .authorize_afresh(Access {
            subresource: "",
            ..target.access(Verb::Get)
        })
        .await?;
    let find = {
        let state = reader.state();
        state
            .get(Kind::Job, &target.key)
            .ok_or_else(|| Status::not_found(Kind::Job, &target.key.name))?;
        state.conflicts(&target.key)
    };
    Ok(json(&json!({"conflicts": blocking(find).await?})))
}

pub(crate) async fn prometheus(State(reader): State<Arc<Reader>>, context: RequestContext) -> Reply {
    let [namespace, service, tag] = ["namespace", "service", "tag"].map(|name| context.query.text(name));
    let key = ObjectKey::new(namespace, service);
    let tag = tag.to_owned();
    Ok(view(&reader, &context, namespace, move |services, _| {
        json(&services.prometheus_targets(&key, &tag))
    })
    .await?)
}

pub(crate) async fn traefik(
    State(reader): State<Arc<Reader>>,
    State(pollers): State<Arc<Pollers>>,
    Extension(connection): Extension<Arc<Connection>>,
    context: RequestContext,
) -> Reply {
    let namespace = context.query.text("namespace");
    context
        .caller
        .authorize(endpoints_of(namespace).access(Verb::List))
        .await?;
    pollers.note(context.caller.name(), connection.peer.ip(), namespace);
    // A Traefik that serves one namespace shares no name with another.
    let is_shared = namespace.is_empty();
    let configuration = move |services: Services, shared_names| {
        let shared_names = if is_shared { shared_names } else { Arc::default() };
        json(&services.traefik_configuration(&shared_names))
    };
    Ok(view(&reader, &context, namespace, configuration).await?)
}

pub(crate) async fn read(
    State(reader): State<Arc<Reader>>,
    context: RequestContext,
    Target { key, .. }: Target,
) -> Reply {
    if context.query.flag("watch")? {
        return Err(Status::new(Reason::MethodNotAllowed, "services cannot be watched; watch endpoints").into());
    }
    let wanted = key.clone();
    let items = view(&reader, &context, &key.namespace, move |services, shared_names| {
        services.objects(&wanted, &shared_names)
    })
    .await?;
    let is_table = context.header("accept").contains("as=Table");
    Ok(json(&match (&items[..], key.name.as_str()) {
        ([], name) if !name.is_empty() => {
            return Err(Status::new(
                Reason::NotFound,
                format!("the service {name:?} has no healthy instance"),
            )
            .into());
        }
        _ if is_table => table(&items),
        ([only], name) if !name.is_empty() => only.clone(),
        _ => json!({"apiVersion": "orch.dev/v1", "kind": "ServiceList", "metadata": {}, "items": items}),
    }))
}

fn table(services: &[Value]) -> Value {
    let columns = ["Name", "Healthy", "Addresses", "Age", "Jobs", "Traefik-Problem"].map(|name| {
        let format = if name == "Name" { "name" } else { "" };
        let is_wide = matches!(name, "Jobs" | "Traefik-Problem");
        json!({"name": name, "type": "string", "format": format, "description": "", "priority": u8::from(is_wide)})
    });
    let rows: Value = services.iter().map(row).collect();
    json!({"apiVersion": "meta.k8s.io/v1", "kind": "Table", "metadata": {}, "columnDefinitions": columns, "rows": rows})
}

fn row(service: &Value) -> Value {
    let metadata = &service["metadata"];
    let instances = service["instances"].as_array().map_or(&[][..], Vec::as_slice);
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let address = |instance: &Value| match text(&instance["address"]) {
        address if address.contains(':') => format!("[{address}]:{}", instance["port"]),
        address => format!("{address}:{}", instance["port"]),
    };
    let cells = [
        text(&metadata["name"]),
        instances.len().to_string(),
        some_of(instances.iter().map(address).collect()),
        age(
            serde_json::from_value(metadata["creationTimestamp"].clone()).ok(),
            Time::now(),
        ),
        some_of(instances.iter().map(|instance| text(&instance["job"])).collect()),
        text(&service["traefikProblem"]),
    ];
    json!({"cells": cells, "object": service})
}

fn some_of(all: BTreeSet<String>) -> String {
    let more = (all.len() > MOST_SHOWN).then(|| "...".into());
    all.into_iter()
        .take(MOST_SHOWN)
        .chain(more)
        .collect::<Vec<_>>()
        .join(",")
}
