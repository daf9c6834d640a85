//! How fast many jobs are placed.

use std::path::Path;
use std::time::Instant;

use anyhow::ensure;
use orch_api::{Job, Span};

use crate::cluster::{Cluster, Layout};
use crate::options::{Options, positive};
use crate::placements::Placements;
use crate::report::Report;
use crate::shapes::{self, NODE_CPU, TASK_CPU};
use crate::usage::{self, Effort};

/// The millicores of the tasks that fill a cluster. They divide no node evenly, so the free room comes in many sizes.
const BALLAST_CPU: [u64; 4] = [6100, 3300, 1700, 900];

#[derive(Debug, clap::Args)]
pub(crate) struct Place {
    /// Each has room for 320 instances
    #[arg(long, default_value = "1000", value_parser = positive())]
    nodes: usize,
    /// How many jobs to submit
    #[arg(long, default_value = "100", value_parser = positive())]
    jobs: usize,
    /// The instances of each job
    #[arg(long, default_value = "100", value_parser = positive())]
    count: usize,
    /// Give each job constraints, a spread and a port
    #[arg(long)]
    shaped: bool,
    /// First fill this much of the cluster with other jobs
    #[arg(long, value_name = "PERCENT", default_value_t = 0, value_parser = clap::value_parser!(u64).range(..=95))]
    fill: u64,
    /// Make the nodes mere records, with no agents
    #[arg(long)]
    paper: bool,
}

impl Place {
    pub(crate) async fn run(&self, options: &Options, folder: &Path, report: &mut Report<'_>) -> anyhow::Result<()> {
        let total = self.jobs * self.count;
        let cluster_cpu = self.nodes as u64 * NODE_CPU;
        let room = cluster_cpu * (100 - self.fill) / 100 / TASK_CPU;
        ensure!(
            total as u64 <= room,
            "{total} instances do not fit, as there is room for {room}; add --nodes"
        );
        let heartbeat_ttl = self.paper.then_some(Span::seconds(86_400));
        let layout = Layout {
            nodes: self.nodes,
            node_cpu: NODE_CPU,
            is_paper: self.paper,
            heartbeat_ttl,
        };
        let mut cluster = Cluster::start(options, folder, layout, report).await?;
        let ballast = self.fill_up(&mut cluster, cluster_cpu, report).await?;

        let jobs = shapes::services("job", total, self.count, TASK_CPU);
        let jobs: Vec<Job> = if self.shaped {
            jobs.map(shapes::shaped).collect()
        } else {
            jobs.collect()
        };
        let effort = Effort::so_far(&cluster.plane)?;
        let began = Instant::now();
        cluster.submit(jobs).await?;
        cluster
            .until("allocations are placed", ballast + total, |it| it.seen.lock().placed())
            .await?;
        let seconds = cluster
            .seen
            .lock()
            .placed_at
            .unwrap_or(began)
            .duration_since(began)
            .as_secs_f64();
        let figures = vec![
            ("allocations", total as f64),
            ("seconds", seconds),
            ("placements per second", total as f64 / seconds),
        ];
        let cores = effort.cores(&cluster.plane, began.elapsed())?;
        report.phase("place", &[figures, cores, usage::sizes(&cluster.plane)?].concat())?;

        if !self.paper {
            cluster
                .until("allocations are healthy", ballast + total, |it| {
                    it.seen.lock().healthy()
                })
                .await?;
            let figures = vec![
                ("seconds", began.elapsed().as_secs_f64()),
                ("nodes expired", cluster.expired() as f64),
            ];
            report.phase("healthy", &[figures, usage::sizes(&cluster.plane)?].concat())?;
        }
        ensure!(
            cluster.expired() == 0,
            "{} living nodes were expired",
            cluster.expired()
        );
        Placements::check(&cluster.admin).await.map(drop)
    }

    /// Returns how many allocations that took.
    async fn fill_up(&self, cluster: &mut Cluster, cluster_cpu: u64, report: &mut Report<'_>) -> anyhow::Result<usize> {
        if self.fill == 0 {
            return Ok(0);
        }
        let mut used = 0;
        let mut allocations = 0;
        for (tier, cpu) in (1..).zip(BALLAST_CPU) {
            let goal = cluster_cpu * self.fill / 100 * tier / BALLAST_CPU.len() as u64;
            let count = (goal - used) / cpu;
            cluster
                .submit(shapes::services(&format!("ballast-{cpu}"), count as usize, 100, cpu))
                .await?;
            used += count * cpu;
            allocations += count as usize;
            cluster
                .until("allocations of ballast are placed", allocations, |it| {
                    it.seen.lock().placed()
                })
                .await?;
        }
        if !self.paper {
            cluster
                .until("allocations of ballast are healthy", allocations, |it| {
                    it.seen.lock().healthy()
                })
                .await?;
        }
        let figures = vec![
            ("allocations", allocations as f64),
            ("percent", used as f64 * 100.0 / cluster_cpu as f64),
        ];
        report.phase("fill", &[figures, usage::sizes(&cluster.plane)?].concat())?;
        Ok(allocations)
    }
}
