//! Reads, compare-and-swaps and watches of one object through every server, during kills and partitions.

use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};

use futures::future::join_all;
use orch_api::{Event, Reason, ResourceVersion};
use orch_client::Client;
use tokio::time::{sleep, timeout};

use super::lab::Lab;
use super::linearizability::{Call, Operation, Outcome, State, check};
use crate::harness::*;

const SEED: u64 = 1;
const REGISTER: &str = "register";
const CALLERS_PER_SERVER: usize = 2;
/// Long enough for etcd to elect a leader, and for writes to go on without the victim.
const FAULT_LENGTH: Duration = seconds(4);
/// Callers give up early, so that some calls begin and end at every stage of a fault.
const CALL_TIMEOUT: Duration = seconds(1);
const RETRY_PAUSE: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Debug)]
enum Fault {
    KillServer,
    KillEtcd,
    Partition(Verdict, Ports),
}

const FAULTS: [Fault; 5] = [
    Fault::KillServer,
    Fault::KillEtcd,
    Fault::Partition(Verdict::Drop, Ports::All),
    Fault::Partition(Verdict::Drop, Ports::Etcd),
    Fault::Partition(Verdict::Reject, Ports::Etcd),
];

/// Strikes the host of the etcd leader.
async fn inflict(lab: &mut Lab, fault: Fault) {
    let cluster = &mut lab.cluster;
    let victim = cluster.etcd.leader(&cluster.sandbox).await;
    if let Fault::Partition(verdict, ports) = fault {
        lab.server_hosts[victim].block_inbound(verdict, ports).await;
        sleep(FAULT_LENGTH).await;
        lab.server_hosts[victim].heal().await;
    } else {
        let process = match fault {
            Fault::KillServer => &mut cluster.servers[victim].process,
            _ => &mut cluster.etcd.members[victim],
        };
        process.kill();
        sleep(FAULT_LENGTH).await;
        process.start();
    }
    cluster.servers[victim].ready().await;
    sleep(FAULT_LENGTH / 2).await;
}

fn state_of(note: &Event) -> State {
    State {
        version: note.metadata.resource_version.0,
        value: note.count,
    }
}

struct Recorder {
    origin: Instant,
    history: RefCell<Vec<Operation>>,
    values_used: Cell<u32>,
    stopping: Cell<bool>,
    final_state: Cell<Option<State>>,
}

impl Recorder {
    fn record(&self, began: Duration, call: Call) {
        self.history.borrow_mut().push(Operation {
            began,
            ended: self.origin.elapsed(),
            call,
        });
    }

    async fn read(&self, client: &Client) -> Option<Event> {
        let began = self.origin.elapsed();
        let note = timeout(CALL_TIMEOUT, client.get(&key(REGISTER))).await.ok()?.ok()?;
        self.record(began, Call::Read(state_of(&note)));
        Some(note)
    }

    async fn swap(&self, client: &Client, seen: Event) {
        self.values_used.update(|used| used + 1);
        let began = self.origin.elapsed();
        let expected = state_of(&seen).version;
        let value = self.values_used.get();
        let outcome = match timeout(CALL_TIMEOUT, client.update(&Event { count: value, ..seen })).await {
            Ok(Ok(written)) => Outcome::Applied {
                version: state_of(&written).version,
            },
            Ok(Err(error)) if error.reason() == Some(Reason::Conflict) => Outcome::Conflict,
            Ok(Err(error)) if !error.is_outcome_unknown() => Outcome::NotApplied,
            _ => Outcome::Unknown,
        };
        self.record(
            began,
            Call::Swap {
                expected,
                value,
                outcome,
            },
        );
    }

    async fn keep_calling(&self, client: &Client, mut random: fastrand::Rng) {
        while !self.stopping.get() {
            let seen = self.read(client).await;
            sleep(Duration::from_millis(random.u64(..80))).await;
            match seen {
                Some(seen) if random.bool() => self.swap(client, seen).await,
                Some(_) => {}
                None => sleep(RETRY_PAUSE).await,
            }
        }
    }

    /// Follows the register to its final state. Returns runs of states, with a new run for each relist.
    async fn keep_watching(&self, client: &Client, initial: State) -> Vec<Vec<State>> {
        let mut runs = vec![vec![initial]];
        let mut last = initial;
        let mut watch = None::<Watch>;
        while self.final_state.get().is_none_or(|state| last < state) {
            let Some(open) = &mut watch else {
                sleep(RETRY_PAUSE).await;
                watch = Watch::open(client, ResourceVersion(last.version)).await.ok();
                continue;
            };
            match timeout(RETRY_PAUSE, open.next()).await {
                Err(_) => {}
                Ok(Seen::Change(_, note)) => runs.last_mut().unwrap().push(state_of(&note)),
                Ok(Seen::End) => watch = None,
                Ok(Seen::Relist) => {
                    runs.extend(self.read(client).await.map(|note| vec![state_of(&note)]));
                    watch = None;
                }
            }
            last = *runs.last().unwrap().last().unwrap();
        }
        runs
    }
}

async fn drill(rounds: usize) {
    let mut lab = Lab::start(3).await;
    let clients: Vec<_> = lab.cluster.servers.iter().map(Server::client).collect();
    let initial = state_of(&clients[0].create(&note(REGISTER, "")).await.unwrap());
    let recorder = Recorder {
        origin: Instant::now(),
        history: RefCell::default(),
        values_used: Cell::new(initial.value),
        stopping: Cell::new(false),
        final_state: Cell::new(None),
    };
    let mut random = fastrand::Rng::with_seed(SEED);
    let mut faults = FAULTS.repeat(rounds);
    random.shuffle(&mut faults);

    let callers = clients.iter().cycle().take(CALLERS_PER_SERVER * clients.len());
    let callers = join_all(callers.map(|client| recorder.keep_calling(client, random.fork())));
    let saboteur = async {
        for fault in &faults {
            inflict(&mut lab, *fault).await;
        }
        recorder.stopping.set(true);
    };
    let calls = async {
        tokio::join!(callers, saboteur);
        let last = eventually("a last read succeeds", async || recorder.read(&clients[0]).await).await;
        recorder.final_state.set(Some(state_of(&last)));
        sleep(PATIENCE).await;
    };
    let watched = tokio::select! {
        () = calls => panic!("a watcher never saw the final state"),
        watched = join_all(clients.iter().map(|client| recorder.keep_watching(client, initial))) => watched,
    };

    let history = recorder.history.take();
    let chain = check(initial, &history).unwrap_or_else(|flaw| panic!("not linearizable, with {faults:?}: {flaw}"));
    for run in watched.iter().flatten() {
        let expected = chain.iter().skip_while(|state| **state != run[0]).take(run.len());
        // A swap whose answer was lost may land after the last read.
        let known = run.iter().filter(|state| Some(*state) <= chain.last());
        assert!(
            known.eq(expected),
            "a watcher missed, repeated or reordered a change after {:?}",
            run[0]
        );
    }
    let count = |wanted| {
        history
            .iter()
            .filter(|one| matches!(one.call, Call::Swap { outcome, .. } if outcome == wanted))
            .count()
    };
    let conflicts = count(Outcome::Conflict);
    let unknown = count(Outcome::Unknown);
    let relists: usize = watched.iter().map(|runs| runs.len() - 1).sum();
    println!(
        "drills::history: {} calls during {} faults are linearizable: {} changes, {conflicts} conflicts, {unknown} \
         unknown outcomes; watchers relisted {relists} times",
        history.len(),
        faults.len(),
        chain.len() - 1,
    );
    assert!(
        chain.len() > 10 * faults.len() && conflicts > 0,
        "too little happened to prove anything"
    );
}

mod brief {
    #[tokio::test]
    #[ignore = "needs root, etcd and nftables"]
    async fn is_linearizable() {
        super::drill(1).await;
    }
}

mod full {
    #[tokio::test]
    #[ignore = "needs root, etcd and nftables"]
    async fn is_linearizable() {
        super::drill(3).await;
    }
}
