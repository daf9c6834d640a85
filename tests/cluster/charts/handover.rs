//! Work that moves between the jobs of a release, as the controllers do in charts/orch.

use orch_api::Reason;
use serde_json::{Value, json};

use super::*;

/// Each job is given as its name, what it runs, and the job that it takes over from. It is ready once it has made sure
/// that the file `ready` exists.
fn write_chart(shell: &Shell, jobs: &[(&str, &str, &str)]) {
    let job = |(name, seconds, predecessor): &(&str, &str, &str)| {
        let annotations = json!({"orch.dev/takes-over-from": predecessor, "helm.sh/resource-policy": "keep"});
        let check = json!({"name": "ready", "command": ["test", "-e", shell.sandbox.path("ready")], "interval": "1s"});
        let task = json!({"name": "main", "command": ["sleep", seconds]});
        let group = json!({"name": "main", "update": {"minHealthyTime": "0s"}, "checks": [check], "tasks": [task]});
        let metadata = json!({"name": name, "annotations": annotations});
        format!(
            "---\n{:#}\n",
            json!({"apiVersion": "orch.dev/v1", "kind": "Job", "metadata": metadata, "spec": {"groups": [group]}})
        )
    };
    shell.write("parts/Chart.yaml", "apiVersion: v2\nname: parts\nversion: 1.0.0\n");
    shell.write("parts/templates/jobs.yaml", &jobs.iter().map(job).collect::<String>());
}

#[tokio::test]
async fn a_job_is_changed_or_deleted_only_once_the_one_that_takes_over_is_ready() {
    let cluster = Cluster::with_agents(1).await;
    let shell = Shell::new(&cluster);
    let generation = async |name| {
        cluster
            .admin
            .get::<Job>(&key(name))
            .await
            .map(|job| job.metadata.generation)
    };
    let stalled_upgrade = async || {
        std::fs::remove_file(cluster.sandbox.path("ready")).unwrap();
        run(shell.command("chart upgrade web parts --wait --timeout 1s"))
            .await
            .unwrap_err();
        shell.write("ready", "");
    };
    shell.write("ready", "");
    write_chart(&shell, &[("whole", "900", "part")]);
    shell.run("chart install web parts --wait").await;

    write_chart(&shell, &[("whole", "901", ""), ("part", "900", "whole")]);
    stalled_upgrade().await;
    assert_eq!(generation("whole").await.unwrap(), 1);
    shell.run("chart upgrade web parts --wait").await;
    assert_eq!(generation("whole").await.unwrap(), 2);

    write_chart(&shell, &[("whole", "902", "part")]);
    stalled_upgrade().await;
    assert_eq!(generation("part").await.unwrap(), 1);
    shell.run("chart upgrade web parts").await;
    assert_eq!(refusal(generation("part").await), Reason::NotFound);
}

#[tokio::test]
async fn the_control_plane_hands_its_controllers_over_in_both_directions() {
    let shell = Shell {
        sandbox: &Sandbox::new(),
        kubeconfig: String::new(),
    };
    let predecessors = async |is_combined: bool| {
        let values = format!("-f ROOT/charts/orch/ci/plain-values.yaml --set controllers.combined={is_combined}");
        let text = shell
            .run(&format!("chart template orch ROOT/charts/orch {values}"))
            .await;
        let jobs = text
            .split("---\n")
            .filter_map(|document| orch_yaml::from_str::<Value>(document).ok());
        let pair = |job: Value| {
            let named = job["metadata"]["annotations"]["orch.dev/takes-over-from"]
                .as_str()?
                .to_owned();
            Some((job["metadata"]["name"].as_str()?.to_owned(), named))
        };
        Vec::from_iter(jobs.filter_map(pair))
    };
    let apart = predecessors(false).await;
    assert_eq!(apart.len(), orch_api::ControllerName::ALL.len() - 1);
    assert!(apart.iter().all(|(_, named)| named == "orch-scheduler"), "{apart:?}");
    let others = Vec::from_iter(apart.into_iter().map(|(name, _)| name)).join(",");
    assert_eq!(predecessors(true).await, [("orch-scheduler".into(), others)]);
}
