//! The checks that a page or a form goes through, in place of the API's layers.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Request, State};
use axum::response::Response;
use http::StatusCode;
use hyper::body::Body as _;
use orch_api::{Reason, Status};
use orch_console::{CALLBACK, Fields, PageContext, ROOT, SIGN_IN, SIGN_ON, SIGN_OUT, asset, harden, unavailable_page};
use tracing::Instrument;

use super::browser::Browser;
use super::host::SessionHost;
use super::state::Console;
use super::{sign_in, sign_on};
use crate::request::request_span;
use crate::trust::Ticket;

/// Holds the largest object, with every byte escaped.
const FORM_BYTES: usize = 3 << 20;

pub(crate) async fn serve(State(console): State<Arc<Console>>, request: Request) -> Response {
    let mut response = answer(&console, request)
        .await
        .unwrap_or_else(|status| unavailable_page(&status));
    harden(&mut response);
    response
}

async fn answer(console: &Console, request: Request) -> Result<Response, Status> {
    let (head, body) = request.into_parts();
    let browser = Browser::of(head)?;
    let path = browser.head.uri.path();
    if !browser.is_form()
        && let Some(asset) = asset(path)
    {
        return Ok(asset);
    }
    console.limits.check_open()?;
    console.reader.readiness.check()?;
    if browser.is_form() {
        browser.check_origin()?;
    }
    match path {
        SIGN_IN => return sign_in::serve(console, &browser, body).await,
        SIGN_ON if !browser.is_form() => return sign_on::begin(console, &browser).await,
        CALLBACK if !browser.is_form() => return Ok(sign_on::finish(console, &browser).await),
        _ => {}
    }
    let Some(session) = console.cookies.session(&browser) else {
        return Ok(ask_to_sign_in(console, &browser, None));
    };
    let span = request_span(&browser.head.method, "Console", &session.identity);
    answer_in_session(console, &browser, session, body)
        .instrument(span)
        .await
}

async fn answer_in_session(
    console: &Console,
    browser: &Browser,
    session: Ticket,
    body: Body,
) -> Result<Response, Status> {
    let Console {
        reader,
        limits,
        tokens,
        cookies,
        ..
    } = console;
    let user = session.identity.to_string();
    browser.connection.identify(&limits.connections, &user)?;
    let body_bytes = body
        .size_hint()
        .exact()
        .map_or(FORM_BYTES, |length| FORM_BYTES.min(length as usize));
    let _permits = limits.level_of(&session.identity).admit(&user, body_bytes).await?;
    // A page shows every write that came before it, and a revocation is one of them.
    reader.catch_up().await?;
    let standing = session.check(&reader.state());
    if let Err(revoked) = standing {
        return Ok(ask_to_sign_in(
            console,
            browser,
            Some(&format!("You were signed out: {revoked}.")),
        ));
    }
    let fields = browser.fields::<FORM_BYTES>(body).await?;
    let path = browser.head.uri.path();
    if browser.is_form() {
        if !session.has_form_token(tokens, fields.text(Fields::FORM_TOKEN)) {
            return Err(Status::new(
                Reason::Forbidden,
                "the form is not from this session; load its page again",
            ));
        }
        if path == SIGN_OUT {
            return Ok(cookies.redirect(browser, SIGN_IN, None));
        }
    }
    let context = PageContext {
        host: Box::new(SessionHost::new(console, browser, &session)?),
        form_token: session.form_token(tokens),
        user: session.identity,
        method: browser.head.method.clone(),
        path: path.into(),
        fields,
    };
    Ok(orch_console::serve(context).await)
}

fn ask_to_sign_in(console: &Console, browser: &Browser, why: Option<&str>) -> Response {
    let next = match browser.head.uri.path_and_query() {
        Some(page) if !browser.is_form() => page.as_str(),
        _ => ROOT,
    };
    sign_in::page(console, StatusCode::UNAUTHORIZED, next, why)
}
