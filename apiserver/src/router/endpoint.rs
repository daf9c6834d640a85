//! What the router hands a request to, once it has matched the path and the method.

use axum::extract::Request;
use http::Method;
use orch_api::{Reason, Status};

use super::trailing_slash;
use crate::place::Pattern;
use crate::request::Query;
use crate::response::{ApiError, nothing_at};
use crate::service::HttpService;

pub(super) enum Endpoint {
    Route {
        service: HttpService,
        /// What takes its place with `?watch=true`.
        watch: Option<HttpService>,
        pattern: Option<Pattern>,
    },
    NotFound,
    MethodNotAllowed,
}

impl Endpoint {
    /// `refuse` gets the requests that no route takes, with the reason as an `ApiError` extension.
    pub(super) fn into_service(self, refuse: &HttpService) -> HttpService {
        let refuse = refuse.clone();
        HttpService::from_fn(move |mut request| {
            trailing_slash::restore(&mut request);
            match self.choose(&mut request) {
                Ok(service) => service.run(request),
                Err(status) => {
                    request.extensions_mut().insert(ApiError::from(status));
                    refuse.run(request)
                }
            }
        })
    }

    /// Also gives the request its `Target`.
    fn choose(&self, request: &mut Request) -> Result<&HttpService, Status> {
        let method = request.method();
        let path = request.uri().path().trim_end_matches('/');
        let is_watch = method == Method::GET && Query::of(request.uri()).flag("watch")?;
        match self {
            Self::NotFound => Err(nothing_at(path)),
            Self::MethodNotAllowed => Err(Status::new(
                Reason::MethodNotAllowed,
                format!("{method} is not supported at {path}"),
            )),
            Self::Route {
                service,
                watch,
                pattern,
            } => {
                if let Some(target) = pattern.as_ref().and_then(|pattern| pattern.target(path)) {
                    request.extensions_mut().insert(target);
                }
                match watch {
                    Some(watch) if is_watch => Ok(watch),
                    _ => Ok(service),
                }
            }
        }
    }
}
