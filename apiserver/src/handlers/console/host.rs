//! What the pages get of the server: its cache, and its API as their user.

use std::sync::Arc;

use axum::extract::Request;
use axum::response::Response;
use futures::future::BoxFuture;
use http::HeaderValue;
use http::header::AUTHORIZATION;
use orch_api::wire::ingress::Overview;
use orch_api::{Reason, Status};
use orch_console::{Host, SummaryCache};
use orch_state::State;
use parking_lot::RwLockReadGuard;

use super::browser::Browser;
use super::state::Console;
use crate::cache::Cache;
use crate::ingress::Survey;
use crate::limits::Connection;
use crate::request::{SharesPermits, required};
use crate::service::HttpService;
use crate::trust::Ticket;

/// The API's router, with all of its layers.
#[derive(Clone)]
pub(crate) struct Api(pub(crate) HttpService);

pub(super) struct SessionHost {
    api: Api,
    cache: Arc<Cache>,
    summaries: Arc<SummaryCache>,
    survey: Arc<Survey>,
    connection: Arc<Connection>,
    /// It has the session's rights and lifetime, and goes no further than another server that a call is passed on to.
    authorization: HeaderValue,
}

impl SessionHost {
    pub(super) fn new(console: &Console, browser: &Browser, session: &Ticket) -> Result<Self, Status> {
        let token = session.token(&console.tokens);
        let authorization = HeaderValue::try_from(format!("Bearer {token}"));
        Ok(Self {
            api: required::<Api>(&browser.head.extensions)?.clone(),
            cache: console.reader.cache.clone(),
            summaries: console.summaries.clone(),
            survey: console.survey.clone(),
            connection: browser.connection.clone(),
            authorization: authorization.map_err(|error| Status::new(Reason::InternalError, error.to_string()))?,
        })
    }
}

impl Host for SessionHost {
    fn state(&self) -> RwLockReadGuard<'_, State> {
        self.cache.read()
    }

    fn summaries(&self) -> &SummaryCache {
        &self.summaries
    }

    fn routes(&self) -> BoxFuture<'_, Arc<Overview>> {
        Box::pin(self.survey.overview())
    }

    fn call(&self, mut request: Request) -> BoxFuture<'_, Response> {
        request.headers_mut().insert(AUTHORIZATION, self.authorization.clone());
        request.extensions_mut().insert(self.connection.clone());
        request.extensions_mut().insert(SharesPermits);
        self.api.0.run(request)
    }
}
