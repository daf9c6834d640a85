//! Two ways to start a session: a link that works once, and a pasted token.

use std::sync::Arc;
use std::time::Duration;

use axum::Extension;
use axum::body::Body;
use axum::extract::State;
use axum::response::Response;
use http::StatusCode;
use orch_api::wire::Write;
use orch_api::wire::sign_in::SignInLink;
use orch_api::{Cluster, Event, EventType, Identity, Kind, Member, Reason, Status, Time};
use orch_console::{Fields, ROOT, SIGN_IN, sign_in_page};
use orch_state::Filter;

use super::browser::Browser;
use super::state::Console;
use crate::limits::Connection;
use crate::request::{Caller, parse};
use crate::response::{Reply, json};
use crate::trust::{Purpose, Ticket, Tokens};

/// Far less than an event is kept, as its event is what stops a link from working twice.
const LINK_LIFETIME: Duration = Duration::from_secs(5 * 60);
pub(super) const SESSION_LIFETIME: Duration = Duration::from_secs(12 * 3600);
/// Even a viewer can cause these events, and each is kept for an hour.
const MOST_LINKS_PER_USER: usize = 500;
const FORM_BYTES: usize = 16 << 10;

/// It takes no role, since the link gives only what the caller has.
pub(crate) async fn link(
    State(console): State<Arc<Console>>,
    Extension(connection): Extension<Arc<Connection>>,
    caller: Caller,
) -> Reply {
    let ticket = Ticket::new(&console.reader.state(), caller.identity().clone(), LINK_LIFETIME)?;
    let ticket = ticket.dated(caller.vintage().dated);
    Ok(json(&SignInLink {
        path: format!("{SIGN_IN}?link={}", ticket.seal(&console.tokens, Purpose::SignInLink)),
        expires_at: ticket.expires_at,
        plain_http: console.plain_console.is_offered_to(connection.peer),
    }))
}

pub(super) async fn serve(console: &Console, browser: &Browser, body: Body) -> Result<Response, Status> {
    let fields = browser.fields::<FORM_BYTES>(body).await?;
    let next = next_page(&fields);
    let signed_in = match fields.text("link") {
        _ if browser.is_form() => {
            let token = fields.text("token").trim();
            console
                .authenticator
                .authenticate(token, browser.connection.peer.ip())
                .await
                .map(|claims| (claims.identity, claims.dated))
        }
        "" => return Ok(page(console, StatusCode::OK, next, None)),
        link => redeem(console, browser, link).await,
    };
    let session =
        |(identity, dated)| Ok(Ticket::new(&console.reader.state(), identity, SESSION_LIFETIME)?.dated(dated));
    match signed_in.and_then(session) {
        Ok(session) => Ok(console.cookies.redirect(browser, next, Some(&session))),
        Err(refusal) if matches!(refusal.reason, Reason::Unauthorized | Reason::Forbidden) => Ok(page(
            console,
            StatusCode::UNAUTHORIZED,
            next,
            Some(&format!("You are not signed in: {refusal}.")),
        )),
        Err(status) => Err(status),
    }
}

pub(super) fn page(console: &Console, code: StatusCode, next: &str, refusal: Option<&str>) -> Response {
    sign_in_page(code, next, refusal, &console.flow.offered())
}

pub(super) fn next_page(fields: &Fields) -> &str {
    Some(fields.text("next"))
        .filter(|next| is_console_page(next))
        .unwrap_or(ROOT)
}

fn is_console_page(path: &str) -> bool {
    let is_within = path
        .strip_prefix(ROOT)
        .is_some_and(|rest| rest.is_empty() || rest.starts_with(['/', '?']));
    is_within && path.bytes().all(|byte| byte.is_ascii_graphic())
}

/// The store lets only one server create the link's event.
async fn redeem(console: &Console, browser: &Browser, sealed: &str) -> Result<(Identity, Option<Time>), Status> {
    let refusal = |predicate| Status::new(Reason::Unauthorized, format!("the link {predicate}"));
    let ticket = Ticket::open(&console.tokens, Purpose::SignInLink, sealed, Time::now());
    let ticket = ticket.ok_or_else(|| refusal("has expired, or is not for this cluster"))?;
    // The token may have been made or revoked through another server just now.
    console.reader.catch_up().await?;
    ticket.check(&console.reader.state())?;
    let Ticket {
        id, identity, dated, ..
    } = ticket;
    let stem = match &identity {
        // Its name cannot be part of an event's.
        Identity::Person(_) => format!(
            "sign-on.{:.32}.",
            Tokens::hash_of(&identity.to_string()).replace(':', "-")
        ),
        _ => format!("sign-in.{identity}."),
    };
    let events = Filter::all(Kind::Event).with("involvedObject.name", Cluster::NAME);
    // Another user's name may begin with this one's.
    let is_own = |name: &str| name.strip_prefix(&stem).is_some_and(|id| !id.contains('.'));
    if console
        .reader
        .state()
        .select(&events)
        .filter(|it| is_own(&it.key.name))
        .count()
        >= MOST_LINKS_PER_USER
    {
        let message = format!("{identity} has used {MOST_LINKS_PER_USER} links within an hour; paste a token instead");
        return Err(Status::new(Reason::TooManyRequests, message));
    }
    let cluster: Cluster = console.reader.state().object(&Cluster::key()).unwrap_or_default();
    let address = browser.connection.peer.ip();
    let message = format!(
        "{identity} opened the console from {address}, with the link {}",
        id.short()
    );
    let mut event = Event::warning(&cluster, "SignedIn", message, Member::API_SERVER, Time::now(), id);
    event.r#type = EventType::Normal;
    event.metadata.name = format!("{stem}{id}").into();
    match console.writer.as_server().one(Write::create(&event)).await {
        // An event that repeats another raises its count.
        Ok(written) if parse::<Event>(&written)?.count == 1 => Ok((identity, dated)),
        Err(status) if status.reason != Reason::AlreadyExists => Err(status),
        _ => Err(refusal("was used already")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn signing_in_leads_only_to_the_console() {
        assert!(
            ["/ui", "/ui?filter=a", "/ui/jobs/default/web"]
                .into_iter()
                .all(is_console_page)
        );
        assert!(
            !["", "//example.test/ui", "https://example.test", "/uix", "/ui/\r\nx"]
                .into_iter()
                .any(is_console_page)
        );
    }
}
