//! Tiny runs of the programs in `bench/`. They check that each works, and hold no figure to a limit.

use std::path::Path;

use clap::Parser;
use serde_json::Value;

use crate::harness::{ORCH, Sandbox, run};

/// The figures of each phase, in order. `orch-bench` itself fails on a wrong result.
fn bench(arguments: &str) -> anyhow::Result<Vec<Value>> {
    let common = ["orch-bench", "--orch", ORCH, "--json", "--patience", "40s"];
    let options = orch_bench::Command::try_parse_from(common.into_iter().chain(arguments.split(' ')))?;
    let mut output = Vec::new();
    orch_bench::run(&options, &mut output)?;
    Ok(serde_json::Deserializer::from_slice(&output)
        .into_iter()
        .collect::<Result<_, _>>()?)
}

fn phases(figures: &[Value]) -> Vec<&str> {
    figures.iter().map(|phase| phase["phase"].as_str().unwrap()).collect()
}

#[track_caller]
fn number(phase: &Value, name: &str) -> f64 {
    phase[name].as_f64().unwrap_or_else(|| panic!("no {name} in {phase}"))
}

#[test]
fn shaped_jobs_are_placed_on_a_nearly_full_cluster() {
    let figures = bench("place --nodes 10 --jobs 3 --count 7 --shaped --fill 80").unwrap();
    assert_eq!(phases(&figures), ["join", "fill", "place", "healthy"]);
    assert!((79.0..=80.0).contains(&number(&figures[1], "percent")));
    assert_eq!(number(&figures[2], "allocations"), 21.0);
    assert!(
        ["placements_per_second", "control_plane_mib", "store_mib"]
            .iter()
            .all(|it| number(&figures[2], it) > 0.0)
    );
}

#[test]
#[ignore = "needs etcd"]
fn jobs_are_placed_on_paper_nodes_through_etcd() {
    let figures = bench("place --nodes 3 --jobs 2 --count 5 --paper --etcd").unwrap();
    assert_eq!(phases(&figures), ["join", "place"]);
    assert!(number(&figures[1], "control_plane_mib") > number(&figures[1], "etcd_mib"));
}

#[test]
fn a_soak_loses_nodes_and_its_server() {
    let arguments = "soak --nodes 5 --allocations 12 --idle 2s --duration 500ms --kill 2 --restart --heartbeat-ttl 4s";
    let figures = bench(arguments).unwrap();
    assert_eq!(
        phases(&figures),
        ["join", "healthy", "probe", "idle", "kill", "restart"]
    );
    assert!(number(&figures[3], "store_writes_per_second") > 0.0);
    assert_eq!(number(&figures[2], "requests"), 20.0);
    assert!(number(&figures[4], "allocations") >= 5.0 && number(&figures[4], "kill_to_first_expiry_seconds") > 0.0);
    assert!(number(&figures[5], "all_agents_back_seconds") >= number(&figures[5], "server_ready_seconds"));
}

#[test]
fn churn_is_sampled_and_settles() {
    let figures = bench("churn --nodes 2 --jobs 3 --count 2 --rate 2 --duration 3s --samples 3").unwrap();
    assert_eq!(
        phases(&figures),
        ["join", "sample", "sample", "sample", "growth percent"]
    );
    assert!(number(&figures[3], "rounds") > 0.0 && number(&figures[3], "events") > 0.0);
}

#[test]
fn a_run_that_cannot_work_is_refused() {
    for (arguments, cause) in [
        ("place --nodes 1 --jobs 4 --count 100", "room for 320"),
        ("place --count 0", "--count"),
        ("soak --nodes 4 --kill 3", "at most half"),
        ("churn --nodes 1", "add --nodes"),
    ] {
        let error = bench(arguments).unwrap_err().to_string();
        assert!(error.contains(cause), "{arguments}: {error}");
    }
}

#[tokio::test]
#[ignore = "needs root, ip and python3"]
async fn versus_measures_orch_in_a_sandbox() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.command("python3");
    command
        .env("TMPDIR", sandbox.path(""))
        .args(["-B", concat!(env!("CARGO_MANIFEST_DIR"), "/bench/versus")]);
    command.arg("--path").arg(Path::new(ORCH).parent().unwrap());
    command.args("place orch --runs 1 --nodes 3 --jobs 2 --count 5 --json".split(' '));
    let figures: Value = serde_json::from_str(&run(command).await.unwrap()).unwrap();
    assert!(number(&figures["orch"], "placements per s") > 0.0 && number(&figures["orch"], "control plane MiB") > 0.0);
}
