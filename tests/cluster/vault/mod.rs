//! Tasks that read from a real Vault.

mod identity;
mod nomad;
mod outages;
pub(crate) mod postgres;
mod secrets;
pub(crate) mod server;
mod setup;

use orch_api::{Event, Job, JobType, ObjectKey, Vault};
use serde_json::{Value, json};

pub(crate) use self::server::VaultServer;
use crate::harness::*;
use crate::volumes::amend;

impl Cluster {
    /// Starts a Vault, and sets it up as the manual says.
    pub(crate) async fn add_vault(&self) -> VaultServer {
        let vault = VaultServer::start(&self.sandbox).await;
        run(vault.administering(self.orchctl_command(&["vault", "setup", "--apply"])))
            .await
            .unwrap();
        self.set_vault(json!({"refreshInterval": "1s"})).await;
        vault
    }

    async fn set_vault(&self, spec: Value) {
        self.admin
            .patch::<Vault>(&ObjectKey::global("default"), &json!({"spec": spec}))
            .await
            .unwrap();
    }

    /// A sleeper that has `vault: {}`, and at each start adds its `$VALUE` to [`Self::values_given`].
    fn vault_reader(&self, name: &str, count: u32, value: &str) -> Job {
        let file = self.sandbox.path("$ORCH_NAMESPACE.$ORCH_JOB.values");
        let job = self.job(name, count, &format!("echo \"$VALUE\" >> \"{file}\"; exec sleep 900"));
        let template = json!({"destination": "secrets/env", "env": true, "data": format!("VALUE={value}")});
        let group = json!({"update": {"minHealthyTime": "500ms"}, "restart": {"delay": "100ms"}});
        amend(job, group, json!({"vault": {}, "templates": [template]}))
    }

    fn values_given(&self, namespace: &str, job: &str) -> Vec<String> {
        let text = std::fs::read_to_string(self.sandbox.path(&format!("{namespace}.{job}.values")));
        text.unwrap_or_default().lines().map(String::from).collect()
    }

    /// Of a task that runs.
    fn variable_of(&self, job: &str, name: &str) -> String {
        let pid = self.processes(job).pop_first().unwrap();
        let all = std::fs::read_to_string(format!("/proc/{pid}/environ")).unwrap();
        let found = all
            .split('\0')
            .find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='));
        found.unwrap_or_default().into()
    }

    fn secret_file(&self, job: &str, name: &str) -> String {
        let pid = self.processes(job).pop_first().unwrap();
        std::fs::read_to_string(format!(
            "/proc/{pid}/root{}/{name}",
            self.variable_of(job, "ORCH_SECRETS_DIR")
        ))
        .unwrap()
    }

    async fn event_says(&self, reason: &str, words: &str) {
        until(&format!("an event {reason} says {words:?}"), async || {
            let events = self.all::<Event>(&format!("reason={reason}")).await;
            events.iter().any(|event| event.message.contains(words))
        })
        .await;
    }

    async fn why_says(&self, namespace: &str, job: &str, words: &str) {
        until(&format!("`why` says {words:?}"), async || {
            let output = self.orchctl_command(&["why", job, "-n", namespace]).output().unwrap();
            String::from_utf8_lossy(&output.stdout).contains(words)
        })
        .await;
    }

    /// Looks through the store's file, the agents' state, the logs and the events.
    async fn assert_nowhere(&self, secrets: &[&str]) {
        let events = self
            .orchctl(&["get", "events,allocations,jobs", "-A", "-o", "json"])
            .await;
        for secret in secrets {
            assert!(
                !secret.is_empty() && !events.contains(secret),
                "{secret} is in {events}"
            );
            let mut search = self.sandbox.command("sh");
            let line = "grep -rlF -e \"$0\" server-* node-*.log node-*/agent.redb; [ $? = 1 ] || echo found, or failed";
            search.current_dir(self.sandbox.path("")).args(["-c", line, secret]);
            assert_eq!(run(search).await.unwrap(), "");
        }
    }
}

/// An action that gives one key of a secret.
fn kv(path: &str, key: &str) -> String {
    format!("{{{{ (vault \"{path}\").Data.data.{key} }}}}")
}

fn make_batch(job: &mut Job) {
    job.spec.r#type = JobType::Batch;
    job.spec.groups[0].update = Default::default();
}
