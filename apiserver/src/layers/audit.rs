//! Which requests go into the audit log, and what is noted of them.

use std::sync::Arc;

use axum::extract::Request;
use http::Method;
use orch_api::{FieldSelector, Identity, Kind, ObjectKey, Status, Text, Time, Verb};
use parking_lot::Mutex;

use super::middleware::Middleware;
use crate::audit::{AuditLog, Destination, Line, Operation};
use crate::limits::Connection;
use crate::request::{AuditNotes, Caller, Query, Target, required};
use crate::response::Reply;
use crate::routes::Route;
use crate::service::HttpService;

#[derive(Clone)]
pub(super) struct Audit {
    pub(super) route: Route,
    pub(super) log: Arc<AuditLog>,
}

pub(super) fn applies_to(route: Route) -> bool {
    let is_frequent = matches!(
        route,
        Route::Heartbeat | Route::AnswerCall | Route::Metrics | Route::Discovery
    );
    let reads_services = matches!(
        route,
        Route::GetServices | Route::PrometheusTargets | Route::TraefikConfiguration
    );
    let is_review = matches!(route, Route::ReviewAccess | Route::ReviewRules | Route::ReviewSelf);
    let asks_proxies = matches!(route, Route::ProxyReply | Route::AskProxies | Route::Release);
    !(is_frequent || reads_services || is_review || asks_proxies)
}

/// A new route is logged unless it is a GET of something that is known to hold no secret.
fn is_logged(route: Route, request: &Request) -> bool {
    if route == Route::Feed {
        return Query::of(request.uri())
            .text("resources")
            .contains(Kind::Secret.info().plural);
    }
    let is_sensitive = |target: &Target| {
        target.kind == Kind::Secret
            || matches!(
                route,
                Route::GetJoinToken | Route::FollowRoutes | Route::Exec | Route::PortForward
            )
    };
    route.method() != Method::GET || request.extensions().get().is_none_or(is_sensitive)
}

impl Middleware for Audit {
    async fn handle(&self, mut request: Request, next: &HttpService) -> Reply {
        if !is_logged(self.route, &request) {
            return Ok(next.run(request).await);
        }
        let caller = required::<Caller>(request.extensions())?.clone();
        let line = Arc::new(Mutex::new(describe(self.route, &request, &caller)?));
        request.extensions_mut().insert(AuditNotes(Arc::downgrade(&line)));
        let pending = PendingLine {
            log: &self.log,
            caller,
            line,
        };

        let response = next.run(request).await;
        pending.line.lock().operation.code = Some(response.status().as_u16());
        Ok(response)
    }
}

fn describe(route: Route, request: &Request, caller: &Caller) -> Result<Line, Status> {
    let verb = verb_of(route);
    let query = Query::of(request.uri());
    let target = request.extensions().get::<Target>();
    let mut operation = match target {
        Some(target) => Operation::new(verb, &target.access(verb).resource(), &target.key),
        None if route == Route::Feed => Operation::new(verb, query.text("resources"), &ObjectKey::default()),
        None => {
            let path = request.uri().path().trim_start_matches("/apis/orch.dev/v1/");
            Operation::new(verb, path, &ObjectKey::default())
        }
    };
    if matches!(verb, Verb::List | Verb::Watch)
        && let Some(target) = target
        && let Ok(filter) = query.filter(target, caller.identity())
    {
        operation.name = Line::clip(filter.fields.pinned(FieldSelector::NAME).unwrap_or_default());
    }
    let is_exec = matches!(route, Route::Exec | Route::ExecOverFrames);
    Ok(Line {
        format: Line::FORMAT,
        time: Time::now(),
        user: caller.name().into(),
        subject: match caller.identity() {
            Identity::Person(person) if person.subject != person.name => person.subject.as_str().into(),
            _ => Text::default(),
        },
        address: required::<Arc<Connection>>(request.extensions())?.peer.ip(),
        operation,
        dry_run: false,
        program: if is_exec {
            Line::clip(query.text("command"))
        } else {
            Text::default()
        },
        writes: Vec::new(),
    })
}

fn verb_of(route: Route) -> Verb {
    match (route, route.method()) {
        (Route::List, _) => Verb::List,
        (Route::Watch | Route::Feed, _) => Verb::Watch,
        (_, Method::GET) => Verb::Get,
        (_, Method::PUT) => Verb::Update,
        (_, Method::PATCH) => Verb::Patch,
        (_, Method::DELETE) => Verb::Delete,
        _ => Verb::Create,
    }
}

/// Written when it is dropped, so that a caller cannot escape the log by hanging up.
struct PendingLine<'a> {
    log: &'a AuditLog,
    caller: Caller,
    line: Arc<Mutex<Line>>,
}

impl Drop for PendingLine<'_> {
    fn drop(&mut self) {
        let line = self.line.lock();
        let destination = match self.caller.identity() {
            // These come every second, and say only that a controller is still there.
            Identity::Controller(_) if only_renews(&line) => return,
            Identity::Controller(_) | Identity::Node { .. } if line.operation.is_write() => Destination::Routine,
            _ => Destination::Main,
        };
        self.log.record(&line, destination);
    }
}

fn only_renews(line: &Line) -> bool {
    let is_renewal = |operation: &Operation| operation.is_about(Kind::Lease) || operation.is_about(Kind::Member);
    is_renewal(&line.operation) || (!line.writes.is_empty() && line.writes.iter().all(is_renewal))
}
