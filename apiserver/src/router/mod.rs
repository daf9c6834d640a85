//! Mounts each route, within its layers, on axum's router.

mod endpoint;
mod issuer_path;
mod mount;
#[cfg(test)]
mod tests;
mod trailing_slash;

use axum::Extension;
use axum::handler::HandlerWithoutStateExt;
use axum::response::{IntoResponse, Redirect, Response};
use http::{StatusCode, Uri};
use tower::Layer;

use self::mount::{Handlers, mount};
use crate::handlers::console::Api;
use crate::layers;
use crate::place::Place;
use crate::plain_console::WithoutTls;
use crate::response::ApiError;
use crate::routes::Route;
use crate::service::HttpService;
use crate::wiring::Wiring;

pub(crate) struct Services {
    pub(crate) with_tls: HttpService,
    /// Only the console.
    pub(crate) without_tls: HttpService,
}

pub(crate) fn services(parts: &Wiring) -> Services {
    let refuse = layers::around_refusal(HttpService::new(refuse.into_service()), parts);
    let layered = |route: &Route| (*route, layers::around(*route, route.handler(parts), parts));
    let (mut console, mut all): (Handlers, Handlers) = Route::ALL
        .iter()
        .map(layered)
        .partition(|(route, _)| route.place() == Place::Console);

    // The console calls the API as its user, so the API is first mounted without it.
    let api = Extension(Api(mount(&all, &refuse)));
    for service in console.values_mut() {
        *service = HttpService::new(api.layer(service.clone()));
    }
    all.extend(console.clone());

    let only_console = mount(&console, &HttpService::new(refuse_without_tls.into_service()));
    Services {
        with_tls: issuer_path::strip(parts.reader.clone(), mount(&all, &refuse)),
        without_tls: HttpService::new(Extension(WithoutTls).layer(only_console)),
    }
}

async fn refuse(Extension(why): Extension<ApiError>) -> ApiError {
    why
}

async fn refuse_without_tls(uri: Uri) -> Response {
    if uri.path() == "/" {
        return Redirect::to(orch_console::ROOT).into_response();
    }
    (
        StatusCode::NOT_FOUND,
        "Only the console is served without TLS. The API needs https.\n",
    )
        .into_response()
}
