//! Tasks query PostgreSQL with logins that Vault leases, while everything around them fails.

use std::collections::BTreeSet;
use std::time::Instant;

use orch_api::ConditionType;
use serde_json::json;

use crate::harness::*;
use crate::vault::VaultServer;
use crate::vault::postgres::Postgres;

/// In seconds.
const TTL: u64 = 12;

async fn stage(count: u32, max_ttl: u64) -> (Postgres, VaultServer, Cluster) {
    let cluster = Cluster::with_agents(1).await;
    let vault = cluster.add_vault().await;
    // So that the token too needs renewing all the time.
    vault
        .write(
            "auth/jwt-orch/role/workloads",
            json!({"role_type": "jwt", "token_period": TTL}),
        )
        .await;
    let postgres = Postgres::start(&cluster.sandbox, &vault).await;
    postgres.add_role(&vault, "shop", TTL, max_ttl).await;
    cluster
        .admin
        .create(&postgres.client(&cluster, "shop", count))
        .await
        .unwrap();
    cluster.job_turns("shop", ConditionType::Ready).await;
    (postgres, vault, cluster)
}

fn assert_none_failed(postgres: &Postgres) {
    let queries = postgres.queries();
    let failed = Vec::from_iter(queries.iter().filter(|query| !query.has_worked));
    assert!(failed.is_empty(), "{failed:?}");
}

/// Waits until the lease has just been renewed, as it must have been since whatever happened before.
async fn is_renewed(vault: &VaultServer) {
    let expiry = async || {
        let root = &vault.root_token;
        let leases = vault
            .ask(root, "LIST", "sys/leases/lookup/database/creds/default_shop", None)
            .await
            .ok()?;
        let id = format!("database/creds/default_shop/{}", leases["data"]["keys"][0].as_str()?);
        let about = vault
            .ask(root, "PUT", "sys/leases/lookup", Some(&json!({"lease_id": id})))
            .await
            .ok()?;
        Some(about["data"]["expire_time"].clone())
    };
    let old = eventually("Vault knows the lease", expiry).await;
    until("the lease is renewed", async || {
        expiry().await.is_some_and(|new| new != old)
    })
    .await;
}

#[tokio::test]
#[ignore = "needs root, vault and PostgreSQL"]
async fn a_leased_login_and_its_task_outlast_every_outage() {
    let (postgres, mut vault, mut cluster) = stage(1, 3600).await;
    let users = postgres.users().await;
    let tasks = cluster.allocations("shop").await.remove(0).status.tasks;

    cluster.agents[0].kill();
    cluster.agents[0].start();
    is_renewed(&vault).await;
    vault.crash_and_return().await;
    is_renewed(&vault).await;
    vault.seal().await;
    throughout(seconds(TTL / 2), async || assert_none_failed(&postgres)).await;
    vault.unseal().await;
    is_renewed(&vault).await;
    // For longer than the lease, and with an agent that has never heard from the API.
    cluster.servers[0].process.kill();
    cluster.agents[0].kill();
    cluster.agents[0].start();
    throughout(seconds(TTL + 1), async || assert_none_failed(&postgres)).await;
    cluster.start_servers().await;
    is_renewed(&vault).await;

    assert_none_failed(&postgres);
    assert_eq!((users.len(), postgres.users().await), (1, users.clone()));
    assert_eq!((cluster.starts("shop"), vault.tokens().await), (1, 1));
    assert!(is_alive(tasks[0].pid.unwrap()));
    println!("{} queries, of which none failed", postgres.queries().len());

    cluster.orchctl(&["stop", "shop"]).await;
    let stopped = Instant::now();
    until("the login is gone", async || postgres.users().await.is_empty()).await;
    report(
        "from the stop until the login is revoked",
        stopped.elapsed(),
        seconds(5),
    );
}

async fn each_changes_its_login(postgres: &Postgres, count: u32) {
    until("each has a second login", async || {
        let queries = postgres.queries();
        let users = |instance| {
            BTreeSet::from_iter(
                queries
                    .iter()
                    .filter(|query| query.instance == instance)
                    .map(|query| &query.user),
            )
        };
        (0..count).all(|instance| users(instance).len() >= 2)
    })
    .await;
}

#[tokio::test]
#[ignore = "needs root, vault and PostgreSQL"]
async fn at_their_maximum_age_logins_are_replaced_in_turn() {
    let (postgres, _vault, cluster) = stage(3, 2 * TTL).await;
    let first = postgres.users().await;
    each_changes_its_login(&postgres, 3).await;
    let allocations = eventually("each has had a turn", async || {
        let allocations = cluster.allocations("shop").await;
        allocations
            .iter()
            .all(|one| one.status.restart_done == 1 && one.status.ready)
            .then_some(allocations)
    })
    .await;
    let mut starts = Vec::from_iter(allocations.iter().map(|one| one.status.tasks[0].started_at.unwrap()));
    starts.sort();
    assert!(
        starts.windows(2).all(|pair| pair[1].since(pair[0]) >= seconds(1)),
        "{starts:?}"
    );
    until("the first logins have run out", async || {
        postgres.users().await.is_disjoint(&first)
    })
    .await;
    assert_none_failed(&postgres);
    println!("{} queries, of which none failed", postgres.queries().len());

    cluster.orchctl(&["stop", "shop"]).await;
    let stopped = Instant::now();
    until("the logins are gone", async || postgres.users().await.is_empty()).await;
    report(
        "from the stop until the logins are revoked",
        stopped.elapsed(),
        seconds(5),
    );
}

#[tokio::test]
#[ignore = "needs root, vault and PostgreSQL"]
async fn with_no_control_plane_a_login_is_still_replaced_before_its_end() {
    let (postgres, _vault, mut cluster) = stage(2, TTL).await;
    let first = postgres.users().await;
    cluster.servers[0].process.kill();
    each_changes_its_login(&postgres, 2).await;
    until("the first logins have run out", async || {
        postgres.users().await.is_disjoint(&first)
    })
    .await;
    assert_none_failed(&postgres);
}
