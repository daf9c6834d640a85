//! Runs the real controllers, admission and agent core against models of the store, the network and the machines, and
//! looks for a history that breaks an invariant. Time is virtual and all chance comes from a seed, so a failure
//! replays exactly.
//!
//! Each layer uses only those above it:
//!
//! | Module | Is |
//! |---|---|
//! | `feature`, `workload`, `history` | What a seed stands for |
//! | `environment`, `control_plane`, `host`, `ingress`, `agent` | The parts of a cluster |
//! | `world`, `causes` | One cluster, and what has been done to it |
//! | `moves` | The operator, and the faults |
//! | `checks` | The invariants |
//! | `simulation`, `shrink`, `report`, `campaign` | One history, its story, and many |

mod agent;
mod campaign;
mod causes;
mod checks;
mod clock;
mod control_plane;
mod environment;
mod feature;
mod history;
mod host;
mod ingress;
mod listed;
mod moves;
mod report;
mod shrink;
mod simulation;
mod situation;
mod story;
mod vault;
mod violation;
mod workload;
mod world;

use std::process::ExitCode;

use clap::Parser;
use orch_api::Bug;

use self::story::Detail;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Searches for a history that breaks one of orch's invariants
#[derive(Parser)]
#[command(name = "tests/simulate", bin_name = "tests/simulate")]
struct Options {
    /// How many histories to play, or to try for each planted bug
    #[arg(long, default_value_t = 3000, value_parser = clap::value_parser!(u64).range(1..))]
    seeds: u64,
    /// The first seed
    #[arg(long, default_value_t = 0, value_name = "SEED")]
    from: u64,
    /// Print how many histories reached each situation
    #[arg(long, conflicts_with_all = ["planted", "replay", "bug"])]
    coverage: bool,
    /// Plant each bug in turn, and expect it to be caught
    #[arg(long, conflicts_with_all = ["replay", "bug"])]
    planted: bool,
    /// Plant only this one
    #[arg(long, value_parser = parse_bug)]
    bug: Option<Bug>,
    /// Tell the story of one seed, shrunk if it fails
    #[arg(long, value_name = "SEED", conflicts_with_all = ["seeds", "from"])]
    replay: Option<u64>,
    /// Tell every write too
    #[arg(long, requires = "replay")]
    writes: bool,
    /// Do not shrink it
    #[arg(long, requires = "replay")]
    whole: bool,
}

fn parse_bug(name: &str) -> Result<Bug, String> {
    let found = Bug::ALL.iter().find(|bug| format!("{bug:?}") == name);
    found.copied().ok_or_else(|| format!("use one of {:?}", Bug::ALL))
}

fn main() -> ExitCode {
    let options = Options::parse();
    let has_passed = match (options.replay, options.bug) {
        (Some(seed), bug) => {
            Bug::plant(bug);
            campaign::replay(
                seed,
                if options.writes { Detail::Writes } else { Detail::Tasks },
                !options.whole,
            )
        }
        (None, Some(bug)) => campaign::hunt(&[bug], options.from, options.seeds),
        (None, None) if options.planted => campaign::hunt(Bug::ALL, options.from, options.seeds),
        (None, None) => campaign::search(options.from, options.seeds, options.coverage),
    };
    if has_passed {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    }
}
