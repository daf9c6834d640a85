//! Whether memory and the store level off while jobs come, change and go.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use orch_api::{Job, Span};
use serde_json::json;

use crate::cluster::{Cluster, Layout};
use crate::options::{Options, positive};
use crate::placements::Placements;
use crate::report::{Figures, Report};
use crate::shapes::{self, NODE_CPU, TASK_CPU, key};
use crate::usage::{self, Metrics};

#[derive(Debug, clap::Args)]
pub(crate) struct Churn {
    /// Each has a simulated agent
    #[arg(long, default_value = "1000", value_parser = positive())]
    nodes: usize,
    /// How many services there are at any time
    #[arg(long, default_value = "200", value_parser = positive())]
    jobs: usize,
    /// The instances of each job
    #[arg(long, default_value = "10", value_parser = positive())]
    count: usize,
    /// Rounds in a second. Each updates a service, replaces another, and runs a batch job
    #[arg(long, default_value = "1", value_parser = positive())]
    rate: usize,
    /// How long to go on
    #[arg(long, value_name = "DURATION", default_value = "30m")]
    duration: Span,
    /// How many samples to take, evenly over that time
    #[arg(long, default_value = "30", value_parser = clap::value_parser!(u32).range(3..))]
    samples: u32,
}

struct Turnover {
    count: usize,
    /// The name and the generation of each.
    services: Vec<(String, u64)>,
    batches: BTreeSet<String>,
    rounds: usize,
    random: fastrand::Rng,
}

impl Churn {
    pub(crate) async fn run(&self, options: &Options, folder: &Path, report: &mut Report<'_>) -> anyhow::Result<()> {
        let total = self.jobs * self.count;
        let room = self.nodes as u64 * NODE_CPU / TASK_CPU;
        ensure!(
            (total as u64) < room,
            "{total} instances and their churn do not fit in room for {room}; add --nodes"
        );
        let layout = Layout {
            nodes: self.nodes,
            node_cpu: NODE_CPU,
            is_paper: false,
            heartbeat_ttl: None,
        };
        let cluster = &mut Cluster::start(options, folder, layout, report).await?;
        let services = (0..self.jobs).map(|index| (format!("first-{index}"), 1)).collect();
        let random = fastrand::Rng::with_seed(0);
        let mut turnover = Turnover {
            count: self.count,
            services,
            batches: BTreeSet::new(),
            rounds: 0,
            random,
        };
        cluster
            .submit(turnover.services.iter().map(|(name, _)| turnover.service(name, 1)))
            .await?;
        cluster
            .until("allocations are healthy", total, |it| it.seen.lock().healthy())
            .await?;

        let began = Instant::now();
        let mut samples = Vec::new();
        for sample in 1..=self.samples {
            let sample_due = self.duration.0 * sample / self.samples;
            while began.elapsed() < sample_due {
                let round_due = Duration::from_secs_f64(turnover.rounds as f64 / self.rate as f64);
                cluster
                    .run_for(round_due.min(sample_due).saturating_sub(began.elapsed()))
                    .await?;
                if round_due < sample_due {
                    turnover.round(cluster).await.context("a round of churn failed")?;
                }
            }
            let kept = [
                usage::sizes(&cluster.plane)?,
                Metrics::fetch(&cluster.admin).await?.objects()?,
            ]
            .concat();
            let when = vec![
                ("seconds", began.elapsed().as_secs_f64()),
                ("rounds", turnover.rounds as f64),
            ];
            report.phase("sample", &[when, kept.clone()].concat())?;
            samples.push(kept);
        }
        report.phase("growth percent", &growth(&samples))?;

        cluster
            .until("jobs have settled", self.jobs + turnover.batches.len(), |it| {
                turnover.settled(it)
            })
            .await?;
        turnover.delete_completed(cluster).await?;
        ensure!(
            cluster.expired() == 0,
            "{} living nodes were expired",
            cluster.expired()
        );
        // The allocations of a deleted job are stopped a moment after it has gone.
        let deleted_at = Instant::now();
        loop {
            match Placements::check(&cluster.admin).await {
                Err(_) if deleted_at.elapsed() < options.patience.0 => {
                    cluster.run_for(Duration::from_millis(200)).await?
                }
                outcome => return outcome.map(drop),
            }
        }
    }
}

impl Turnover {
    fn service(&self, name: &str, generation: u64) -> Job {
        let mut job = shapes::service(name, self.count, TASK_CPU);
        let group = &mut job.spec.groups[0];
        group.update.max_parallel = group.count.div_ceil(2);
        group.tasks[0]
            .env
            .insert("GENERATION".into(), generation.to_string().as_str().into());
        job
    }

    async fn round(&mut self, cluster: &Cluster) -> anyhow::Result<()> {
        self.rounds += 1;
        let updated = self.random.usize(..self.services.len());
        self.services[updated].1 += 1;
        let (name, generation) = &self.services[updated];
        cluster
            .admin
            .patch::<Job>(&key(name), &json!({"spec": self.service(name, *generation).spec}))
            .await?;

        let service = format!("service-{}", self.rounds);
        let batch = format!("batch-{}", self.rounds);
        cluster
            .submit([self.service(&service, 1), shapes::batch(&batch, self.count)])
            .await?;
        self.batches.insert(batch);
        let replaced = self.random.usize(..self.services.len());
        let (old, _) = std::mem::replace(&mut self.services[replaced], (service, 1));
        cluster.admin.delete::<Job>(&key(&old)).await?;
        self.delete_completed(cluster).await
    }

    async fn delete_completed(&mut self, cluster: &Cluster) -> anyhow::Result<()> {
        let completed: Vec<_> = self.batches.extract_if(.., |name| is_complete(cluster, name)).collect();
        for name in completed {
            cluster.admin.delete::<Job>(&key(&name)).await?;
        }
        Ok(())
    }

    fn settled(&self, cluster: &Cluster) -> usize {
        let is_rolled_out = |(name, generation): &&(String, u64)| {
            let job = cluster.seen.lock().jobs.get(name.as_str()).copied().unwrap_or_default();
            (job.generation, job.placed, job.healthy) == (*generation, self.count, self.count)
        };
        self.services.iter().filter(is_rolled_out).count()
            + self.batches.iter().filter(|name| is_complete(cluster, name)).count()
    }
}

fn is_complete(cluster: &Cluster, name: &str) -> bool {
    cluster.seen.lock().jobs.get(name).is_some_and(|job| job.is_complete)
}

/// For each figure, by how many percent its mean over the last third of the samples exceeds that over the third before.
fn growth(samples: &[Figures]) -> Figures {
    let sum = |third: usize, index: usize| -> f64 {
        let length = samples.len() / 3;
        samples
            .iter()
            .rev()
            .skip(third * length)
            .take(length)
            .map(|sample| sample[index].1)
            .sum()
    };
    let names = samples.first().into_iter().flatten().map(|(name, _)| *name).enumerate();
    let measurable = names.filter(|(index, _)| sum(1, *index) > 0.0);
    measurable
        .map(|(index, name)| (name, (sum(0, index) / sum(1, index) - 1.0) * 100.0))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn growth_compares_the_last_two_thirds() {
        let samples = [(1.0, 1.0), (5.0, 2.0), (8.0, 3.0), (9.0, 5.0), (9.0, 5.0), (8.0, 7.0)];
        let samples = samples.map(|(level, rising)| vec![("level", level), ("rising", rising), ("none", 0.0)]);
        assert_eq!(growth(&samples), [("level", 0.0), ("rising", 50.0)]);
    }
}
