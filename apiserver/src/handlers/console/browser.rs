//! What a browser's request says: where it comes from, and its fields.

use std::sync::Arc;

use axum::body::Body;
use http::Method;
use http::request::Parts;
use http::uri::Authority;
use orch_api::{Reason, Status};
use orch_console::Fields;

use crate::limits::Connection;
use crate::plain_console::WithoutTls;
use crate::request::{LimitedBody, required};

pub(super) struct Browser {
    pub(super) connection: Arc<Connection>,
    pub(super) head: Parts,
}

impl Browser {
    pub(super) fn of(head: Parts) -> Result<Self, Status> {
        Ok(Self {
            connection: required::<Arc<Connection>>(&head.extensions)?.clone(),
            head,
        })
    }

    pub(super) fn is_form(&self) -> bool {
        self.head.method == Method::POST
    }

    pub(super) fn has_tls(&self) -> bool {
        self.head.extensions.get::<WithoutTls>().is_none()
    }

    pub(super) fn query(&self) -> &str {
        self.head.uri.query().unwrap_or_default()
    }

    fn host(&self) -> Option<&str> {
        let header = || self.head.headers.get("host")?.to_str().ok();
        self.head.uri.authority().map(Authority::as_str).or_else(header)
    }

    /// Where the browser believes the console to be.
    pub(super) fn origin(&self) -> Result<String, Status> {
        let host = self
            .host()
            .filter(|host| host.len() <= 260 && host.parse::<Authority>().is_ok());
        let host = host.ok_or_else(|| Status::new(Reason::BadRequest, "the request names no host"))?;
        let scheme = if self.has_tls() { "https" } else { "http" };
        Ok(format!("{scheme}://{host}"))
    }

    /// The form of a POST, or else the query.
    pub(super) async fn fields<const LIMIT: usize>(&self, body: Body) -> Result<Fields, Status> {
        if self.is_form() {
            Ok(Fields::parse(&LimitedBody::<LIMIT>(body).bytes().await?))
        } else {
            Ok(Fields::parse(self.query().as_bytes()))
        }
    }

    /// The sign-in form has no session to take a token from, so this is all that guards it.
    pub(super) fn check_origin(&self) -> Result<(), Status> {
        let header = |name| {
            self.head
                .headers
                .get(name)
                .map(|value| value.to_str().unwrap_or_default())
        };
        let host = self.host();
        let is_own = match (header("sec-fetch-site"), header("origin")) {
            (Some(site), _) => site == "same-origin",
            (None, Some(origin)) => origin.split_once("://").is_some_and(|(_, from)| Some(from) == host),
            // No browser leaves out both.
            (None, None) => true,
        };
        if is_own {
            Ok(())
        } else {
            Err(Status::new(Reason::Forbidden, "the form was sent from another site"))
        }
    }
}
