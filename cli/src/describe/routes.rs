//! A job's routes, with their traffic and certificates.

use orch_api::wire::ingress::Overview;
use orch_api::{Job, Route};
use orch_diagnosis::routes::{PARTIAL, expiry, remarks};

use super::page::Page;

/// With no `overview`, only what the job declares.
pub(super) fn of_job(page: &mut Page, job: &Job, overview: Option<&Overview>) {
    let key = job.metadata.key();
    let statuses = overview.map_or(&[][..], |overview| &overview.routes);
    let mut rows = Vec::from_iter(statuses.iter().map(|status| {
        [
            status.route.to_string(),
            status.service.clone(),
            status.instances.to_string(),
            status.traffic.requests.to_string(),
            status.traffic.errors.to_string(),
            status.expires_at.map_or("-".into(), |at| expiry(at, page.now)),
            Vec::from_iter(remarks(status)).join("; "),
        ]
    }));
    let is_listed = |route: &Route| statuses.iter().any(|status| status.route == *route);
    let message = overview.map_or("", |_| "not in effect; `orchctl why` says what the job waits for");
    for (service, route) in job.spec.groups.iter().flat_map(|group| group.routes(&key)) {
        if !is_listed(&route) {
            rows.push([&route.to_string(), &service.name, "-", "-", "-", "-", message].map(String::from));
        }
    }
    if overview.is_some_and(|overview| overview.is_partial) {
        page.field("Ingress", PARTIAL);
    }
    if !rows.is_empty() {
        let header = [
            "ROUTE",
            "SERVICE",
            "INSTANCES",
            "REQUESTS/MIN",
            "ERRORS/MIN",
            "EXPIRES",
            "MESSAGE",
        ];
        page.table("Routes", header, rows);
    }
}
