use std::time::{Duration, Instant};

use rustix::process::Signal;

use super::etcd_process::EtcdCluster;
use super::support::*;
use crate::*;

/// Well below the 7 s that a lost request would wait for etcd's own timeout, with room for a split vote.
const FAILOVER_DEADLINE: Duration = Duration::from_secs(6);

/// Writes as a caller would, and returns how long that took.
async fn write_until_acknowledged(store: &Store, key: &str) -> Duration {
    let started = Instant::now();
    eventually(async || match commit(store, when(key, None, [put(key, "")])).await {
        Ok(_) | Err(StoreError::Conflict) => Some(started.elapsed()),
        Err(StoreError::OutcomeUnknown(_) | StoreError::Unavailable(_)) => None,
        Err(error) => panic!("{error}"),
    })
    .await
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs etcd"]
async fn writes_and_watches_outlive_any_one_member() {
    let mut cluster = EtcdCluster::start(3, &["--pre-vote"]).await;
    // Members are counted from the leader.
    for (case, in_use, victim, signal) in [
        ("the follower in use freezes", 1, 1, Signal::STOP),
        ("the leader in use freezes", 0, 0, Signal::STOP),
        ("the leader freezes behind the follower in use", 1, 0, Signal::STOP),
        ("the follower in use is killed", 1, 1, Signal::KILL),
        ("the leader in use is killed", 0, 0, Signal::KILL),
    ] {
        let leader = cluster.leader().await;
        let store = claim(
            cluster.options_starting_with((leader + in_use) % 3),
            &case.replace(' ', "-"),
        )
        .await;
        let mut watch = store.watch(store.latest().await.unwrap());
        set(&store, "before", "").await;
        in_time(catch_up(&store, &mut watch)).await;

        let victim = (leader + victim) % 3;
        cluster.signal(victim, signal);
        let started = Instant::now();
        let outage = write_until_acknowledged(&store, "during").await;
        // Any return to the bad member would fail one of these.
        for _ in 0..20 {
            set(&store, "after", "").await;
            store.latest().await.unwrap();
        }
        let changes = in_time(catch_up(&store, &mut watch)).await;
        println!(
            "{case}: writes resumed in {outage:.2?}, and the watch had caught up at {:.2?}",
            started.elapsed()
        );
        assert_eq!(keys(&changes), [&["during"][..], &["after"; 20]].concat(), "{case}");
        assert!(outage < FAILOVER_DEADLINE, "{case}: {outage:?}");

        if signal == Signal::KILL {
            cluster.kill(victim);
            cluster.run(victim);
        } else {
            cluster.signal(victim, Signal::CONT);
        }
        eventually(async || cluster.client(victim).await.put("healed", "", None).await.ok()).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs etcd"]
async fn a_slow_etcd_fails_no_commit() {
    let cluster = EtcdCluster::start(1, &[]).await;
    let store = claim(cluster.options(), "test").await;
    cluster.signal(0, Signal::STOP);
    let thaw = async {
        tokio::time::sleep(Duration::from_millis(2500)).await;
        cluster.signal(0, Signal::CONT);
    };
    let transactions = (0..1000).map(|n| always([put(n.to_string(), "")])).collect();
    let (answers, latest, ()) = tokio::join!(store.commit(transactions), store.latest(), thaw);
    assert_eq!(answers.into_iter().find_map(Result::err).or(latest.err()), None);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs etcd"]
async fn an_outage_is_reported_and_outlived() {
    let mut cluster = EtcdCluster::start(1, &[]).await;
    let store = claim(cluster.options(), "test").await;
    let mut watch = store.watch(store.latest().await.unwrap());
    set(&store, "before", "1").await;
    in_time(catch_up(&store, &mut watch)).await;

    cluster.kill(0);
    assert!(matches!(store.latest().await, Err(StoreError::Unavailable(_))));
    let answers = in_time(store.commit((0..5000).map(|n| always([put(n.to_string(), "")])).collect())).await;
    assert!(
        answers
            .iter()
            .all(|answer| matches!(answer, Err(StoreError::Unavailable(_))))
    );

    cluster.run(0);
    write_until_acknowledged(&store, "after").await;
    assert_eq!(keys(&in_time(catch_up(&store, &mut watch)).await), ["after"]);
    assert_eq!(contents(&store).await, "after= before=1");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs etcd"]
async fn a_write_that_could_not_connect_goes_to_another_member() {
    let mut cluster = EtcdCluster::start(3, &[]).await;
    let follower = (cluster.leader().await + 1) % 3;
    let store = claim(cluster.options_starting_with(follower), "test").await;
    cluster.kill(follower);
    // Nothing shows when the client has seen its connection close.
    tokio::time::sleep(Duration::from_millis(500)).await;
    set(&store, "a", "").await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs etcd"]
async fn regions_share_nothing() {
    let cluster = EtcdCluster::start(1, &[]).await;
    let quiet = claim(cluster.options(), "east").await;
    let busy = connect(Location::Etcd(cluster.options()), "east-2")
        .await
        .claim("another key")
        .await
        .unwrap();
    set(&quiet, "a", "quiet").await;
    let latest = quiet.latest().await.unwrap();

    commit(&busy, when("a", None, [put("a", "busy")])).await.unwrap();
    set(&busy, "b", "busy").await;
    busy.compact(busy.latest().await.unwrap()).await.unwrap();
    assert_eq!(quiet.latest().await, Ok(latest));
    assert_eq!(contents(&quiet).await, "a=quiet");

    set(&quiet, "c", "quiet").await;
    set(&busy, "d", "busy").await;
    assert_eq!(keys(&in_time(catch_up(&quiet, &mut quiet.watch(latest))).await), ["c"]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs etcd"]
async fn a_restored_etcd_begins_a_new_epoch() {
    let mut cluster = EtcdCluster::start(1, &[]).await;
    let store = claim(cluster.options(), "test").await;
    let peer = claim(cluster.options(), "test").await;
    let kept = set(&store, "a", "kept").await;
    cluster.save_snapshot();

    // The second restore also takes the pointer back.
    for _ in 0..2 {
        let mut watch = peer.watch(peer.latest().await.unwrap());
        let lost = set(&store, "a", "lost").await;
        in_time(catch_up(&peer, &mut watch)).await;
        cluster.restore_snapshot();
        eventually(async || cluster.client(0).await.put("unrelated", "", None).await.ok()).await;

        assert_eq!(
            commit(&store, always([put("b", "blind")])).await,
            Err(StoreError::Replaced)
        );
        assert_eq!(in_time(watch.next()).await, Err(StoreError::Replaced));
        assert!(matches!(peer.latest().await, Err(StoreError::Unavailable(_))));
        accept_rewind(&store).await;
        for old in [kept, lost] {
            assert_eq!(
                commit(&store, when("a", Some(old), [delete("a")])).await,
                Err(StoreError::Conflict)
            );
        }
        assert_eq!(contents(&peer).await, "a=kept");
        assert!(records(&store, "a").await[0].version > lost);
    }

    cluster.wipe();
    cluster.run(0);
    eventually(async || (store.latest().await == Err(StoreError::Erased)).then_some(())).await;
    claim(cluster.options(), "test").await;
    assert_eq!(contents(&store).await, "");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs etcd"]
async fn a_full_etcd_says_so_and_still_serves_reads() {
    let cluster = EtcdCluster::start(1, &["--quota-backend-bytes=4194304"]).await;
    let store = claim(cluster.options(), "test").await;
    let peer = claim(cluster.options(), "test").await;
    let value = |attempt: u32| format!("{attempt:010}").repeat(20_000);
    let mut attempt = 0;
    eventually(async || {
        attempt += 1;
        match commit(&store, always([put("large", value(attempt))])).await {
            Err(StoreError::Full) => Some(()),
            Ok(_) | Err(StoreError::OutcomeUnknown(_)) => None,
            Err(error) => panic!("{error}"),
        }
    })
    .await;
    assert!(
        records(&store, "large").await[0].value != value(attempt),
        "`Full` means not applied"
    );

    // The peer has not seen the last commit, just like a store whose own write crossed the quota and was applied.
    let try_peer = async || commit(&peer, always([put("late", value(0))])).await;
    assert!(matches!(try_peer().await, Err(StoreError::OutcomeUnknown(_))));
    assert_eq!(try_peer().await, Err(StoreError::Full));
    claim(cluster.options(), "test").await;

    store.compact(store.latest().await.unwrap()).await.unwrap();
    eventually(async || {
        cluster.control(&["defrag"], &[]);
        cluster.control(&["alarm", "disarm"], &[]);
        commit(&store, always([put("again", "")])).await.ok()
    })
    .await;
}
