//! What `--listen` serves.

use std::sync::Arc;

use axum::Router;
use axum::routing::get;
use http::StatusCode;
use prometheus_client::registry::Registry;

use super::metrics::Metrics;
use crate::control::Control;
use crate::downstream::Connections;

pub(crate) fn router(control: Arc<Control>, connections: Arc<Connections>) -> Router {
    let mut registry = Registry::default();
    registry.register_collector(Box::new(Metrics {
        control: control.clone(),
        connections: connections.clone(),
    }));
    let registry = Arc::new(registry);
    let metrics = move || async move {
        let mut text = String::new();
        let encoded = prometheus_client::encoding::text::encode(&mut text, &registry);
        encoded.map(|()| text).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
    };
    let refused = control.clone();
    let token = move || async move {
        match &*refused.refusal.lock() {
            Some(refusal) => Err((
                StatusCode::SERVICE_UNAVAILABLE,
                format!("the API refuses its token: {refusal}\n"),
            )),
            None => Ok("ok\n"),
        }
    };
    // Having lost the API is no reason to take a proxy out of service.
    let ready = move || async move {
        if connections.is_stopping() {
            (StatusCode::SERVICE_UNAVAILABLE, "it is stopping\n")
        } else if control.has_routes.initialized() {
            (StatusCode::OK, "ok\n")
        } else {
            (
                StatusCode::SERVICE_UNAVAILABLE,
                "it has yet to get its routes from the API\n",
            )
        }
    };
    Router::new()
        .route("/healthz", get("ok\n"))
        .route("/readyz", get(ready))
        .route("/tokenz", get(token))
        .route("/metrics", get(metrics))
}
