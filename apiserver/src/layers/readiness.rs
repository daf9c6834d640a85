//! Refuses requests while the cache is not known to be current.

use std::sync::Arc;

use axum::extract::Request;

use super::middleware::Middleware;
use crate::readiness::Readiness;
use crate::response::Reply;
use crate::service::HttpService;

#[derive(Clone)]
pub(super) struct RequireReady(pub(super) Arc<Readiness>);

impl Middleware for RequireReady {
    async fn handle(&self, request: Request, next: &HttpService) -> Reply {
        self.0.check()?;
        Ok(next.run(request).await)
    }
}
