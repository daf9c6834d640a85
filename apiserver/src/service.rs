//! The tower service that routers, layers and handlers are all turned into.

use std::convert::Infallible;
use std::sync::Arc;
use std::task::{Context, Poll};

use axum::extract::Request;
use axum::response::Response;
use futures::FutureExt;
use futures::future::{BoxFuture, NeverError};
use tower::{Service, ServiceExt};

type ResponseFuture = BoxFuture<'static, Response>;

/// axum clones a service for each request. A clone of tower's boxed service copies every layer within it, while a
/// clone of this one is a pointer.
#[derive(Clone)]
pub(crate) struct HttpService(Arc<dyn Fn(Request) -> ResponseFuture + Send + Sync>);

impl HttpService {
    pub(crate) fn new<S>(service: S) -> Self
    where
        S: Service<Request, Response = Response, Error = Infallible, Future: Send> + Clone + Send + Sync + 'static,
    {
        Self::from_fn(move |request| service.clone().oneshot(request).map(|Ok(response)| response).boxed())
    }

    pub(crate) fn from_fn(serve: impl Fn(Request) -> ResponseFuture + Send + Sync + 'static) -> Self {
        Self(Arc::new(serve))
    }

    pub(crate) fn run(&self, request: Request) -> ResponseFuture {
        (self.0)(request)
    }
}

impl Service<Request> for HttpService {
    type Response = Response;
    type Error = Infallible;
    type Future = NeverError<ResponseFuture>;

    fn poll_ready(&mut self, _: &mut Context) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request) -> Self::Future {
        self.run(request).never_error()
    }
}
