//! Whole lives of an allocation, driven by events alone.

mod bench;
mod happens;
mod lives;
mod restarts;
mod traffic;

use serde_json::{Value, json};

use self::bench::Bench;
use self::happens::Happens;

/// A group whose one task, `web`, runs.
fn running(job_type: &'static str, group: Value) -> Bench {
    let mut bench = Bench::new(job_type);
    bench.play([
        (Happens::Fetched(group), "save"),
        (Happens::Stored, "prepare web"),
        (Happens::Prepared(0), "launch web/0"),
        (Happens::Launched(0), "Running ready"),
    ]);
    bench
}

fn plain() -> Value {
    json!({"tasks": [{"name": "web"}], "restart": {"attempts": 1, "interval": "1h", "delay": "5s"}})
}
