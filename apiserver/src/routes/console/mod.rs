//! The web console's door. It turns a cookie into a user, and gives the pages that user's way into the API.

mod browser;
mod sign_in;

use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Request, State};
use axum::response::{IntoResponse, Redirect, Response};
use futures::FutureExt;
use futures::future::BoxFuture;
use http::header::AUTHORIZATION;
use http::{HeaderValue, Method, StatusCode};
use hyper::body::Body as _;
use orch_admission::check_standing;
use orch_api::{Reason, Status};
use orch_console::{
    Census, Fields, Host, ROOT, SIGN_IN, SIGN_OUT, Visit, asset, harden, sign_in_page, unavailable_page,
};
use parking_lot::RwLockReadGuard;

use self::browser::Browser;
pub(super) use self::sign_in::link;
use super::{Route, gate};
use crate::capacity::Link;
use crate::server::Server;
use crate::trust::Ticket;

/// Holds the largest object, with every byte escaped.
const FORM_BYTES: usize = 3 << 20;

/// Marks a request that came without TLS.
#[derive(Clone, Copy)]
pub(crate) struct Plain;

/// Marks a call that is made for a page or a form, whose seats it shares. Large forms that held all of a user's seats
/// would otherwise wait for each other.
#[derive(Clone, Copy)]
pub(super) struct Seated;

/// All that a connection without TLS is offered.
pub(crate) async fn serve_plain(State(server): State<Arc<Server>>, mut request: Request) -> Response {
    request.extensions_mut().insert(Plain);
    match Route::parse(request.method(), request.uri()) {
        Ok((Route::ConsolePage | Route::ConsoleForm, _)) => gate::serve(State(server), request).await,
        _ if request.uri().path() == "/" => Redirect::to(ROOT).into_response(),
        _ => (StatusCode::NOT_FOUND, "Only the console is served without TLS. The API needs https.\n").into_response(),
    }
}

pub(super) async fn serve(server: Arc<Server>, request: Request) -> Response {
    let mut response = answer(server, request).await.unwrap_or_else(|status| unavailable_page(&status));
    harden(&mut response);
    response
}

async fn answer(server: Arc<Server>, request: Request) -> Result<Response, Status> {
    let (browser, body) = Browser::of(server, request)?;
    let (server, path, is_form) = (&browser.server, browser.head.uri.path(), browser.head.method == Method::POST);
    if let Some(asset) = asset(path).filter(|_| !is_form) {
        return Ok(asset);
    }
    server.capacity.check_open()?;
    server.readiness.check()?;
    if is_form {
        browser.check_origin()?;
    }
    if path == SIGN_IN {
        return sign_in::serve(&browser, body).await;
    }
    let next = browser.head.uri.path_and_query().filter(|_| !is_form).map_or(ROOT, |all| all.as_str());
    let Some(session) = browser.session() else { return Ok(sign_in_page(StatusCode::UNAUTHORIZED, next, None)) };

    let caller = session.identity.to_string();
    browser.link.introduce(&server.capacity, &caller)?;
    let body_bytes = body.size_hint().exact().map_or(FORM_BYTES, |length| FORM_BYTES.min(length as usize));
    let _seats = server.capacity.lane(&session.identity, false).seat(&caller, body_bytes).await?;
    // A page shows every write that came before it, and a revocation is one of them.
    server.catch_up().await?;
    let standing = check_standing(&server.cache.read(), &session.identity);
    if let Err(revoked) = standing {
        return Ok(sign_in_page(StatusCode::UNAUTHORIZED, next, Some(&format!("You were signed out: {revoked}."))));
    }
    let fields = browser.fields(body, FORM_BYTES).await?;
    if is_form && !session.has_form_token(&server.tokens, fields.text(Fields::FORM_TOKEN)) {
        return Err(Status::new(Reason::Forbidden, "the form is not from this session; load its page again"));
    }
    if is_form && path == SIGN_OUT {
        return Ok(browser.redirect(SIGN_IN, None));
    }
    let (host, form_token) = (Box::new(Visitor::new(&browser, &session)?), session.form_token(&server.tokens));
    Ok(orch_console::serve(Visit { host, user: session.identity, form_token, path: path.into(), fields }, is_form)
        .await)
}

struct Visitor {
    server: Arc<Server>,
    link: Arc<Link>,
    /// It has the session's rights and lifetime, and goes no further than another server that a call is passed on to.
    authorization: HeaderValue,
}

impl Visitor {
    fn new(Browser { server, link, .. }: &Browser, session: &Ticket) -> Result<Self, Status> {
        let bearer = format!("Bearer {}", server.tokens.issue(session.identity.clone(), Some(session.expires_at)));
        let authorization = HeaderValue::try_from(bearer);
        let authorization = authorization.map_err(|error| Status::new(Reason::InternalError, error.to_string()))?;
        Ok(Self { server: server.clone(), link: link.clone(), authorization })
    }
}

impl Host for Visitor {
    fn state(&self) -> RwLockReadGuard<'_, orch_admission::State> {
        self.server.cache.read()
    }

    fn census(&self) -> &Census {
        &self.server.census
    }

    fn call(&self, mut request: Request<Body>) -> BoxFuture<'_, Response> {
        request.headers_mut().insert(AUTHORIZATION, self.authorization.clone());
        request.extensions_mut().insert(self.link.clone());
        request.extensions_mut().insert(Seated);
        gate::serve(State(self.server.clone()), request).boxed()
    }
}
