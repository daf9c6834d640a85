//! Makes a tower layer of an async function.
//!
//! axum's `from_fn` does that too, but for each request and layer it allocates several times and clones all the layers
//! within. This allocates once, which matters at tens of thousands of heartbeats a second.

use std::sync::Arc;

use axum::extract::Request;
use axum::response::IntoResponse;
use tower::Layer;

use crate::response::Reply;
use crate::service::HttpService;

pub(super) trait Middleware: Clone + Send + Sync + 'static {
    fn handle(&self, request: Request, next: &HttpService) -> impl Future<Output = Reply> + Send;

    fn layer(self) -> MiddlewareLayer<Self> {
        MiddlewareLayer(Some(self))
    }

    /// Otherwise the layer is left out, and costs nothing.
    fn layer_if(self, is_needed: bool) -> MiddlewareLayer<Self> {
        MiddlewareLayer(is_needed.then_some(self))
    }
}

pub(super) struct MiddlewareLayer<M>(Option<M>);

impl<M: Middleware> Layer<HttpService> for MiddlewareLayer<M> {
    type Service = HttpService;

    fn layer(&self, next: HttpService) -> HttpService {
        let Some(middleware) = self.0.clone() else { return next };
        let shared = Arc::new((middleware, next));
        HttpService::from_fn(move |request| {
            let shared = shared.clone();
            Box::pin(async move {
                let (middleware, next) = &*shared;
                middleware.handle(request, next).await.into_response()
            })
        })
    }
}
