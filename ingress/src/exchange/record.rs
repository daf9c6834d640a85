//! What became of a request. It is counted when its answer begins, and logged when that has ended.

use std::net::IpAddr;
use std::sync::Arc;

use http::header::{HOST, USER_AGENT};
use http::request::Parts;
use http::{HeaderValue, StatusCode};
use orch_api::Time;
use tokio::time::Instant;

use super::client::Client;
use super::refusal::Refusal;
use crate::downstream::watch::OpenRequest;
use crate::reporting::access_log::{Asked, Line, text};
use crate::reporting::meter::Meter;
use crate::table::Lease;
use crate::upstream::Connection;

/// As nginx has it, for a client that left before the answer.
const ABANDONED: u16 = 499;

pub(super) struct Record {
    pub(super) began_at: Instant,
    pub(super) open: OpenRequest,
    /// The route's, until an instance is chosen.
    pub(super) meter: Option<Arc<Meter>>,
    pub(super) lease: Option<Lease>,
    /// To that instance, which gets it back at the end.
    pub(super) connection: Option<Connection>,
    /// Sent to the client, without the head.
    pub(super) bytes: u64,
    error: Option<&'static str>,
    client: Arc<Client>,
    status: Option<u16>,
    is_error: bool,
    /// Only for the access log.
    asked: Option<Box<(IpAddr, Asked)>>,
}

impl Record {
    pub(super) fn new(client: Arc<Client>, open: OpenRequest, from: IpAddr, request: Option<&Parts>) -> Self {
        let is_logged = client.proxy.access_log.is_some();
        Self {
            began_at: Instant::now(),
            open,
            meter: None,
            lease: None,
            connection: None,
            bytes: 0,
            error: None,
            status: None,
            is_error: false,
            asked: is_logged.then(|| Box::new((from, asked(request)))),
            client,
        }
    }

    pub(super) fn note_answer(&mut self, status: StatusCode, is_error: bool) {
        if let Some(lease) = &self.lease {
            lease.judge(is_error);
        }
        self.count(status.as_u16(), is_error);
    }

    pub(super) fn note_refusal(&mut self, refusal: Refusal) {
        self.error = Some(refusal.words());
        match refusal.status() {
            status if status.is_server_error() => self.note_answer(status, true),
            status => self.count(status.as_u16(), false),
        }
    }

    pub(super) fn note_broken_answer(&mut self) {
        self.error = Some("the service broke off its answer");
        self.blame_instance();
        if !self.is_error {
            self.meter().count_late_error();
        }
    }

    fn blame_instance(&self) {
        if let Some(lease) = &self.lease {
            lease.count(true);
        }
    }

    fn meter(&self) -> &Meter {
        let routed = self.lease.as_ref().map(Lease::meter).or(self.meter.as_ref());
        routed.map_or(&self.client.proxy.unrouted, Arc::as_ref)
    }

    fn count(&mut self, status: u16, is_error: bool) {
        (self.status, self.is_error) = (Some(status), is_error);
        let now = Instant::now();
        self.meter().count(status, is_error, now - self.began_at, now);
    }

    fn log(&self) -> Option<()> {
        let (client, asked) = self.asked.as_deref()?;
        let meter = self.meter();
        self.client.proxy.access_log.as_ref()?.write(&Line {
            time: Time::now(),
            client: *client,
            asked,
            status: self.status?,
            bytes: self.bytes,
            seconds: self.began_at.elapsed().as_micros() as f64 / 1e6,
            namespace: &meter.job.namespace,
            job: &meter.job.name,
            route: &meter.route,
            instance: self.lease.as_ref().map_or("", |lease| &lease.endpoint().name),
            error: self.error,
        });
        Some(())
    }
}

impl Drop for Record {
    fn drop(&mut self) {
        if self.status.is_none() {
            self.blame_instance();
            self.count(ABANDONED, self.lease.is_some());
        }
        if let Some((lease, connection)) = self.lease.as_ref().zip(self.connection.take()) {
            lease.endpoint().pool.put_back(connection, Instant::now());
        }
        self.log();
    }
}

fn asked(request: Option<&Parts>) -> Asked {
    let Some(request) = request else {
        return Asked {
            protocol: "TCP".into(),
            ..Asked::default()
        };
    };
    let header = |name| request.headers.get(name).map(HeaderValue::as_bytes).unwrap_or_default();
    Asked {
        protocol: format!("{:?}", request.version),
        method: text(request.method.as_str().as_bytes()),
        host: text(
            request
                .uri
                .authority()
                .map_or(header(HOST), |it| it.as_str().as_bytes()),
        ),
        path: text(request.uri.path().as_bytes()),
        user_agent: text(header(USER_AGENT)),
    }
}
