//! A real PostgreSQL keeps every row that it has confirmed.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use super::*;

/// It is written to throughout.
struct Database {
    cluster: Cluster,
    client: Client,
    confirmed: Arc<Mutex<BTreeSet<u64>>>,
}

#[derive(Clone)]
struct Client {
    programs: PathBuf,
    port: u16,
}

impl Client {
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
        command.env("PGCONNECT_TIMEOUT", "2");
        run(command).await
    }

    /// Never returns.
    async fn write(self, confirmed: Arc<Mutex<BTreeSet<u64>>>) {
        for row in 0.. {
            let sql = format!("create table if not exists rows (n bigint); insert into rows values ({row})");
            if self.ask(&sql).await.is_ok() {
                confirmed.lock().unwrap().insert(row);
            }
            tokio::time::sleep(std::time::Duration::from_millis(50)).await;
        }
    }
}

impl Database {
    /// Without a `user` it runs as its allocation's own, which `initdb` would not find in /etc/passwd.
    fn job(&self, user: &str) -> Job {
        let programs = self.client.programs.display();
        let port = self.client.port;
        let script = format!(
            "[ -e data/PG_VERSION ] || {programs}/initdb -D data -U postgres -A trust --no-sync || exit; \
             exec {programs}/postgres -D data -p {port} -k '' -c shared_buffers=8MB -c dynamic_shared_memory_type=mmap"
        );
        let task = json!({"user": user, "stop": {"signal": "SIGINT"}, "resources": {"memory": "512Mi"}});
        amend(
            with_data(self.cluster.job("db", 1, &script), json!({"local": {}})),
            json!({}),
            task,
        )
    }

    /// Waits until it has started again and takes rows, and then looks for all of them.
    async fn is_whole_after(&self, what: &str, starts_before: usize) {
        println!("checking the rows after {what}");
        until("it has started", async || self.cluster.starts("db") > starts_before).await;
        let before = self.confirmed.lock().unwrap().len();
        until("it takes rows", async || {
            self.confirmed.lock().unwrap().len() > before + 2
        })
        .await;
        let confirmed = self.confirmed.lock().unwrap().clone();
        let rows = self.client.ask("select n from rows").await.unwrap();
        let rows = BTreeSet::from_iter(rows.lines().map(|row| row.parse::<u64>().unwrap()));
        assert!(
            confirmed.is_subset(&rows),
            "{what} lost {:?}",
            Vec::from_iter(confirmed.difference(&rows))
        );
    }

    async fn survives(&mut self, what: &str, event: impl AsyncFnOnce(&mut Self)) {
        let starts = self.cluster.starts("db");
        event(self).await;
        self.is_whole_after(what, starts).await;
    }

    async fn reboot(&mut self) {
        let cluster = &mut self.cluster;
        let others = [cluster.servers[0].process.pid(), cluster.agents[1].pid()];
        cluster.agents[0].kill();
        until("the machine is off", async || {
            let is_on_first = |pid: &u32| {
                let line = std::fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
                !others.contains(pid) && !String::from_utf8_lossy(&line).contains("node-1")
            };
            cluster
                .sandbox
                .processes()
                .into_iter()
                .filter(is_on_first)
                .map(|pid| send_signal(pid, Signal::KILL))
                .count()
                == 0
        })
        .await;
        cluster.agents[0].start();
    }

    /// Returns whether the kill came while the files were being copied.
    async fn move_and_kill(&mut self, (from, to): (usize, usize), party: &str) -> bool {
        let cluster = &mut self.cluster;
        let source = cluster.folder_on(&format!("node-{from}")).await;
        let copy = cluster.folder_on(&format!("node-{to}")).await;
        let order = ["volume", "move", VOLUME, "--to", &format!("node-{to}")];
        let mut orchctl = Process::spawn(
            &cluster.sandbox,
            Site::Loopback,
            "move",
            cluster.orchctl_command(&order),
        );
        until("the copy has begun", async || copy.join("data/base/1").exists()).await;
        let victim = match party {
            "the source" => &mut cluster.agents[from],
            "the destination" => &mut cluster.agents[to],
            "the server" => &mut cluster.servers[0].process,
            _ => &mut orchctl,
        };
        victim.kill();
        let was_copying = is_unproven(&copy);
        assert!(!was_copying || source.join("data/PG_VERSION").exists());
        victim.start();
        assert!(orchctl.exit().await.success(), "{}", orchctl.output());
        until("the source is erased", async || !source.exists()).await;
        was_copying
    }
}

fn is_unproven(folder: &Path) -> bool {
    std::fs::read_to_string(folder.join("record.json"))
        .unwrap()
        .contains(r#""isProven":false"#)
}

#[tokio::test]
#[ignore = "needs root and PostgreSQL"]
async fn every_committed_row_outlasts_crashes_updates_and_moves() {
    let mut cluster = Cluster::with_agents(0).await;
    for _ in 0..2 {
        cluster.add_agent_with(&["--allow-user", "default/nobody"]).await;
    }
    let installed = std::fs::read_dir("/usr/lib/postgresql")
        .unwrap()
        .map(|version| version.unwrap().path().join("bin"));
    let programs = installed.filter(|folder| folder.join("initdb").exists()).max().unwrap();
    let client = Client {
        programs,
        port: Site::Loopback.listen_address(5432).port(),
    };
    let mut db = Database {
        cluster,
        client: client.clone(),
        confirmed: Arc::default(),
    };
    let writing = tokio::spawn(client.write(db.confirmed.clone()));

    db.survives("its first start", async |db| {
        drop(db.cluster.admin.create(&db.job("nobody")).await.unwrap())
    })
    .await;
    db.cluster.job_turns("db", ConditionType::Ready).await;
    for _ in 0..3 {
        db.survives("a crash", async |db| {
            let runs = async || db.cluster.phases("db").await.last() == Some(&orch_api::Phase::Running);
            until("the cluster knows its process", runs).await;
            db.cluster.kill_tasks("spec.job=db").await
        })
        .await;
    }
    db.survives("a reboot", Database::reboot).await;
    db.survives("an update", async |db| {
        db.cluster
            .admin
            .patch::<Job>(&key("db"), &json!({"spec": db.job("").spec}))
            .await
            .unwrap();
    })
    .await;
    db.survives("a stop and a start", async |db| {
        db.cluster.says("stop db").await;
        db.cluster.says("start db").await;
    })
    .await;
    db.survives("delete and apply", async |db| {
        db.cluster.says("delete job db").await;
        db.cluster.admin.create(&db.job("")).await.unwrap();
    })
    .await;
    db.survives("a drain with a move", async |db| {
        db.cluster.says("drain node-0 --wait=false").await;
        db.cluster
            .drain_says("node-0", &format!("`orchctl volume move {VOLUME} --to NODE"))
            .await;
        let source = db.cluster.folder_on("node-0").await;
        db.cluster.says(&format!("volume move {VOLUME} --to node-1")).await;
        db.cluster.says("drain node-0").await;
        until("the source is erased", async || !source.exists()).await;
        db.cluster.says("uncordon node-0").await;
    })
    .await;

    let mut way = (1, 0);
    for party in ["the source", "the destination", "the server", "orchctl"] {
        // On a fast machine the copy may be over before the kill, which then proves nothing.
        let mut was_copying = false;
        for _ in 0..5 {
            let what = format!("a move in which {party} is killed");
            db.survives(&what, async |db| was_copying = db.move_and_kill(way, party).await)
                .await;
            way = (way.1, way.0);
            if was_copying {
                break;
            }
        }
        assert!(was_copying, "every move was over before {party} was killed");
    }
    writing.abort();
    db.cluster.says("stop db").await;
}
