//! The cookie that carries a session.

use std::sync::Arc;

use axum::response::{IntoResponse, Redirect, Response};
use http::header::{COOKIE, SET_COOKIE};
use orch_api::Time;
use orch_console::ROOT;

use super::browser::Browser;
use crate::trust::{Purpose, Ticket, Tokens};

pub(crate) struct SessionCookies {
    tokens: Arc<Tokens>,
    /// Cookies ignore ports, so the name tells apart clusters that share a host.
    name: String,
}

impl SessionCookies {
    pub(crate) fn new(tokens: Arc<Tokens>, authority_der: &[u8]) -> Self {
        let hash = orch_credentials::hash_of(authority_der);
        Self {
            tokens,
            name: format!("orch-{}", &hash[hash.len() - 8..]),
        }
    }

    fn name_for(&self, browser: &Browser) -> String {
        if browser.has_tls() {
            format!("__Host-{}", self.name)
        } else {
            self.name.clone()
        }
    }

    /// Its token may have been revoked since.
    pub(super) fn session(&self, browser: &Browser) -> Option<Ticket> {
        let headers = browser.head.headers.get_all(COOKIE);
        let name = self.name_for(browser);
        let cookies = headers
            .iter()
            .flat_map(|header| header.as_bytes().split(|byte| *byte == b';'));
        let pairs = cookies.filter_map(|cookie| str::from_utf8(cookie).ok()?.trim().split_once('='));
        let mut values = pairs.filter(|(key, _)| *key == name).map(|(_, value)| value);
        values.find_map(|value| Ticket::open(&self.tokens, Purpose::Session, value, Time::now()))
    }

    /// Also starts the given session, or ends the present one.
    pub(super) fn redirect(&self, browser: &Browser, to: &str, session: Option<&Ticket>) -> Response {
        let value = session
            .map(|session| session.seal(&self.tokens, Purpose::Session))
            .unwrap_or_default();
        let seconds = session.map_or(0, |session| session.expires_at.since(Time::now()).as_secs());
        let scope = if browser.has_tls() { "/; Secure" } else { ROOT };
        // With Strict, a link to a job from a chat or an alert would lead to the sign-in page.
        let cookie = format!(
            "{}={value}; Path={scope}; Max-Age={seconds}; HttpOnly; SameSite=Lax",
            self.name_for(browser)
        );
        ([(SET_COOKIE, cookie)], Redirect::to(to)).into_response()
    }
}
