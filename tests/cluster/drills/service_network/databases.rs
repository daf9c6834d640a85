//! Real PostgreSQL and Redis, as `db:5432` and `redis:6379`.

use std::time::Instant;

use serde_json::Value;

use super::*;
use crate::network::engine::boxed;

async fn an_application_follows_its_databases(as_containers: bool) {
    let versions = std::fs::read_dir("/usr/lib/postgresql").unwrap();
    let home = versions
        .map(|entry| entry.unwrap().path())
        .max()
        .unwrap()
        .display()
        .to_string();
    let mut lab;
    if as_containers {
        let files = format!(
            "{home}/bin/initdb {home}/bin/postgres {home}/bin/psql {home}/lib/plpgsql.so {home}/lib/dict_snowball.so \
             /usr/share/postgresql /usr/bin/redis-server /usr/bin/redis-cli /etc/passwd /etc/group"
        );
        lab = Lab::with_engines(Sandbox::new(), 3, &files).await;
    } else {
        lab = Lab::without_agents(Sandbox::new(), 3).await;
        for host in 0..3 {
            lab.add_agent(host, &["--allow-privileged", "--docker", "off"]).await;
        }
    }
    let server = |name: &str, number: u16, script: &str| {
        let elsewhere = json!({"attribute": "node.name", "operator": "!=", "value": "node-0"});
        let group = json!({
            "constraints": [elsewhere], "exclusive": true,
            "ports": [{"name": name, "containerPort": number}], "services": [{"name": name, "port": name}],
            "checks": [{"name": "up", "port": name, "tcp": {}, "interval": "200ms"}],
        });
        job(name, script, group)
    };
    let postgres = format!(
        "cd $ORCH_LOCAL_DIR; {home}/bin/initdb -D data -A trust --no-sync && echo host all all all trust >> data/pg_hba.conf && \
         exec {home}/bin/postgres -D data -h '*' -k '' -c shared_buffers=8MB -c dynamic_shared_memory_type=mmap"
    );
    let mut db = server("db", 5432, &postgres);
    let task = &mut db["spec"]["groups"][0]["tasks"][0];
    task["user"] = "postgres".into();
    task["resources"] = json!({"memory": "512Mi"});
    let redis = server(
        "redis",
        6379,
        "exec /usr/bin/redis-server --protected-mode no --save ''",
    );
    let as_wanted = |job: Value| if as_containers { boxed(job) } else { apart(job) };
    lab.apply(&[db, redis, on_node(idler("app"), 0)].map(as_wanted)).await;

    let psql = format!("{home}/bin/psql -XAtq -U postgres");
    let large_replies = format!(
        "{psql} -h db -p 5432 -c \"select repeat('x', 5000000)\" | wc -c; \
         /usr/bin/redis-cli -h redis -p 6379 setrange large 4999999 x; /usr/bin/redis-cli -h redis get large | wc -c"
    );
    let has_large_replies = async || {
        lab.exec("app", &large_replies)
            .await
            .is_ok_and(|said| said == "5000001\n5000000\n5000001")
    };
    until("the application has its replies", has_large_replies).await;

    let app = pid_of(&lab.instance("app").await);
    let address = lab.resolve("app", "db.default").await;
    let old = lab.instance("db").await;
    lab.cluster
        .orchctl(&["drain", &old.spec.node_name, "--wait=false"])
        .await;
    let new = eventually("the database is healthy elsewhere", async || {
        let mut all = lab.instances("db").await.into_iter();
        all.find(|one| one.spec.node_name != old.spec.node_name && !one.status.services.is_empty())
    })
    .await;
    let healthy_at = Instant::now();
    let query = format!("nsenter --net=/proc/{app}/ns/net {psql} -h {address} -c 'select inet_server_addr()'");
    let answerer = eventually("a query succeeds", async || {
        let mut command = lab.cluster.sandbox.command("sh");
        command.args(["-c", &query]);
        run(command).await.ok()
    })
    .await;
    report("from healthy to the first query", healthy_at.elapsed(), seconds(1));
    assert_eq!(answerer.trim(), new.status.address.unwrap().to_string());
    until("the application has its replies", has_large_replies).await;
    assert_eq!(pid_of(&lab.instance("app").await), app);
}

#[tokio::test]
#[ignore = "needs root, nftables, busybox-static, PostgreSQL and redis-server"]
async fn processes_follow_their_databases() {
    an_application_follows_its_databases(false).await;
}

#[tokio::test]
#[ignore = "needs root, nftables, dockerd, busybox-static, PostgreSQL, redis-server and the machine to itself"]
async fn containers_follow_their_databases() {
    an_application_follows_its_databases(true).await;
}
