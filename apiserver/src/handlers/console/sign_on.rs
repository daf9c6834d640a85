//! Starts a session through an identity provider. The browser keeps the attempt, so it may come back to any server.

use std::time::Duration;

use axum::response::Response;
use http::StatusCode;
use orch_api::{Identity, Reason, Status, Time};
use orch_console::{CALLBACK, Fields, ROOT};

use super::browser::Browser;
use super::cookies::Pending;
use super::sign_in::{SESSION_LIFETIME, next_page, page};
use super::state::Console;
use crate::sign_on::Program;
use crate::trust::Ticket;

const ATTEMPT_LIFETIME: Duration = Duration::from_secs(10 * 60);
/// It shares a cookie with the attempt.
const LONGEST_NEXT: usize = 1024;

/// It is reached by a link, as the content security policy lets no form lead to another site.
pub(super) async fn begin(console: &Console, browser: &Browser) -> Result<Response, Status> {
    let fields = Fields::parse(browser.query().as_bytes());
    let next = Some(next_page(&fields))
        .filter(|next| next.len() <= LONGEST_NEXT)
        .unwrap_or(ROOT);
    let redirect_uri = format!("{}{CALLBACK}", browser.origin()?);
    let from = browser.connection.peer.ip();
    match console
        .flow
        .begin(fields.text("provider"), redirect_uri, Program::Console, from)
        .await
    {
        Ok(invitation) => {
            let pending = Pending {
                attempt: invitation.attempt,
                next: next.into(),
                expires_at: Time::now() + ATTEMPT_LIFETIME,
            };
            Ok(console.cookies.send_away(browser, &invitation.url, &pending))
        }
        Err(refusal) => Ok(refuse(console, next, &refusal)),
    }
}

pub(super) async fn finish(console: &Console, browser: &Browser) -> Response {
    let Some(Pending { attempt, next, .. }) = console.cookies.pending(browser) else {
        let refusal = Status::new(
            Reason::Unauthorized,
            "the sign-in took too long, or began in another browser",
        );
        return refuse(console, ROOT, &refusal);
    };
    let signed_in = console
        .flow
        .finish(&attempt, browser.query(), browser.connection.peer.ip())
        .await;
    let session = signed_in.and_then(|mut signed_in| {
        if let Some(lifetime) = signed_in.console_session {
            signed_in.person.expires_at = Time::now() + lifetime;
        }
        let identity = Identity::Person(signed_in.person.into());
        Ticket::new(&console.reader.state(), identity, SESSION_LIFETIME)
    });
    match session {
        Ok(session) => {
            let response = console.cookies.redirect(browser, &next, Some(&session));
            console.cookies.forget_pending(browser, response)
        }
        Err(refusal) => refuse(console, &next, &refusal),
    }
}

fn refuse(console: &Console, next: &str, refusal: &Status) -> Response {
    let code = StatusCode::from_u16(refusal.http_code()).unwrap_or(StatusCode::UNAUTHORIZED);
    page(console, code, next, Some(&format!("You are not signed in: {refusal}.")))
}
