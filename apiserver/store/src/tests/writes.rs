use futures::{FutureExt, future::join_all};

use super::support::*;
use crate::*;

super::contract!(
    a_write_needs_its_conditions,
    each_transaction_of_a_call_stands_or_falls_alone,
    racing_updates_lose_nothing,
    a_deposed_writer_commits_nothing_after_the_fence_moves,
    the_limits_are_exact,
    a_small_write_passes_a_bulk_load,
    a_dropped_commit_tears_nothing,
);

async fn a_write_needs_its_conditions(site: &Site) {
    let store = site.store().await;
    let first = commit(&store, when("a", None, [put("a", "1")])).await.unwrap()[0];
    let second = commit(&store, when("a", Some(first), [put("a", "2")])).await.unwrap()[0];
    assert!(first < second && second.0 < 1 << 63);

    let base = store.tracker.epoch().pointer.epoch_base;
    for (case, key, version) in [
        ("present", "a", None),
        ("outdated", "a", Some(first)),
        ("absent", "b", Some(second)),
        ("from an earlier epoch", "b", Some(Version(7))),
        ("revision 0 is not absence", "b", Some(Version(base))),
        ("out of range", "b", Some(Version(u64::MAX))),
    ] {
        assert_eq!(
            commit(&store, when(key, version, [put("c", "3")])).await,
            Err(StoreError::Conflict),
            "{case}"
        );
    }
    assert_eq!(commit(&store, when("a", Some(second), [])).await, Ok(vec![]));
    assert_eq!(contents(&store).await, "a=2");

    commit(&store, when("a", Some(second), [delete("a")])).await.unwrap();
    commit(&store, when("a", None, [put("a", "")])).await.unwrap();
    assert_eq!(contents(&store).await, "a=");
}

async fn each_transaction_of_a_call_stands_or_falls_alone(site: &Site) {
    let store = site.store().await;
    set(&store, "taken", "0").await;
    let mut half_true = when("b", None, [put("b", "2"), delete("taken")]);
    half_true.conditions.push(Condition {
        key: "taken".to_owned(),
        version: None,
    });
    let twice = always([put("d", "4"), delete("d")]);
    let answers = store
        .commit(vec![always([put("a", "1")]), half_true, twice, always([put("c", "3")])])
        .await;
    assert!(matches!(
        answers[..],
        [Ok(_), Err(StoreError::Conflict), Err(StoreError::Invalid(_)), Ok(_)]
    ));
    assert_eq!(contents(&store).await, "a=1 c=3 taken=0");

    let answers = store.commit(vec![when("once", None, [put("once", "x")]); 200]).await;
    assert_eq!(answers.iter().filter(|answer| answer.is_ok()).count(), 1);
    assert_eq!(
        answers
            .iter()
            .filter(|answer| **answer == Err(StoreError::Conflict))
            .count(),
        199
    );
    assert_eq!(store.commit(Vec::new()).await, []);
}

async fn racing_updates_lose_nothing(site: &Site) {
    let store = site.store().await;
    set(&store, "count", "").await;
    let increment = async || loop {
        let Record { value, version, .. } = records(&store, "count").await.remove(0);
        match commit(
            &store,
            when("count", Some(version), [put("count", vec![0; value.len() + 1])]),
        )
        .await
        {
            Err(StoreError::Conflict) => {}
            answer => return answer.unwrap(),
        }
    };
    join_all((0..20).map(|_| increment())).await;
    assert_eq!(records(&store, "count").await[0].value.len(), 20);
}

async fn a_deposed_writer_commits_nothing_after_the_fence_moves(site: &Site) {
    let store = site.store().await;
    let term = set(&store, "fence", "1").await;
    let mut transactions: Vec<_> = (0..400)
        .map(|n| when("fence", Some(term), [put(format!("k{n}"), "")]))
        .collect();
    transactions.insert(100, always([put("fence", "2")]));
    let mut answers = store.commit(transactions).await;
    let deposed = answers.remove(100).unwrap()[0];
    assert!(answers.into_iter().flatten().all(|versions| versions[0] < deposed));
}

async fn the_limits_are_exact(site: &Site) {
    let store = connect(site.location(), &"r".repeat(63))
        .await
        .claim(&"f".repeat(256))
        .await
        .unwrap();
    let widest = |name: usize, count: usize| {
        let keys = || (0..count).map(|n| format!("{name:03}/{n:02}"));
        let conditions = keys().map(|key| Condition { key, version: None }).collect();
        Transaction {
            conditions,
            operations: keys().map(|key| put(key, "")).collect(),
        }
    };
    let heaviest = |extra: usize| {
        let mut transaction = widest(0, MAX_OPERATIONS);
        let room = MAX_TRANSACTION_BYTES - transaction.keys().map(str::len).sum::<usize>();
        transaction.operations[0] = put("000/00", vec![1; room + extra]);
        transaction
    };
    let many_conditions = Transaction {
        operations: Vec::new(),
        ..widest(1, MAX_OPERATIONS + 1)
    };
    for (transaction, expected) in [
        (heaviest(1), "bytes"),
        (widest(1, MAX_OPERATIONS + 1), "operations"),
        (many_conditions, "conditions"),
    ] {
        let answer = commit(&store, transaction).await;
        assert!(
            matches!(answer, Err(StoreError::TooLarge { unit, .. }) if unit == expected),
            "{answer:?}"
        );
    }
    commit(&store, heaviest(0)).await.unwrap();

    // The widest transaction among as many others as fit, and more puts than a commit has positions for.
    let mixed = (1..300).map(|name| widest(name, if name % 50 == 1 { MAX_OPERATIONS } else { 1 }));
    let mut versions: Vec<_> = store
        .commit(mixed.collect())
        .await
        .into_iter()
        .flat_map(Result::unwrap)
        .collect();
    let plain = (300..370).map(|name| always(widest(name, MAX_OPERATIONS).operations));
    versions.extend(store.commit(plain.collect()).await.into_iter().flat_map(Result::unwrap));
    let scanned: Vec<_> = records(&store, "").await[MAX_OPERATIONS..]
        .iter()
        .map(|record| record.version)
        .collect();
    assert_eq!(scanned, versions);
    assert_eq!(
        versions.iter().collect::<std::collections::HashSet<_>>().len(),
        versions.len()
    );
}

async fn a_small_write_passes_a_bulk_load(site: &Site) {
    let store = site.store().await;
    let bulk = (0..100)
        .map(|n| always([put(format!("bulk/{n}"), vec![0; 100_000])]))
        .collect();
    let (bulk, small) = tokio::join!(store.commit(bulk), set(&store, "lease", "renewed"));
    let ahead = bulk
        .into_iter()
        .filter(|answer| answer.as_ref().unwrap()[0] < small)
        .count();
    assert!(ahead < 50, "{ahead} of 100 went first");
}

async fn a_dropped_commit_tears_nothing(site: &Site) {
    let store = site.store().await;
    let pair = |n| {
        always([
            put(format!("pair/{n}/a"), vec![0; 50_000]),
            put(format!("pair/{n}/b"), ""),
        ])
    };
    for round in 0..5 {
        assert!(
            store
                .commit((0..60).map(|n| pair(round * 60 + n)).collect())
                .now_or_never()
                .is_none()
        );
    }
    assert!(
        store
            .commit((300..360).map(pair).collect())
            .await
            .iter()
            .all(Result::is_ok)
    );
    assert_eq!(records(&store, "pair/").await.len() % 2, 0);
}
