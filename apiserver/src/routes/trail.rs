//! Which requests go into the audit log, and what is noted of them.

use std::sync::Arc;

use http::Method;
use orch_api::wire::Write;
use orch_api::{FieldSelector, Identity, Kind, ObjectKey, Status, Text, Time, Verb};
use parking_lot::Mutex;

use super::Route;
use super::exchange::Exchange;
use super::target::Target;
use crate::audit::{Deed, Line};
use crate::server::Server;

/// Written when it is dropped, so that a caller cannot escape the log by hanging up.
pub(super) struct Trail {
    server: Arc<Server>,
    caller: Identity,
    line: Mutex<Line>,
}

/// A new route is logged unless it is a GET of something that is known to hold no secret.
fn is_logged(exchange: &Exchange, route: Route, target: Option<&Target>) -> bool {
    match route {
        Route::Heartbeat | Route::AnswerCall | Route::Metrics | Route::Discovery => false,
        Route::GetServices | Route::PrometheusTargets | Route::TraefikConfiguration => false,
        Route::ReviewAccess | Route::ReviewRules | Route::ReviewSelf => false,
        Route::Feed => exchange.query.text("resources").contains(Kind::Secret.info().plural),
        _ if route.method() != Method::GET => true,
        _ => target.is_none_or(|target| {
            target.kind == Kind::Secret || route == Route::GetJoinToken || target.subresource == "exec"
        }),
    }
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

impl Trail {
    pub(super) fn begin(exchange: &Exchange, route: Route, target: Option<&Target>) -> Option<Arc<Self>> {
        if !is_logged(exchange, route, target) {
            return None;
        }
        let (verb, query) = (verb_of(route), &exchange.query);
        let mut deed = match target {
            Some(target) => Deed::new(verb, &target.access(verb).resource(), &target.key),
            None if route == Route::Feed => Deed::new(verb, query.text("resources"), &ObjectKey::default()),
            None => {
                let path = exchange.head.uri.path().trim_start_matches("/apis/orch.dev/v1/");
                Deed::new(verb, path, &ObjectKey::default())
            }
        };
        if let Some(target) = target.filter(|_| matches!(verb, Verb::List | Verb::Watch))
            && let Ok(filter) = exchange.filter(target)
        {
            deed.name = Line::clip(filter.fields.pinned(FieldSelector::NAME).unwrap_or_default());
        }
        let is_exec = target.is_some_and(|target| target.subresource == "exec");
        let line = Line {
            format: Line::FORMAT,
            time: Time::now(),
            user: exchange.caller.to_string().into(),
            address: exchange.link.peer.ip(),
            deed,
            dry_run: false,
            program: if is_exec { Line::clip(query.text("command")) } else { Text::default() },
            writes: Vec::new(),
        };
        Some(Arc::new(Self { server: exchange.server.clone(), caller: exchange.caller.clone(), line: line.into() }))
    }

    pub(super) fn answered(&self, code: http::StatusCode) {
        self.line.lock().deed.code = Some(code.as_u16());
    }
}

impl Drop for Trail {
    fn drop(&mut self) {
        let line = self.line.get_mut();
        let is_own_part = matches!(self.caller, Identity::Controller(_) | Identity::Node { .. });
        let is_routine = is_own_part && line.deed.is_write();
        // These come every second, and say only that a controller is still there.
        let is_renewal = |deed: &Deed| deed.is_about(Kind::Lease) || deed.is_about(Kind::Member);
        let only_renews = is_renewal(&line.deed) || (!line.writes.is_empty() && line.writes.iter().all(is_renewal));
        if !(matches!(self.caller, Identity::Controller(_)) && only_renews) {
            self.server.audit.record(line, is_routine);
        }
    }
}

impl Exchange {
    /// Tells the audit log what only the body says.
    pub(super) fn note_write(&self, name: &str, dry_run: bool) {
        self.note(|line| (line.deed.name, line.dry_run) = (Line::clip(name), dry_run));
    }

    pub(super) fn note_batch(&self, transactions: &[Vec<Write>], dry_run: bool) {
        self.note(|line| {
            (line.writes, line.dry_run) = (transactions.iter().flatten().map(Deed::of).collect(), dry_run)
        });
    }

    pub(super) fn note_results<T>(&self, transactions: &[Vec<Write>], results: &[Result<T, Status>]) {
        let codes = transactions.iter().zip(results).flat_map(|(writes, result)| {
            std::iter::repeat_n(result.as_ref().map_or_else(Status::http_code, |_| 200), writes.len())
        });
        self.note(|line| line.writes.iter_mut().zip(codes).for_each(|(deed, code)| deed.code = Some(code)));
    }

    fn note(&self, change: impl FnOnce(&mut Line)) {
        if let Some(trail) = self.trail.upgrade() {
            change(&mut trail.line.lock());
        }
    }
}
