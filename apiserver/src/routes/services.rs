//! Services, which are Endpoints grouped by name. Whoever may list a namespace's Endpoints may read them.

use std::collections::BTreeSet;
use std::sync::Arc;

use axum::response::Response;
use orch_admission::{Access, Holdings, Services};
use orch_api::{Kind, ObjectKey, Reason, Status, Time, Verb, age};
use serde_json::{Value, json};

use super::exchange::{Exchange, json};
use super::target::Target;

/// The most that a table's cell lists.
const MOST_SHOWN: usize = 3;

/// What a path names, if it is about services.
pub(super) fn key_in(path: &str) -> Option<ObjectKey> {
    match path.trim_end_matches('/').strip_prefix("/apis/orch.dev/v1/")?.split('/').collect::<Vec<_>>()[..] {
        ["services"] => Some(ObjectKey::default()),
        ["namespaces", "", ..] => None,
        ["namespaces", namespace, "services"] => Some(ObjectKey::new(namespace, "")),
        ["namespaces", namespace, "services", name] => Some(ObjectKey::new(namespace, name)),
        _ => None,
    }
}

/// Their entry among the API's resources.
pub(super) fn resource() -> Value {
    json!({
        "name": "services", "singularName": "service", "kind": "Service", "namespaced": true,
        "verbs": ["get", "list"], "shortNames": ["svc"],
    })
}

async fn view<T: Send + 'static>(
    exchange: &Exchange,
    namespace: &str,
    shape: impl FnOnce(Services, Arc<Holdings>) -> T + Send + 'static,
) -> Result<T, Status> {
    let target = Target::parse(&Kind::Endpoint.path(&ObjectKey::new(namespace, "")));
    let target = target.ok_or_else(|| Status::not_found(Kind::Namespace, namespace))?;
    exchange.authorize(target.access(Verb::List)).await?;
    let filter = exchange.filter(&target)?;
    exchange.server.catch_up().await?;
    let (endpoints, holdings) = {
        let state = exchange.server.cache.read();
        (Vec::from_iter(state.select(&filter).cloned()), state.holdings())
    };
    aside(move || shape(Services::new(&endpoints), holdings)).await
}

async fn aside<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T, Status> {
    tokio::task::spawn_blocking(work).await.map_err(|error| Status::new(Reason::InternalError, error.to_string()))
}

/// `jobs/NAME/conflicts`, for whoever may read the job.
pub(super) async fn conflicts(exchange: Exchange, target: Target) -> Result<Response, Status> {
    exchange.authorize_afresh(Access { subresource: "", ..target.access(Verb::Get) }).await?;
    let find = {
        let state = exchange.server.cache.read();
        state.get(Kind::Job, &target.key).ok_or_else(|| Status::not_found(Kind::Job, &target.key.name))?;
        state.conflicts(&target.key)
    };
    Ok(json(&json!({"conflicts": aside(find).await?})))
}

pub(super) async fn prometheus(exchange: Exchange) -> Result<Response, Status> {
    let [namespace, service, tag] = ["namespace", "service", "tag"].map(|name| exchange.query.text(name));
    let (key, tag) = (ObjectKey::new(namespace, service), tag.to_owned());
    view(&exchange, namespace, move |services, _| json(&services.prometheus_targets(&key, &tag))).await
}

pub(super) async fn traefik(exchange: Exchange) -> Result<Response, Status> {
    let namespace = exchange.query.text("namespace");
    // A Traefik that serves one namespace shares no name with another.
    let is_shared = namespace.is_empty();
    view(&exchange, namespace, move |services, holdings| {
        let holdings = if is_shared { holdings } else { Arc::default() };
        json(&services.traefik_configuration(&holdings))
    })
    .await
}

pub(super) async fn read(exchange: Exchange) -> Result<Response, Status> {
    if exchange.query.flag("watch")? {
        return Err(Status::new(Reason::MethodNotAllowed, "services cannot be watched; watch endpoints"));
    }
    let key = key_in(exchange.head.uri.path()).unwrap_or_default();
    let wanted = key.clone();
    let items = view(&exchange, &key.namespace, move |services, holdings| services.objects(&wanted, &holdings)).await?;
    let is_table = exchange.header("accept").contains("as=Table");
    Ok(json(&match (&items[..], key.name.as_str()) {
        ([], name) if !name.is_empty() => {
            return Err(Status::new(Reason::NotFound, format!("the service {name:?} has no healthy instance")));
        }
        _ if is_table => table(&items),
        ([only], name) if !name.is_empty() => only.clone(),
        _ => json!({"apiVersion": "orch.dev/v1", "kind": "ServiceList", "metadata": {}, "items": items}),
    }))
}

fn table(services: &[Value]) -> Value {
    let columns = ["Name", "Healthy", "Addresses", "Age", "Jobs", "Traefik-Problem"].map(|name| {
        let (format, is_wide) = (if name == "Name" { "name" } else { "" }, matches!(name, "Jobs" | "Traefik-Problem"));
        json!({"name": name, "type": "string", "format": format, "description": "", "priority": u8::from(is_wide)})
    });
    let rows: Value = services.iter().map(row).collect();
    json!({"apiVersion": "meta.k8s.io/v1", "kind": "Table", "metadata": {}, "columnDefinitions": columns, "rows": rows})
}

fn row(service: &Value) -> Value {
    let (metadata, instances) = (&service["metadata"], service["instances"].as_array().map_or(&[][..], Vec::as_slice));
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let address = |instance: &Value| match text(&instance["address"]) {
        address if address.contains(':') => format!("[{address}]:{}", instance["port"]),
        address => format!("{address}:{}", instance["port"]),
    };
    let cells = [
        text(&metadata["name"]),
        instances.len().to_string(),
        some_of(instances.iter().map(address).collect()),
        age(serde_json::from_value(metadata["creationTimestamp"].clone()).ok(), Time::now()),
        some_of(instances.iter().map(|instance| text(&instance["job"])).collect()),
        text(&service["traefikProblem"]),
    ];
    json!({"cells": cells, "object": service})
}

fn some_of(all: BTreeSet<String>) -> String {
    let more = (all.len() > MOST_SHOWN).then(|| "...".into());
    all.into_iter().take(MOST_SHOWN).chain(more).collect::<Vec<_>>().join(",")
}
