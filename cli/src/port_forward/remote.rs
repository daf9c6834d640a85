//! Finds an instance for each connection, and opens a stream to it.

use std::fmt;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, stream};
use orch_api::wire::forward::{self, Destination};
use orch_api::{Endpoint, Kind, ObjectKey, Reason, substitute};
use orch_client::{ClientError, Request, Response};
use serde::de::IgnoredAny;
use serde_json::Value;
use tokio::sync::mpsc;
use tokio::time::Instant;

use crate::selection::Selection;
use crate::session::Session;
use crate::{CliError, api};

/// How long a connection waits for an instance of a service, as while the only one is being replaced.
const PATIENCE: Duration = Duration::from_secs(10);
/// In one round, before the instances are listed again.
const MOST_TRIED: usize = 8;

pub(super) struct Remote {
    session: Session,
    /// None for any that has the service.
    allocation: Option<String>,
    destination: Destination,
    turn: AtomicUsize,
}

pub(super) struct Stream {
    pub(super) input: mpsc::Sender<Bytes>,
    pub(super) output: Response,
}

impl Remote {
    pub(super) fn new(session: Session, allocation: Option<&str>, destination: Destination) -> Self {
        Self {
            session,
            allocation: allocation.map(String::from),
            destination,
            turn: AtomicUsize::new(0),
        }
    }

    /// Fails if there is no instance, or none that the caller may connect to. It connects to nothing.
    pub(super) async fn check(&self) -> Result<(), CliError> {
        let mut refusal = None;
        for allocation in self.candidates().await? {
            let request = || self.request(&allocation).query("dryRun", "All");
            match self.session.api.json::<IgnoredAny>(request).await {
                Ok(_) => return Ok(()),
                Err(error) => refusal = Some(error),
            }
        }
        Err(self.failure(refusal).await)
    }

    pub(super) async fn open(&self) -> Result<Stream, CliError> {
        let gives_up_at = Instant::now() + PATIENCE;
        let mut backoff = api::backoff();
        loop {
            let mut refusal = None;
            for allocation in self.candidates().await? {
                match self.open_at(&allocation).await {
                    Ok(stream) => return Ok(stream),
                    Err(error) => refusal = Some(error),
                }
            }
            let reason = refusal.as_ref().and_then(ClientError::reason);
            let is_lasting = matches!(
                reason,
                Some(Reason::Unauthorized | Reason::Forbidden | Reason::BadRequest)
            );
            if is_lasting || self.allocation.is_some() || Instant::now() >= gives_up_at {
                return Err(self.failure(refusal).await);
            }
            backoff.wait().await;
        }
    }

    /// The names of allocations. Each call starts with the next.
    async fn candidates(&self) -> Result<Vec<String>, CliError> {
        let (None, Destination::Service(service)) = (&self.allocation, &self.destination) else {
            return Ok(Vec::from_iter(self.allocation.clone()));
        };
        let selection = Selection {
            labels: Endpoint::service_label(service),
            ..self.every(Kind::Endpoint)
        };
        let endpoints = selection.objects(&self.session.api).await?;
        let mut names: Vec<_> = endpoints.iter().map(name_of).map(String::from).collect();
        let first = self.turn.fetch_add(1, Ordering::Relaxed) % names.len().max(1);
        names.rotate_left(first);
        names.truncate(MOST_TRIED);
        Ok(names)
    }

    async fn open_at(&self, allocation: &str) -> Result<Stream, ClientError> {
        let shared = &self.session.api.client;
        // A connection of its own, which is not given up as quickly as one that has other servers to turn to.
        let client = shared.only_to(shared.server().await?)?;
        let (input, mut queued) = mpsc::channel(1);
        let frames = stream::poll_fn(move |context| queued.poll_recv(context)).map(Ok);
        let output = client.send(self.request(allocation).stream(frames)).await?;
        Ok(Stream { input, output })
    }

    fn request(&self, allocation: &str) -> Request {
        let path = Kind::Allocation.path(&ObjectKey::new(&self.session.namespace, allocation));
        let (name, value) = self.destination.parameter();
        Request::post(path + "/portforward")
            .header("content-type", forward::CONTENT_TYPE)
            .query(name, value)
    }

    /// Without a refusal there was no instance to ask, and the jobs say whether there should be one.
    async fn failure(&self, refusal: Option<ClientError>) -> CliError {
        if let Some(refusal) = refusal {
            return refusal.into();
        }
        let Ok(jobs) = self.every(Kind::Job).objects(&self.session.api).await else {
            return CliError::Unmet(format!("{self} has no healthy instance"));
        };
        let namespace = &self.session.namespace;
        match jobs.iter().find(|job| self.is_declared_by(job)).map(name_of) {
            Some(job) => CliError::Unmet(format!(
                "{self} has no healthy instance; see `orchctl why {job} -n {namespace}`"
            )),
            None => CliError::NotFound {
                what: format!("{self} in namespace {namespace:?}"),
                list_command: "orchctl get services -A".into(),
            },
        }
    }

    fn is_declared_by(&self, job: &Value) -> bool {
        items(&job["spec"]["groups"]).iter().any(|group| {
            let variable = |name: &str| match name {
                "ORCH_NAMESPACE" => Some(self.session.namespace.clone()),
                "ORCH_JOB" => Some(name_of(job).into()),
                "ORCH_GROUP" => group["name"].as_str().map(String::from),
                _ => None,
            };
            let mut names = items(&group["services"])
                .iter()
                .filter_map(|service| service["name"].as_str());
            names.any(|name| Destination::Service(substitute(name, variable)) == self.destination)
        })
    }

    fn every(&self, kind: Kind) -> Selection {
        Selection::new(kind, ObjectKey::new(&self.session.namespace, ""))
    }
}

impl fmt::Display for Remote {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match &self.allocation {
            Some(name) => write!(formatter, "{} of allocation {name:?}", self.destination),
            None => self.destination.fmt(formatter),
        }
    }
}

fn name_of(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap_or_default()
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}
