//! A large cluster at rest, under a probe, losing nodes, and losing its server.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::ensure;
use orch_api::Span;

use crate::cluster::{Cluster, Layout};
use crate::options::{Options, positive};
use crate::placements::Placements;
use crate::report::{Figures, Report};
use crate::shapes::{self, TASK_CPU};
use crate::usage::{self, Effort, Metrics};
use crate::{probe, progress};

/// After a restart, the controllers wait 3 s for their leases before a TTL begins to count.
const TAKEOVER: Duration = Duration::from_secs(5);

#[derive(Debug, clap::Args)]
pub(crate) struct Soak {
    /// Each has a simulated agent
    #[arg(long, default_value = "1000", value_parser = positive())]
    nodes: usize,
    /// They belong to jobs of 100
    #[arg(long, default_value = "10000", value_parser = positive())]
    allocations: usize,
    /// How long to count the store's writes, with no probe
    #[arg(long, value_name = "DURATION", default_value = "30s")]
    idle: Span,
    /// How long to probe reads and writes
    #[arg(long, value_name = "DURATION", default_value = "10m")]
    duration: Span,
    /// Then kill this many of the busiest nodes at once
    #[arg(long, value_name = "NODES", value_parser = positive())]
    kill: Option<usize>,
    /// Then kill the server and start it again
    #[arg(long)]
    restart: bool,
    /// For the server [default: its own]
    #[arg(long, value_name = "DURATION")]
    heartbeat_ttl: Option<Span>,
}

impl Soak {
    pub(crate) async fn run(&self, options: &Options, folder: &Path, report: &mut Report<'_>) -> anyhow::Result<()> {
        let killed = self.kill.unwrap_or_default();
        ensure!(
            killed <= self.nodes / 2,
            "--kill may be at most half of --nodes, or replacements are held back"
        );
        // The scheduler packs nodes, so only small ones put work on most of them. The survivors end up 80% full.
        let node_cpu = (self.allocations * 5).div_ceil((self.nodes - killed) * 4) as u64 * TASK_CPU;
        let layout = Layout {
            nodes: self.nodes,
            node_cpu,
            is_paper: false,
            heartbeat_ttl: self.heartbeat_ttl,
        };
        let cluster = &mut Cluster::start(options, folder, layout, report).await?;

        let began = Instant::now();
        cluster
            .submit(shapes::services("job", self.allocations, 100, TASK_CPU))
            .await?;
        self.until_healthy(cluster).await?;
        let figures = vec![
            ("allocations", self.allocations as f64),
            ("seconds", began.elapsed().as_secs_f64()),
        ];
        report.phase("healthy", &[figures, standing(cluster, 0)?].concat())?;
        let placements = Placements::check(&cluster.admin).await?;

        let probing = probe::run(cluster.plane.connect().await?, &placements.names, self.duration.0).await;
        cluster.check()?;
        let (figures, failures) = probing?;
        report.phase("probe", &[figures, standing(cluster, 0)?].concat())?;
        // By now the events of the start have been collected.
        report.phase("idle", &[self.rest(cluster).await?, standing(cluster, 0)?].concat())?;
        if killed > 0 {
            report.phase(
                "kill",
                &[self.kill_nodes(cluster, killed).await?, standing(cluster, killed)?].concat(),
            )?;
        }
        if self.restart {
            report.phase(
                "restart",
                &[restart(cluster).await?, standing(cluster, killed)?].concat(),
            )?;
        }
        ensure!(
            cluster.expired() == killed,
            "{} living nodes were expired",
            cluster.expired() - killed
        );
        ensure!(failures == 0, "{failures} requests of the probe failed");
        self.until_healthy(cluster).await?;
        Placements::check(&cluster.admin).await.map(drop)
    }

    async fn until_healthy(&self, cluster: &mut Cluster) -> anyhow::Result<()> {
        cluster
            .until("allocations are healthy", self.allocations, |it| {
                it.seen.lock().healthy()
            })
            .await
    }

    async fn rest(&self, cluster: &mut Cluster) -> anyhow::Result<Figures> {
        progress(format_args!("idling for {}", self.idle));
        let before = Metrics::fetch(&cluster.admin).await?.writes()?;
        let effort = Effort::so_far(&cluster.plane)?;
        let began = Instant::now();
        cluster.run_for(self.idle.0).await?;
        let writes = Metrics::fetch(&cluster.admin).await?.writes()? - before;
        let elapsed = began.elapsed();
        let figures = vec![("store writes per second", writes / elapsed.as_secs_f64())];
        Ok([figures, effort.cores(&cluster.plane, elapsed)?].concat())
    }

    async fn kill_nodes(&self, cluster: &mut Cluster, count: usize) -> anyhow::Result<Figures> {
        self.until_healthy(cluster).await?;
        let mut victims = Placements::check(&cluster.admin).await?.busiest();
        // An earlier, false expiry must not be taken for this one.
        victims.retain(|(name, _)| !cluster.seen.lock().expired.contains_key(name));
        ensure!(
            victims.len() >= count,
            "{} living nodes were expired, which leaves too few to kill",
            cluster.expired()
        );
        victims.truncate(count);
        let orphans = victims.iter().map(|(_, slots)| slots.len()).sum();
        progress(format_args!("killing {count} nodes with {orphans} allocations"));
        for (name, slots) in &victims {
            cluster.fleet.kill(name);
            cluster.fleet.tally.lock().awaited.extend(slots.iter().cloned());
        }
        let killed_at = Instant::now();
        let replaced = |it: &Cluster| orphans - it.fleet.tally.lock().awaited.len();
        cluster.until("allocations are placed again", orphans, replaced).await?;
        let placed_at = Instant::now();
        let expiries = |it: &Cluster| {
            let seen = it.seen.lock();
            victims
                .iter()
                .filter_map(|(name, _)| seen.expired.get(name).copied())
                .collect::<Vec<_>>()
        };
        cluster
            .until("dead nodes are expired", count, |it| expiries(it).len())
            .await?;
        let expiries = expiries(cluster);
        let first = expiries.iter().min().unwrap_or(&killed_at);
        let last = expiries.iter().max().unwrap_or(&killed_at);
        let waits = victims
            .iter()
            .flat_map(|(name, slots)| slots.iter().map(move |slot| (name, slot)));
        let waits = waits.filter_map(|(name, slot)| {
            let expired_at = *cluster.seen.lock().expired.get(name)?;
            Some(
                cluster
                    .fleet
                    .tally
                    .lock()
                    .given_at
                    .get(slot)?
                    .duration_since(expired_at),
            )
        });
        let longest_wait = waits.max().unwrap_or_default();
        self.until_healthy(cluster).await?;
        Ok(vec![
            ("nodes", count as f64),
            ("allocations", orphans as f64),
            (
                "kill to first expiry seconds",
                first.duration_since(killed_at).as_secs_f64(),
            ),
            (
                "kill to last expiry seconds",
                last.duration_since(killed_at).as_secs_f64(),
            ),
            (
                "first expiry to all placed seconds",
                placed_at.duration_since(*first).as_secs_f64(),
            ),
            (
                "last expiry to all placed seconds",
                placed_at.duration_since(*last).as_secs_f64(),
            ),
            ("longest expiry to placed seconds", longest_wait.as_secs_f64()),
        ])
    }
}

async fn restart(cluster: &mut Cluster) -> anyhow::Result<Figures> {
    let began = Instant::now();
    cluster.plane.restart_server()?;
    cluster.fleet.forget_contact();
    cluster.admin = cluster.plane.connect().await?;
    let ready_after = began.elapsed();
    cluster
        .until("agents are back", cluster.fleet.size(), |it| it.fleet.in_contact())
        .await?;
    let back_after = began.elapsed();
    let ttl = cluster.fleet.tally.lock().heartbeat_ttl;
    progress(format_args!(
        "every agent is back; watching for expiries for {} s",
        (ttl + TAKEOVER).as_secs()
    ));
    cluster.run_for(ttl + TAKEOVER).await?;
    Ok(vec![
        ("server ready seconds", ready_after.as_secs_f64()),
        ("all agents back seconds", back_after.as_secs_f64()),
        (
            "connections refused",
            Metrics::fetch(&cluster.admin)
                .await?
                .get("orch_api_refused_connections_total")?,
        ),
    ])
}

/// The counts are since the start.
fn standing(cluster: &Cluster, killed: usize) -> anyhow::Result<Figures> {
    let figures = vec![
        ("nodes falsely expired", (cluster.expired() - killed) as f64),
        ("heartbeats failed", cluster.fleet.tally.lock().failed_heartbeats as f64),
    ];
    Ok([figures, usage::sizes(&cluster.plane)?].concat())
}
