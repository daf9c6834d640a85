//! A chart of jobs, from install to uninstall.

use orch_api::{ConditionType, Job, ObjectKey, Reason, Secret};

use super::*;

const JOB: &str = r#"apiVersion: orch.dev/v1
kind: Job
metadata:
  name: {{ .Release.Name }}
spec:
  groups:
    - name: main
      restart: {attempts: 0}
      reschedule: {attempts: 0}
      update: {minHealthyTime: 0s}
      tasks:
        - name: main
          command: [{{ .Values.program | default "sleep" }}, "900"]
          resources: {cpu: 0.5}
          {{- with .Values.colour }}
          env: {COLOUR: {{ . }}}
          {{- end }}
"#;
const SECRET: &str = "apiVersion: v1\nkind: Secret\nmetadata:\n  name: {{ .Release.Name }}\nstringData: {a: b}\n";

fn with_chart(cluster: &Cluster) -> Tool<'_> {
    let helm = Tool::new(cluster, "helm");
    helm.write("chart/Chart.yaml", "apiVersion: v2\nname: chart\nversion: 1.0.0\n");
    helm.write("chart/templates/job.yaml", JOB);
    helm.write("chart/templates/secret.yaml", SECRET);
    helm
}

#[tokio::test]
#[ignore = "needs helm"]
async fn helm_installs_upgrades_rolls_back_and_uninstalls() {
    let mut cluster = Cluster::with_agents(0).await;
    let web = ObjectKey::new("shop", "web");
    let line = "install web chart -n shop --create-namespace --set colour=red --wait";
    let mut install = with_chart(&cluster).spawn("install", line);
    until("the job exists", async || cluster.admin.get::<Job>(&web).await.is_ok()).await;
    throughout(seconds(2), async || {
        assert!(install.is_running(), "helm did not wait for a node")
    })
    .await;
    cluster.add_agent().await;
    assert!(install.exit().await.success());

    let helm = Tool::new(&cluster, "helm");
    let colour_when_ready = async || {
        let Job {
            metadata, spec, status, ..
        } = cluster.admin.get(&web).await.unwrap();
        assert!(status.observed_generation == metadata.generation && status.conditions.is_true(ConditionType::Ready));
        spec.groups[0].tasks[0].env.get("COLOUR").map(ToString::to_string)
    };
    assert_eq!(colour_when_ready().await.as_deref(), Some("red"));
    helm.run("upgrade web chart -n shop --reset-values --wait").await;
    assert_eq!(colour_when_ready().await, None);
    helm.run("rollback web 1 -n shop --wait").await;
    assert_eq!(colour_when_ready().await.as_deref(), Some("red"));
    shows(&helm.run("history web -n shop").await, &["superseded", "Rollback to 1"]);
    shows(&helm.run("list -A").await, &["web", "deployed"]);

    helm.run("uninstall web -n shop --wait").await;
    assert_eq!(refusal(cluster.admin.get::<Job>(&web).await), Reason::NotFound);
    assert_eq!(cluster.all::<Secret>("").await, []);
}

#[tokio::test]
#[ignore = "needs helm"]
async fn helm_stops_waiting_for_a_job_that_stalls() {
    let cluster = Cluster::with_agents(1).await;
    let helm = with_chart(&cluster);
    // The limit is far beyond the test's patience, so only the condition can end the wait.
    let complaint = helm
        .fail("install web chart --set program=/no/such/program --wait --timeout 10m")
        .await;
    shows(&complaint, &["Job/default/web", "Failed"]);
    assert!(
        cluster
            .admin
            .get::<Job>(&key("web"))
            .await
            .unwrap()
            .status
            .conditions
            .is_true(ConditionType::Stalled)
    );
}
