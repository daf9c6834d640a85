use bytes::Bytes;

use super::support::*;
use crate::*;

super::contract!(
    a_generation_appears_whole_and_the_old_one_is_swept,
    an_abandoned_generation_changes_nothing,
    a_rewound_store_serves_nothing_until_it_is_replaced,
);

/// The keys of the region, less the pointer and the head.
async fn stored_keys(store: &Store) -> usize {
    let (_, pages) = store
        .tracker
        .backend
        .snapshot(store.tracker.layout.root.clone())
        .await
        .unwrap();
    futures::TryStreamExt::try_concat(pages).await.unwrap().len() - 2
}

async fn a_generation_appears_whole_and_the_old_one_is_swept(site: &Site) {
    let store = site.store().await;
    let old = set(&store, "old", "1").await;
    let mut watch = store.watch(old);
    let mut staging = store.stage().await.unwrap();
    for index in 0..5000 {
        staging.put(&format!("new/{index}"), "x".into()).await.unwrap();
    }
    staging
        .put("z", vec![0; MAX_TRANSACTION_BYTES - 1].into())
        .await
        .unwrap();
    set(&store, "meanwhile", "2").await;
    assert_eq!(contents(&store).await, "meanwhile=2 old=1");
    assert_eq!(keys(&catch_up(&store, &mut watch).await), ["meanwhile"]);

    // As from a cluster whose clock was ahead.
    let before = Version(store.latest().await.unwrap().0 + (1 << 50));
    staging.publish(before).await.unwrap();
    while watch.next().await != Err(StoreError::Replaced) {}
    let versions: std::collections::BTreeSet<_> = records(&store, "").await.iter().map(|one| one.version).collect();
    assert_eq!(versions.len(), 5001);
    assert!(versions.iter().all(|version| *version > before));
    store.sweep().await.unwrap();
    assert_eq!(stored_keys(&store).await, 5001);
}

async fn an_abandoned_generation_changes_nothing(site: &Site) {
    let store = site.store().await;
    set(&store, "old", "1").await;
    let large = Bytes::from(vec![0; 1 << 20]);
    let mut stalled = store.stage().await.unwrap();
    for key in ["a", "b"] {
        stalled.put(key, large.clone()).await.unwrap();
    }
    assert!(stored_keys(&store).await > 2);
    store.sweep().await.unwrap();
    assert_eq!(stalled.publish(Version(0)).await, Err(StoreError::Busy));
    assert_eq!(
        (contents(&store).await.as_str(), stored_keys(&store).await),
        ("old=1", 1)
    );

    // One that keeps moving is not displaced.
    let mut moving = store.stage().await.unwrap();
    let keep_moving = async {
        for index in 0.. {
            moving.put(&index.to_string(), vec![0; 300_000].into()).await.unwrap();
            tokio::time::sleep(std::time::Duration::from_millis(50)).await;
        }
    };
    tokio::select! {
        rival = store.stage() => assert_eq!(rival.err(), Some(StoreError::Busy)),
        () = keep_moving => {}
    }
}

async fn a_rewound_store_serves_nothing_until_it_is_replaced(site: &Site) {
    let store = site.store().await;
    let seen = set(&store, "a", "1").await;
    assert_eq!(store.recall(seen).await, Ok(false));
    let lost = Version(seen.0 + (1 << 50));
    assert_eq!(store.recall(lost).await, Ok(true));
    drop(store);

    let store = site.store().await;
    store.found_rewound().await;
    assert!(matches!(
        commit(&store, always([put("b", "2")])).await,
        Err(StoreError::Unavailable(_))
    ));
    assert!(matches!(store.latest().await, Err(StoreError::Unavailable(_))));
    assert!(matches!(store.scan("").await, Err(StoreError::Unavailable(_))));
    accept_rewind(&store).await;
    assert_eq!(contents(&store).await, "a=1");
    assert!(records(&store, "a").await[0].version > lost);
    assert_eq!(store.recall(lost).await, Ok(false));
}
