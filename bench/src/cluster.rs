//! A control plane with its nodes, and the steps that all benchmarks share.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use orch_api::{Job, Kind, Node, ObjectKey, Span};
use orch_client::{Client, Request};
use parking_lot::Mutex;
use serde_json::json;

use crate::fleet::Fleet;
use crate::observer::{Seen, observe};
use crate::options::Options;
use crate::plane::Plane;
use crate::report::Report;
use crate::shapes::Machine;
use crate::{progress, usage};

const REQUESTS_AT_ONCE: usize = 8;
const PROGRESS_INTERVAL: Duration = Duration::from_secs(5);

pub(crate) struct Layout {
    pub(crate) nodes: usize,
    pub(crate) node_cpu: u64,
    /// The nodes have no agents.
    pub(crate) is_paper: bool,
    pub(crate) heartbeat_ttl: Option<Span>,
}

pub(crate) struct Cluster {
    pub(crate) fleet: Fleet,
    pub(crate) plane: Plane,
    pub(crate) admin: Client,
    pub(crate) seen: Arc<Mutex<Seen>>,
    patience: Span,
}

impl Cluster {
    /// Returns once every node is ready.
    pub(crate) async fn start(
        options: &Options,
        folder: &Path,
        layout: Layout,
        report: &mut Report<'_>,
    ) -> anyhow::Result<Self> {
        let mut plane = Plane::start(options, folder, layout.heartbeat_ttl)?;
        let admin = plane.connect().await?;
        let seen = Arc::default();
        tokio::spawn(observe(plane.connect().await?, Arc::clone(&seen)));
        let mut cluster = Self {
            fleet: Fleet::new()?,
            plane,
            admin,
            seen,
            patience: options.patience,
        };

        let machines: Vec<_> = (0..layout.nodes)
            .map(|index| Machine {
                index,
                cpu: layout.node_cpu,
            })
            .collect();
        let began = Instant::now();
        if layout.is_paper {
            each(machines, |machine| register(&cluster.admin, machine)).await?;
        } else {
            cluster
                .fleet
                .launch(&machines, cluster.admin.config(), &cluster.plane.join_token()?.bearer)?;
        }
        cluster
            .until("nodes are ready", layout.nodes, |it| it.seen.lock().ready_nodes())
            .await?;
        cluster
            .until("agents are in contact", cluster.fleet.size(), |it| {
                it.fleet.in_contact()
            })
            .await?;
        let figures = vec![
            ("nodes", layout.nodes as f64),
            ("seconds", began.elapsed().as_secs_f64()),
        ];
        report.phase("join", &[figures, usage::sizes(&cluster.plane)?].concat())?;
        Ok(cluster)
    }

    pub(crate) async fn submit(&self, jobs: impl IntoIterator<Item = Job>) -> anyhow::Result<()> {
        let create = async |job: Job| {
            self.admin
                .create(&job)
                .await
                .map(drop)
                .with_context(|| format!("cannot submit {}", job.metadata.name))
        };
        each(jobs, create).await
    }

    /// Waits until `count` reaches `goal`, for as long as it keeps rising.
    pub(crate) async fn until(
        &mut self,
        what: &str,
        goal: usize,
        count: impl Fn(&Self) -> usize,
    ) -> anyhow::Result<()> {
        let mut most = 0;
        let mut rose_at = Instant::now();
        let mut told_at = Instant::now();
        loop {
            self.check()?;
            let reached = count(self);
            if reached >= goal {
                return Ok(());
            }
            if reached > most {
                most = reached;
                rose_at = Instant::now();
            }
            let patience = self.patience;
            ensure!(
                rose_at.elapsed() < patience.0,
                "only {reached} of {goal} {what}, with no progress for {patience}"
            );
            if told_at.elapsed() >= PROGRESS_INTERVAL {
                let failed = self.fleet.tally.lock().failed_heartbeats;
                let expired = self.expired();
                progress(format_args!(
                    "{reached} of {goal} {what}; {failed} heartbeats failed, {expired} nodes expired"
                ));
                told_at = Instant::now();
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }

    /// Lets time pass, and notices a failure meanwhile.
    pub(crate) async fn run_for(&mut self, duration: Duration) -> anyhow::Result<()> {
        let end = Instant::now() + duration;
        while let Some(left) = end.checked_duration_since(Instant::now()) {
            tokio::time::sleep(left.min(Duration::from_secs(1))).await;
            self.check()?;
        }
        Ok(())
    }

    pub(crate) fn check(&mut self) -> anyhow::Result<()> {
        self.plane.check_alive()?;
        match &self.fleet.tally.lock().fault {
            Some(fault) => bail!("{fault}"),
            None => Ok(()),
        }
    }

    pub(crate) fn expired(&self) -> usize {
        self.seen.lock().expired.len()
    }
}

async fn each<T, F: Future<Output = anyhow::Result<()>>>(
    items: impl IntoIterator<Item = T>,
    work: impl Fn(T) -> F,
) -> anyhow::Result<()> {
    stream::iter(items)
        .map(work)
        .buffer_unordered(REQUESTS_AT_ONCE)
        .try_collect()
        .await
}

/// Stands in for the agent, with one heartbeat.
async fn register(admin: &Client, machine: Machine) -> anyhow::Result<()> {
    let key = ObjectKey::global(&machine.name());
    let node: Node = serde_json::from_value(json!({"metadata": {"name": key.name, "labels": machine.labels()}}))?;
    admin.create(&node).await?;
    admin
        .patch_status::<Node>(&key, &json!({"status": machine.status()}))
        .await?;
    admin
        .send(Request::post(Kind::Node.path(&key) + "/heartbeat").json(&json!({})))
        .await?
        .bytes()
        .await?;
    Ok(())
}
