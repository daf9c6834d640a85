//! Runs the real controllers and the API's real write rules against a model store, network and agents.
//! Time is virtual and all chance comes from one seed, so a failure replays exactly.

mod agent;
mod controller;
mod environment;
mod faults;
mod finished;
mod folders;
mod homes;
mod invariants;
mod keyring;
mod network;
mod operations;
mod periodic;
mod restore;
mod server;
mod settled;
mod simulation;
mod storage;
mod store;
mod task;
mod upgrade;
mod user;
mod violation;
mod volumes;
mod world;

use std::process::ExitCode;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use clap::Parser;

use self::simulation::Simulation;

#[derive(Parser)]
struct Options {
    /// How many seeds to run
    #[arg(long, default_value_t = 500)]
    seeds: u64,
    /// The first seed
    #[arg(long, default_value_t = 0)]
    from: u64,
    /// Run just this seed, and print every fault and write
    #[arg(long, conflicts_with_all = ["seeds", "from"])]
    replay: Option<u64>,
}

fn main() -> ExitCode {
    let Options { seeds, from, replay } = Options::parse();
    let (from, seeds) = replay.map_or((from, seeds), |seed| (seed, 1));
    let next = AtomicU64::new(0);
    let failures = Mutex::new(0);
    let work = || {
        while let offset = next.fetch_add(1, Ordering::Relaxed)
            && offset < seeds
        {
            let seed = from.wrapping_add(offset);
            if let Err(violation) = Simulation::new(seed, replay.is_some()).run() {
                println!("seed {seed}: {violation} (see it with --replay {seed})");
                *failures.lock().expect("no holder panics") += 1;
            }
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(work);
        }
    });
    let failures = failures.into_inner().expect("no holder panics");
    println!("simulator: {} passed, {failures} failed", seeds - failures);
    if failures == 0 {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_seed_replays_exactly() {
        let history = |seed| Simulation::new(seed, false).run().unwrap();
        assert_eq!(history(1), history(1));
        assert_ne!(history(1), history(3));
    }
}
