//! A real PostgreSQL whose logins Vault makes, and tasks that keep querying it.

use std::collections::BTreeSet;
use std::path::PathBuf;

use orch_api::Job;
use serde_json::json;

use super::VaultServer;
use crate::harness::*;
use crate::volumes::amend;

pub(crate) struct Postgres {
    programs: PathBuf,
    port: u16,
    journal: String,
    _process: Process,
}

/// One line of the clients' journal.
#[derive(Debug)]
pub(crate) struct Query {
    pub(crate) instance: u32,
    pub(crate) user: String,
    pub(crate) has_worked: bool,
}

impl Postgres {
    /// It needs root.
    pub(crate) async fn start(sandbox: &Sandbox, vault: &VaultServer) -> Self {
        let versions = std::fs::read_dir("/usr/lib/postgresql").unwrap();
        let programs = versions
            .flatten()
            .map(|version| version.path().join("bin"))
            .max()
            .unwrap();
        let port = Site::Loopback.listen_address(5432).port();
        let (bin, data) = (programs.display(), sandbox.path("postgres"));
        let script = format!(
            "{bin}/initdb -D {data} -U postgres --no-sync && \
             printf 'host all postgres all trust\\nhost all all all md5\\n' > {data}/pg_hba.conf && \
             exec {bin}/postgres -D {data} -p {port} -k '' -c listen_addresses=127.0.0.1 -c fsync=off \
                  -c password_encryption=md5 -c shared_buffers=8MB -c dynamic_shared_memory_type=mmap"
        );
        let mut command = sandbox.command("setpriv");
        command
            .args([
                "--reuid=nobody",
                "--regid=nogroup",
                "--clear-groups",
                "sh",
                "-c",
                &script,
            ])
            .current_dir("/");
        let postgres = Self {
            programs,
            port,
            journal: sandbox.path("queries"),
            _process: Process::spawn(sandbox, Site::Loopback, "postgres", command),
        };
        until("PostgreSQL answers", async || postgres.ask("select 1").await.is_ok()).await;
        vault.mount("database", json!({"type": "database"})).await;
        let url = format!("postgresql://postgres@127.0.0.1:{port}/postgres?sslmode=disable");
        let connection =
            json!({"plugin_name": "postgresql-database-plugin", "connection_url": url, "allowed_roles": "*"});
        vault.write("database/config/postgres", connection).await;
        postgres
    }

    /// For the job of that name in the default namespace. The times are in seconds.
    pub(crate) async fn add_role(&self, vault: &VaultServer, job: &str, ttl: u64, max_ttl: u64) {
        let create = r#"create role "{{name}}" login password '{{password}}' valid until '{{expiration}}'"#;
        let role =
            json!({"db_name": "postgres", "creation_statements": [create], "default_ttl": ttl, "max_ttl": max_ttl});
        vault.write(&format!("database/roles/default_{job}"), role).await;
    }

    /// Each instance logs in anew for every query.
    pub(crate) fn client(&self, cluster: &Cluster, job_name: &str, count: u32) -> Job {
        let (psql, port, journal) = (self.programs.join("psql"), self.port, &self.journal);
        let script = format!(
            "trap 'exit 0' TERM; for _ in $(seq 3000); do \
                 (trap '' TERM; {} -XAtwq -h 127.0.0.1 -p {port} postgres -c 'select 1' > /dev/null; \
                  echo $ORCH_INDEX $PGUSER $? >> {journal}); sleep 0.25; done",
            psql.display()
        );
        // Two templates, which must get the same login.
        let template = |name: &str, field: &str| {
            let data = format!(
                r#"{{{{ with vault "database/creds/default_{job_name}" }}}}{name}={{{{ .Data.{field} | toJSON }}}}{{{{ end }}}}"#
            );
            json!({"destination": format!("secrets/{field}"), "env": true, "data": data})
        };
        let task =
            json!({"vault": {}, "templates": [template("PGUSER", "username"), template("PGPASSWORD", "password")]});
        amend(
            cluster.job(job_name, count, &script),
            json!({"update": {"minHealthyTime": "1s"}}),
            task,
        )
    }

    pub(crate) fn queries(&self) -> Vec<Query> {
        let journal = std::fs::read_to_string(&self.journal).unwrap_or_default();
        let read = |line: &str| {
            let [instance, user, code] = Vec::from_iter(line.split(' ')).try_into().ok()?;
            Some(Query {
                instance: instance.parse().ok()?,
                user: user.into(),
                has_worked: code == "0",
            })
        };
        journal.lines().map(|line| read(line).unwrap()).collect()
    }

    /// Those that Vault has made and not taken away.
    pub(crate) async fn users(&self) -> BTreeSet<String> {
        let rows = self
            .ask("select usename from pg_user where usename <> 'postgres'")
            .await
            .unwrap();
        rows.lines().map(String::from).collect()
    }

    async fn ask(&self, sql: &str) -> Result<String, String> {
        let mut command = std::process::Command::new(self.programs.join("psql"));
        command.args([
            "-XAtq",
            "-h",
            "127.0.0.1",
            "-p",
            &self.port.to_string(),
            "-U",
            "postgres",
            "-c",
            sql,
        ]);
        run(command).await
    }
}
