//! k9s, in a terminal that tmux provides.

use super::*;

/// A tmux server of the test's own, which the sandbox ends.
struct Terminal<'a>(Tool<'a>);

impl Terminal<'_> {
    async fn tmux(&self, line: &str, more: &[&str]) -> String {
        self.0
            .run_with(&format!("-S tmux.socket -f /dev/null -u {line}"), more)
            .await
    }

    async fn shows(&self, wanted: &[&str]) {
        until(&format!("k9s shows {wanted:?}"), async || {
            let screen = self.tmux("capture-pane -p", &[]).await;
            // The sandbox prints this if the test fails.
            self.0.write("screen.log", &screen);
            wanted.iter().all(|text| screen.contains(text))
        })
        .await;
    }

    async fn open(&self, resource: &str) {
        self.tmux("send-keys :", &[]).await;
        self.shows(&["> "]).await;
        self.tmux("send-keys", &[resource, "Enter"]).await;
    }
}

#[tokio::test]
#[ignore = "needs k9s and tmux"]
async fn k9s_lists_jobs_and_nodes_and_shows_logs() {
    let cluster = Cluster::with_agents(1).await;
    cluster
        .launch(&cluster.job("web", 1, "echo the shop is open; exec sleep 900"))
        .await;
    let pod = cluster.allocations("web").await.remove(0).metadata.name;
    let terminal = Terminal(Tool::new(&cluster, "tmux"));
    // Left alone, it asks the internet for its latest release.
    terminal
        .0
        .write("config/k9s/config.yaml", "k9s:\n  skipLatestRevCheck: true\n");
    let log = cluster.sandbox.path("k9s.log");
    terminal
        .tmux("new-session -d -x 180 -y 40 k9s --splashless --logFile", &[&log])
        .await;

    terminal.shows(&[&pod, "Running", "node-0"]).await;
    terminal.tmux("send-keys l", &[]).await;
    terminal.shows(&["the shop is open"]).await;
    terminal.open("jobs").await;
    terminal.shows(&["jobs(", "web", "service", "1/1"]).await;
    terminal.open("nodes").await;
    terminal.shows(&["nodes(", "node-0", "Ready"]).await;
}
