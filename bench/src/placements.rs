//! Reads back every allocation, and checks that they are where they may be.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use anyhow::{Context, ensure};
use orch_api::{Allocation, Job, Node, NodePhase, ObjectKey, Resource, Resources, Text};
use orch_client::{Client, Request};
use serde::Deserialize;

use crate::agent::Slot;
use crate::shapes::{POOL, RESERVED_POOL, ZONE};

const PAGE_SIZE: usize = 20_000;

#[derive(Default)]
pub(crate) struct Placements {
    nodes: HashMap<Text, Tenancy>,
    jobs: HashMap<Text, Job>,
    slots: HashSet<Slot>,
    /// How many instances each job with a spread has in each zone.
    by_zone: HashMap<Text, HashMap<Text, usize>>,
    pub(crate) names: Vec<Text>,
}

#[derive(Default)]
struct Tenancy {
    node: Node,
    used: Resources,
    ports: HashSet<u16>,
    slots: Vec<Slot>,
}

impl Placements {
    /// Fails unless each instance of each job has exactly one allocation, on a ready node that suits it and has room.
    pub(crate) async fn check(admin: &Client) -> anyhow::Result<Self> {
        let mut placements = Self::default();
        visit(admin, |node| placements.add_node(node)).await?;
        visit(admin, |job| placements.add_job(job)).await?;
        visit(admin, |allocation| placements.add(allocation).context("wrong result")).await?;
        placements.check_complete().context("wrong result")?;
        Ok(placements)
    }

    fn add_node(&mut self, node: Node) -> anyhow::Result<()> {
        self.nodes.insert(
            node.metadata.name.clone(),
            Tenancy {
                node,
                ..Tenancy::default()
            },
        );
        Ok(())
    }

    fn add_job(&mut self, job: Job) -> anyhow::Result<()> {
        self.jobs.insert(job.metadata.name.clone(), job);
        Ok(())
    }

    fn add(&mut self, allocation: Allocation) -> anyhow::Result<()> {
        if !allocation.is_wanted() || allocation.status.phase.is_in_doubt() {
            return Ok(());
        }
        let Allocation { metadata, spec, .. } = allocation;
        let name = metadata.name;
        let node = &spec.node_name;
        let slot = (spec.job.clone(), spec.index);
        let group = self.jobs.get(&spec.job.0).and_then(|job| job.spec.group(&spec.group));
        let group = group
            .filter(|group| spec.index < group.count)
            .with_context(|| format!("no job wants {name}"))?;
        ensure!(
            self.slots.insert(slot.clone()),
            "instance {} of {} is placed twice",
            spec.index,
            spec.job
        );
        let host = self
            .nodes
            .get_mut(&node.0)
            .filter(|host| host.node.status.phase == NodePhase::Ready);
        let host = host.with_context(|| format!("{name} is on {node}, which is not ready"))?;
        host.used = host.used + group.resources();
        ensure!(host.used.fits_in(host.node.allocatable()), "{node} is overcommitted");
        ensure!(
            group.constraints.is_empty() || host.is_general(),
            "{name} is on {node}, against its constraints"
        );
        ensure!(spec.ports.len() == group.ports.len(), "{name} lacks its port");
        ensure!(
            spec.ports.iter().all(|one| host.ports.insert(one.port)),
            "a port of {node} is held twice"
        );
        if !group.spread.is_empty() {
            *self
                .by_zone
                .entry(spec.job.0)
                .or_default()
                .entry(host.zone().into())
                .or_default() += 1;
        }
        host.slots.push(slot);
        self.names.push(name);
        Ok(())
    }

    fn check_complete(&self) -> anyhow::Result<()> {
        let wanted: u64 = self.jobs.values().map(Job::desired).sum();
        ensure!(
            self.slots.len() as u64 == wanted,
            "{} of {wanted} instances are placed",
            self.slots.len()
        );
        // A zone may lag behind only if it is full. All jobs with a spread have tasks of one size.
        let Some(job) = self.by_zone.keys().find_map(|name| self.jobs.get(name)) else {
            return Ok(());
        };
        let need: Resources = job.spec.groups.iter().map(|group| group.resources()).sum();
        let has_room = |host: &&Tenancy| host.is_general() && (host.used + need).fits_in(host.node.allocatable());
        let open_zones: HashSet<_> = self.nodes.values().filter(has_room).map(Tenancy::zone).collect();
        for (job, counts) in &self.by_zone {
            let most = counts.values().copied().max().unwrap_or_default();
            let is_even = open_zones
                .iter()
                .all(|zone| counts.get(*zone).copied().unwrap_or_default() + 1 >= most);
            ensure!(is_even, "{job} is spread unevenly: {counts:?}");
        }
        Ok(())
    }

    /// The nodes with their work, those with the most first.
    pub(crate) fn busiest(self) -> Vec<(Text, Vec<Slot>)> {
        let mut nodes: Vec<_> = self.nodes.into_iter().map(|(name, host)| (name, host.slots)).collect();
        nodes.sort_by(|one, other| other.1.len().cmp(&one.1.len()).then(one.0.cmp(&other.0)));
        nodes
    }
}

impl Tenancy {
    fn is_general(&self) -> bool {
        self.node.metadata.labels.get(POOL) != Some(RESERVED_POOL)
    }

    fn zone(&self) -> &str {
        self.node.metadata.labels.get(ZONE).unwrap_or_default()
    }
}

#[derive(Deserialize)]
struct Page<R> {
    metadata: PageMetadata,
    items: Vec<R>,
}

#[derive(Deserialize)]
struct PageMetadata {
    #[serde(default)]
    r#continue: String,
}

async fn visit<R: Resource>(admin: &Client, mut take: impl FnMut(R) -> anyhow::Result<()>) -> anyhow::Result<()> {
    let mut position = String::new();
    loop {
        let request = Request::get(R::KIND.path(&ObjectKey::global(""))).timeout(Duration::from_secs(120));
        let request = request.query("limit", PAGE_SIZE).query("continue", &position);
        let page = async { admin.send(request).await?.json::<Page<R>>().await };
        let page = page
            .await
            .with_context(|| format!("cannot list the {}", R::INFO.plural))?;
        page.items.into_iter().try_for_each(&mut take)?;
        position = page.metadata.r#continue;
        if position.is_empty() {
            return Ok(());
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::shapes::{Machine, TASK_CPU, service, shaped};

    /// Each placement is the index of an instance, that of its node, and its port. A node has room for two.
    fn judge(placed: &[(u32, usize, u16)]) -> anyhow::Result<()> {
        let mut placements = Placements::default();
        for machine in (0..10).map(|index| Machine {
            index,
            cpu: 2 * TASK_CPU,
        }) {
            let metadata = json!({"name": machine.name(), "labels": machine.labels()});
            let mut node: Node = serde_json::from_value(json!({"metadata": metadata, "status": machine.status()}))?;
            node.status.phase = if machine.index == 8 {
                NodePhase::Down
            } else {
                NodePhase::Ready
            };
            placements.add_node(node)?;
        }
        placements.add_job(shaped(service("web", 3, TASK_CPU)))?;
        for (index, node, port) in placed {
            let node = format!("node-{node}");
            let ports = json!([{"port": port}]);
            let spec = json!({"job": "web", "group": "main", "index": index, "nodeName": node, "ports": ports});
            placements.add(serde_json::from_value(json!({"spec": spec}))?)?;
        }
        placements.check_complete()
    }

    #[test]
    fn each_kind_of_wrong_placement_is_noticed() {
        judge(&[(0, 0, 1), (1, 1, 1), (2, 2, 1)]).unwrap();
        for (placements, complaint) in [
            (&[(0, 0, 1), (1, 1, 1)][..], "2 of 3 instances"),
            (&[(0, 0, 1), (0, 1, 1)], "placed twice"),
            (&[(3, 0, 1)], "no job wants"),
            (&[(0, 8, 1)], "not ready"),
            (&[(0, 9, 1)], "against its constraints"),
            (&[(0, 0, 1), (1, 0, 1)], "held twice"),
            (&[(0, 0, 1), (1, 0, 2), (2, 0, 3)], "overcommitted"),
            (&[(0, 0, 1), (1, 3, 1), (2, 1, 1)], "spread unevenly"),
        ] {
            let error = judge(placements).unwrap_err().to_string();
            assert!(error.contains(complaint), "{error}");
        }
    }
}
