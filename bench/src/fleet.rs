//! All the simulated agents. They have threads of their own, so that their backlog delays no measurement.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::ensure;
use orch_client::Config;
use parking_lot::Mutex;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::runtime::Runtime;
use tokio::sync::Semaphore;
use tokio::task::AbortHandle;

use crate::agent::{Agent, Contact, Tally};
use crate::shapes::Machine;

/// All agents share one address and the join token, and the server limits what either may have under way.
const JOINING_AT_ONCE: usize = 32;
/// The server keeps 256 for itself, and a dial may overlap the connection that it replaces.
const SPARE_DESCRIPTORS: u64 = 512;

pub(crate) struct Fleet {
    /// None only while it is dropped.
    runtime: Option<Runtime>,
    living: HashMap<String, (AbortHandle, Arc<Contact>)>,
    pub(crate) tally: Arc<Mutex<Tally>>,
}

impl Fleet {
    pub(crate) fn new() -> anyhow::Result<Self> {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .thread_name("agents")
            .enable_all()
            .build()?;
        Ok(Self {
            runtime: Some(runtime),
            living: HashMap::new(),
            tally: Arc::default(),
        })
    }

    pub(crate) fn launch(&mut self, machines: &[Machine], config: &Config, join_bearer: &str) -> anyhow::Result<()> {
        allow_connections(machines.len() as u64)?;
        let turns = Arc::new(Semaphore::new(JOINING_AT_ONCE));
        for machine in machines {
            let contact = Arc::<Contact>::default();
            let turns = turns.clone();
            let agent = Agent::new(
                *machine,
                config.clone(),
                join_bearer,
                contact.clone(),
                self.tally.clone(),
            )?;
            let living = async move {
                if let Ok(turn) = turns.acquire_owned().await {
                    agent.run(turn).await;
                }
            };
            if let Some(runtime) = &self.runtime {
                self.living
                    .insert(machine.name(), (runtime.spawn(living).abort_handle(), contact));
            }
        }
        Ok(())
    }

    pub(crate) fn kill(&mut self, name: &str) {
        if let Some((task, _)) = self.living.remove(name) {
            task.abort();
        }
    }

    pub(crate) fn size(&self) -> usize {
        self.living.len()
    }

    pub(crate) fn in_contact(&self) -> usize {
        self.living
            .values()
            .filter(|(_, contact)| contact.is_complete())
            .count()
    }

    pub(crate) fn forget_contact(&self) {
        self.living.values().for_each(|(_, contact)| contact.forget());
    }
}

fn allow_connections(count: u64) -> anyhow::Result<()> {
    let limit = getrlimit(Resource::Nofile);
    let needed = count + SPARE_DESCRIPTORS;
    let most = limit.maximum.unwrap_or(u64::MAX);
    ensure!(
        most >= needed,
        "{count} agents need {needed} open files, but `ulimit -Hn` is {most}"
    );
    Ok(setrlimit(
        Resource::Nofile,
        Rlimit {
            current: limit.maximum,
            ..limit
        },
    )?)
}

impl Drop for Fleet {
    fn drop(&mut self) {
        // A plain drop would block, which the runtime that drops this one forbids.
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}
