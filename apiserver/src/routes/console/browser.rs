//! What a browser's request says: its cookie, where it comes from, and its fields.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::Request;
use axum::response::{IntoResponse, Redirect, Response};
use http::Method;
use http::header::{COOKIE, SET_COOKIE};
use http::request::Parts;
use orch_api::{Reason, Status, Time};
use orch_console::{Fields, ROOT};

use super::Plain;
use crate::capacity::Link;
use crate::routes::exchange::{link_of, read_body};
use crate::server::Server;
use crate::trust::{Purpose, Ticket};

pub(super) struct Browser {
    pub(super) server: Arc<Server>,
    pub(super) link: Arc<Link>,
    pub(super) head: Parts,
}

impl Browser {
    pub(super) fn of(server: Arc<Server>, request: Request) -> Result<(Self, Body), Status> {
        let (head, body) = request.into_parts();
        Ok((Self { server, link: link_of(&head)?, head }, body))
    }

    /// The form of a POST, or else the query.
    pub(super) async fn fields(&self, body: Body, limit: usize) -> Result<Fields, Status> {
        Ok(match self.head.method == Method::POST {
            true => Fields::parse(&read_body(&self.head, body, limit).await?),
            false => Fields::parse(self.head.uri.query().unwrap_or_default().as_bytes()),
        })
    }

    /// The sign-in form has no session to take a token from, so this is all that guards it.
    pub(super) fn check_origin(&self) -> Result<(), Status> {
        let header = |name| self.head.headers.get(name).map(|value| value.to_str().unwrap_or_default());
        let host = self.head.uri.authority().map(|authority| authority.as_str()).or(header("host"));
        let is_own = match (header("sec-fetch-site"), header("origin")) {
            (Some(site), _) => site == "same-origin",
            (None, Some(origin)) => origin.split_once("://").is_some_and(|(_, from)| Some(from) == host),
            // No browser leaves out both.
            (None, None) => true,
        };
        if is_own { Ok(()) } else { Err(Status::new(Reason::Forbidden, "the form was sent from another site")) }
    }

    fn is_plain(&self) -> bool {
        self.head.extensions.get::<Plain>().is_some()
    }

    /// Cookies ignore ports, so the name tells apart clusters that share a host.
    fn cookie_name(&self) -> String {
        let hash = orch_credentials::hash_of(&self.server.authority_der);
        format!("{}orch-{}", if self.is_plain() { "" } else { "__Host-" }, &hash[hash.len() - 8..])
    }

    /// Its token may have been revoked since.
    pub(super) fn session(&self) -> Option<Ticket> {
        let (headers, name) = (self.head.headers.get_all(COOKIE), self.cookie_name());
        let cookies = headers.iter().flat_map(|header| header.as_bytes().split(|byte| *byte == b';'));
        let pairs = cookies.filter_map(|cookie| str::from_utf8(cookie).ok()?.trim().split_once('='));
        let mut values = pairs.filter(|(key, _)| *key == name).map(|(_, value)| value);
        values.find_map(|value| Ticket::open(&self.server.tokens, Purpose::Session, value, Time::now()))
    }

    /// Also starts the given session, or ends the present one.
    pub(super) fn redirect(&self, to: &str, session: Option<&Ticket>) -> Response {
        let value = session.map(|session| session.seal(&self.server.tokens, Purpose::Session)).unwrap_or_default();
        let seconds = session.map_or(0, |session| session.expires_at.since(Time::now()).as_secs());
        let scope = if self.is_plain() { ROOT } else { "/; Secure" };
        // With Strict, a link to a job from a chat or an alert would lead to the sign-in page.
        let cookie = format!("{}={value}; Path={scope}; Max-Age={seconds}; HttpOnly; SameSite=Lax", self.cookie_name());
        ([(SET_COOKIE, cookie)], Redirect::to(to)).into_response()
    }
}
