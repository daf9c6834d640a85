//! What the control plane costs, from `/proc`, its store's file and its metrics.

use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use anyhow::Context;
use orch_client::{Client, Request};

use crate::plane::Plane;
use crate::report::Figures;

const KIB_PER_MIB: f64 = 1024.0;
/// The unit of the times in `/proc`.
const TICKS_PER_SECOND: f64 = 100.0;

pub(crate) fn sizes(plane: &Plane) -> anyhow::Result<Figures> {
    let processes = plane.process_ids();
    let memory = processes.iter().map(|id| mebibytes(*id, "smaps_rollup", "Pss:"));
    let memory = memory.collect::<anyhow::Result<Vec<_>>>()?;
    let store = plane
        .store_file
        .metadata()
        .with_context(|| format!("cannot measure {}", plane.store_file.display()))?;
    let mut figures = vec![("control plane mib", memory.iter().sum())];
    figures.extend(memory.get(1).map(|etcd| ("etcd mib", *etcd)));
    figures.push(("server peak mib", mebibytes(processes[0], "status", "VmHWM:")?));
    // In blocks, as the file may have holes.
    figures.push(("store mib", store.blocks() as f64 / 2.0 / KIB_PER_MIB));
    Ok(figures)
}

fn read(process: u32, file: &str) -> anyhow::Result<String> {
    let path = format!("/proc/{process}/{file}");
    std::fs::read_to_string(&path).with_context(|| format!("cannot read {path}"))
}

fn mebibytes(process: u32, file: &str, label: &str) -> anyhow::Result<f64> {
    let kibibytes = number_after(&read(process, file)?, label);
    Ok(kibibytes.with_context(|| format!("/proc/{process}/{file} has no {label}"))? / KIB_PER_MIB)
}

fn number_after(text: &str, label: &str) -> Option<f64> {
    text.lines()
        .find_map(|line| line.strip_prefix(label)?.split_whitespace().next()?.parse().ok())
}

/// The processor time used so far, in seconds.
pub(crate) struct Effort {
    plane: f64,
    own: f64,
}

impl Effort {
    pub(crate) fn so_far(plane: &Plane) -> anyhow::Result<Self> {
        let seconds = |process| {
            let stat = read(process, "stat")?;
            // The program's name, in parentheses, may hold spaces. User and system time are fields 14 and 15.
            let fields = stat
                .rsplit(')')
                .next()
                .unwrap_or_default()
                .split_whitespace()
                .skip(11)
                .take(2);
            anyhow::Ok(fields.map(str::parse::<f64>).sum::<Result<f64, _>>()? / TICKS_PER_SECOND)
        };
        let plane = plane
            .process_ids()
            .into_iter()
            .map(seconds)
            .sum::<anyhow::Result<_>>()?;
        Ok(Self {
            plane,
            own: seconds(std::process::id())?,
        })
    }

    /// How many cores were busy on average since this reading, which was taken `elapsed` ago.
    pub(crate) fn cores(&self, plane: &Plane, elapsed: Duration) -> anyhow::Result<Figures> {
        let now = Self::so_far(plane)?;
        let seconds = elapsed.as_secs_f64();
        Ok(vec![
            ("control plane cores", (now.plane - self.plane) / seconds),
            ("benchmark cores", (now.own - self.own) / seconds),
        ])
    }
}

pub(crate) struct Metrics(String);

impl Metrics {
    pub(crate) async fn fetch(admin: &Client) -> anyhow::Result<Self> {
        let body = async { admin.send(Request::get("/metrics")).await?.bytes().await };
        Ok(Self(
            String::from_utf8_lossy(&body.await.context("cannot fetch the metrics")?).into(),
        ))
    }

    pub(crate) fn get(&self, series: &str) -> anyhow::Result<f64> {
        number_after(&self.0, &format!("{series} ")).with_context(|| format!("the server has no metric {series}"))
    }

    pub(crate) fn writes(&self) -> anyhow::Result<f64> {
        self.get(r#"orch_store_transactions_total{outcome="stored"}"#)
    }

    pub(crate) fn objects(&self) -> anyhow::Result<Figures> {
        let count = |resource| {
            Ok((
                resource,
                self.get(&format!(r#"orch_store_objects{{resource="{resource}"}}"#))?,
            ))
        };
        ["jobs", "jobversions", "allocations", "events"]
            .into_iter()
            .map(count)
            .collect()
    }
}
