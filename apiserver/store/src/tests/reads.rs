use futures::FutureExt;

use super::support::*;
use crate::*;

super::contract!(
    a_scan_is_one_snapshot_despite_writes,
    a_scan_copes_with_large_values_after_small_ones,
    a_watch_resumes_anywhere_in_a_commit,
    a_watch_can_be_cancelled_at_any_moment,
    a_watch_reaches_the_barrier_after_commits_that_changed_nothing,
    compaction_ends_only_the_watches_behind_it,
    a_watch_from_another_epoch_or_the_future_must_scan_again,
);

async fn a_scan_is_one_snapshot_despite_writes(site: &Site) {
    let store = site.store().await;
    let key = |n: usize| format!("item/{n:04}");
    store
        .commit((0..1500).map(|n| always([put(key(n), vec![1; 2000])])).collect())
        .await;
    commit(
        &store,
        always(["item", "item.", "item0", "item/é"].map(|key| put(key, vec![1; 2000]))),
    )
    .await
    .unwrap();

    let mut scan = store.scan("item/").await.unwrap();
    assert_eq!(store.latest().await, Ok(scan.version()));
    let mut seen = Vec::new();
    let mut pages = 0;
    loop {
        let meddling = [
            put(key(1499 - pages), "new"),
            delete(&key(1400 - pages)),
            put(key(2000 + pages), "new"),
        ];
        commit(&store, always(meddling)).await.unwrap();
        pages += 1;
        let Some(page) = scan.next_page().await.unwrap() else {
            break;
        };
        assert!(
            page.iter()
                .all(|record| record.value.len() == 2000 && record.version <= scan.version())
        );
        seen.extend(page.into_iter().map(|record| record.key));
    }
    assert!(pages > 2);
    assert_eq!(
        seen,
        (0..1500).map(key).chain(["item/é".to_owned()]).collect::<Vec<_>>()
    );
    assert_eq!(scan.next_page().await, Ok(None));
    assert_eq!(
        catch_up(&store, &mut store.watch(scan.version())).await.len(),
        3 * pages
    );
    assert_eq!(records(&store, "nothing/").await, []);
}

async fn a_scan_copes_with_large_values_after_small_ones(site: &Site) {
    let store = site.store().await;
    let small = (0..20).map(|n| always([put(format!("a{n:02}"), "")]));
    let large = (0..40).map(|n| always([put(format!("b{n:02}"), vec![n; 1 << 20])]));
    assert!(
        store
            .commit(small.chain(large).collect())
            .await
            .iter()
            .all(Result::is_ok)
    );
    let records = records(&store, "").await;
    assert_eq!(records.len(), 60);
    assert!(
        records[20..]
            .iter()
            .zip(0..)
            .all(|(record, n)| record.value == vec![n; 1 << 20])
    );
}

async fn a_watch_resumes_anywhere_in_a_commit(site: &Site) {
    let store = site.store().await;
    commit(&store, always(["x", "y", "z"].map(|key| put(key, "old"))))
        .await
        .unwrap();
    let start = store.latest().await.unwrap();
    let answers = store
        .commit(vec![
            when("missing", Some(start), [put("never", ""), put("nor this", "")]),
            always([delete("x"), put("a", "1"), delete("absent"), delete("y")]),
            when("missing", Some(start), [put("not either", "")]),
            always([delete("z"), put("b", "2")]),
        ])
        .await;
    let mut versions: Vec<_> = answers.into_iter().flatten().flatten().collect();
    assert_eq!(
        Ok(versions.remove(2)),
        store.latest().await,
        "deleting an absent key is no change"
    );
    versions.push(set(&store, "c", "3").await);

    let changes = catch_up(&store, &mut store.watch(start)).await;
    assert_eq!(keys(&changes), ["x", "a", "y", "z", "b", "c"]);
    assert_eq!(
        changes.iter().map(|change| change.version).collect::<Vec<_>>(),
        versions
    );
    assert!(versions.is_sorted_by(|earlier, later| earlier < later));
    for (index, version) in versions.into_iter().enumerate() {
        assert_eq!(catch_up(&store, &mut store.watch(version)).await, changes[index + 1..]);
    }
    let surviving = changes.into_iter().filter_map(|Change { key, value, version }| {
        Some(Record {
            key,
            value: value?,
            version,
        })
    });
    assert_eq!(records(&store, "").await, surviving.collect::<Vec<_>>());
}

async fn a_watch_can_be_cancelled_at_any_moment(site: &Site) {
    let store = site.store().await;
    let mut watch = store.watch(store.latest().await.unwrap());
    let writer = tokio::spawn(async move {
        let mut versions = Vec::new();
        for _ in 0..50 {
            versions.push(set(&store, "key", "").await);
        }
        versions
    });
    let mut seen = Vec::new();
    while seen.len() < 50 {
        match watch.next().now_or_never() {
            Some(step) => seen.extend(step.unwrap().changes.iter().map(|change| change.version)),
            None => tokio::task::yield_now().await,
        }
    }
    assert_eq!(seen, writer.await.unwrap());
}

async fn a_watch_reaches_the_barrier_after_commits_that_changed_nothing(site: &Site) {
    let store = site.store().await;
    let mut watch = store.watch(store.latest().await.unwrap());
    set(&store, "a", "").await;
    commit(&store, when("a", None, [put("b", "")])).await.unwrap_err();
    commit(&store, always([delete("absent")])).await.unwrap();
    assert_eq!(keys(&catch_up(&store, &mut watch).await), ["a"]);
}

async fn compaction_ends_only_the_watches_behind_it(site: &Site) {
    let store = site.store().await;
    set(&store, "a", "").await;
    let before_deletion = store.latest().await.unwrap();
    commit(&store, always([delete("a")])).await.unwrap();
    let after_deletion = store.latest().await.unwrap();
    let middle = commit(&store, always([put("b", ""), put("c", "")])).await.unwrap()[0];

    for through in [middle, middle, before_deletion, Version(0)] {
        store.compact(through).await.unwrap();
    }
    let mut behind = store.watch(before_deletion);
    assert_eq!(behind.next().await, Err(StoreError::Compacted));
    assert_eq!(behind.next().await, Err(StoreError::Compacted));
    assert_eq!(
        keys(&catch_up(&store, &mut store.watch(after_deletion)).await),
        ["b", "c"]
    );
    assert_eq!(keys(&catch_up(&store, &mut store.watch(middle)).await), ["c"]);

    let latest = store.latest().await.unwrap();
    store.compact(Version(u64::MAX)).await.unwrap();
    set(&store, "d", "").await;
    assert_eq!(keys(&catch_up(&store, &mut store.watch(latest)).await), ["d"]);
    assert_eq!(contents(&store).await, "b= c= d=");
}

async fn a_watch_from_another_epoch_or_the_future_must_scan_again(site: &Site) {
    let store = site.store().await;
    for after in [0, store.latest().await.unwrap().0 + 1, u64::MAX] {
        assert_eq!(
            store.watch(Version(after)).next().await,
            Err(StoreError::Replaced),
            "{after}"
        );
    }
}
