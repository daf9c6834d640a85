//! The cookies that carry a session, and a sign-in that is under way.

use std::sync::Arc;

use axum::response::{AppendHeaders, IntoResponse, Redirect, Response};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use http::header::{COOKIE, SET_COOKIE};
use orch_api::Time;
use orch_api::wire::sign_on::Attempt;
use orch_console::ROOT;
use serde::{Deserialize, Serialize};

use super::browser::Browser;
use crate::trust::{Purpose, Ticket, Tokens};

/// A sign-in for which the browser has gone to a provider.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Pending {
    pub(super) attempt: Attempt,
    /// The page to go to afterwards.
    pub(super) next: String,
    pub(super) expires_at: Time,
}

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

    fn pending_name_for(&self, browser: &Browser) -> String {
        self.name_for(browser) + "-sign-on"
    }

    /// Its token may have been revoked since.
    pub(super) fn session(&self, browser: &Browser) -> Option<Ticket> {
        values_of(browser, self.name_for(browser))
            .find_map(|value| Ticket::open(&self.tokens, Purpose::Session, value, Time::now()))
    }

    /// Also starts the given session, or ends the present one.
    pub(super) fn redirect(&self, browser: &Browser, to: &str, session: Option<&Ticket>) -> Response {
        let value = session
            .map(|session| session.seal(&self.tokens, Purpose::Session))
            .unwrap_or_default();
        let expires_at = session.map(|session| session.expires_at).unwrap_or_default();
        let cookie = cookie(browser, &self.name_for(browser), &value, expires_at);
        ([(SET_COOKIE, cookie)], Redirect::to(to)).into_response()
    }

    /// Sends the browser to a provider, with what it must show when it comes back.
    pub(super) fn send_away(&self, browser: &Browser, to: &str, pending: &Pending) -> Response {
        let content = BASE64_URL_SAFE_NO_PAD.encode(serde_json::json!(pending).to_string());
        let signature = BASE64_URL_SAFE_NO_PAD.encode(self.tokens.sign(Purpose::SignOnAttempt, content.as_bytes()));
        let value = format!("{content}.{signature}");
        let cookie = cookie(browser, &self.pending_name_for(browser), &value, pending.expires_at);
        ([(SET_COOKIE, cookie)], Redirect::to(to)).into_response()
    }

    pub(super) fn pending(&self, browser: &Browser) -> Option<Pending> {
        let open = |value: &str| {
            let (content, signature) = value.split_once('.')?;
            let signature = BASE64_URL_SAFE_NO_PAD.decode(signature).ok()?;
            let is_signed = self
                .tokens
                .has_signed(Purpose::SignOnAttempt, content.as_bytes(), &signature);
            let json = BASE64_URL_SAFE_NO_PAD.decode(content).ok().filter(|_| is_signed)?;
            serde_json::from_slice::<Pending>(&json).ok()
        };
        values_of(browser, self.pending_name_for(browser))
            .filter_map(open)
            .find(|pending| Time::now() < pending.expires_at)
    }

    pub(super) fn forget_pending(&self, browser: &Browser, response: Response) -> Response {
        let cookie = cookie(browser, &self.pending_name_for(browser), "", Time::default());
        (AppendHeaders([(SET_COOKIE, cookie)]), response).into_response()
    }
}

fn values_of(browser: &Browser, name: String) -> impl Iterator<Item = &str> {
    let headers = browser.head.headers.get_all(COOKIE);
    let cookies = headers
        .into_iter()
        .flat_map(|header| header.as_bytes().split(|byte| *byte == b';'));
    let pairs = cookies.filter_map(|cookie| str::from_utf8(cookie).ok()?.trim().split_once('='));
    pairs.filter(move |(key, _)| *key == name).map(|(_, value)| value)
}

fn cookie(browser: &Browser, name: &str, value: &str, expires_at: Time) -> String {
    let seconds = expires_at.since(Time::now()).as_secs();
    let scope = if browser.has_tls() { "/; Secure" } else { ROOT };
    // With Strict, a link to a job from a chat or an alert would lead to the sign-in page.
    format!("{name}={value}; Path={scope}; Max-Age={seconds}; HttpOnly; SameSite=Lax")
}
