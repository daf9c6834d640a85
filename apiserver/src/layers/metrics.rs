//! Counts requests, and times each until its answer begins.

use std::time::Instant;

use axum::extract::Request;

use super::middleware::Middleware;
use crate::metrics::RequestMetrics;
use crate::response::Reply;
use crate::service::HttpService;

#[derive(Clone)]
pub(super) struct Measure {
    pub(super) route: &'static str,
    pub(super) metrics: RequestMetrics,
}

impl Middleware for Measure {
    async fn handle(&self, request: Request, next: &HttpService) -> Reply {
        let began = Instant::now();
        let response = next.run(request).await;
        self.metrics.record(self.route, response.status(), began.elapsed());
        Ok(response)
    }
}
