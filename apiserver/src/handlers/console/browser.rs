//! What a browser's request says: where it comes from, and its fields.

use std::sync::Arc;

use axum::body::Body;
use http::Method;
use http::request::Parts;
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

    /// The form of a POST, or else the query.
    pub(super) async fn fields<const LIMIT: usize>(&self, body: Body) -> Result<Fields, Status> {
        if self.is_form() {
            Ok(Fields::parse(&LimitedBody::<LIMIT>(body).bytes().await?))
        } else {
            Ok(Fields::parse(self.head.uri.query().unwrap_or_default().as_bytes()))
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
        let host = self
            .head
            .uri
            .authority()
            .map(|authority| authority.as_str())
            .or(header("host"));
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
