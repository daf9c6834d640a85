use futures::future::join_all;

use super::support::*;
use crate::backend::{Commit, Part};
use crate::pointer::Pointer;
use crate::tracker::swap_pointer;
use crate::*;

super::contract!(
    the_first_claim_pins_the_root_key,
    a_newer_format_is_refused_and_left_alone,
    everything_survives_reopening,
    a_new_pointer_fails_writes_and_watches_once,
);

async fn the_first_claim_pins_the_root_key(site: &Site) {
    let connection = site.connect().await;
    assert_eq!(connection.pinned_fingerprint().await, Ok(None));
    let offers = ["one", "two", "three", "four"];
    let claims = join_all(offers.map(|offer| connection.claim(offer))).await;
    let pinned = connection.pinned_fingerprint().await.unwrap().unwrap();
    for (offer, claim) in offers.into_iter().zip(claims) {
        let refusal = StoreError::WrongRootKey {
            pinned: pinned.clone(),
            offered: offer.to_owned(),
        };
        assert_eq!(claim.err(), (offer != pinned).then_some(refusal));
    }
    connection.claim(&pinned).await.unwrap();
}

async fn a_newer_format_is_refused_and_left_alone(site: &Site) {
    let connection = site.connect().await;
    let writes = vec![(
        connection.layout.pointer.clone(),
        Some(r#"{"format":2,"all":"different"}"#.into()),
    )];
    let parts = vec![Part {
        comparisons: Vec::new(),
        writes,
    }];
    let commit = Commit {
        expected_pointer: None,
        lowest_head: 0,
        highest_head: None,
        parts,
    };
    let written = connection.backend.commit(commit).await.unwrap();

    let refusal = StoreError::NewerFormat { found: 2, supported: 1 };
    assert_eq!(connection.pinned_fingerprint().await, Err(refusal.clone()));
    assert_eq!(connection.claim(FINGERPRINT).await.err(), Some(refusal));
    assert_eq!(connection.backend.state().await.unwrap().head, written.revision);
}

async fn everything_survives_reopening(site: &Site) {
    let store = site.store().await;
    let versions = commit(&store, always([put("a", "1"), put("b", "2"), put("c", "3")]))
        .await
        .unwrap();
    commit(&store, always([delete("a")])).await.unwrap();
    let before = records(&store, "").await;
    let latest = store.latest().await.unwrap();
    drop(store);

    let store = site.store().await;
    assert_eq!(
        (records(&store, "").await, store.latest().await.unwrap()),
        (before, latest)
    );
    assert!(
        commit(&store, when("b", Some(versions[1]), [put("b", "4")]))
            .await
            .unwrap()[0]
            > latest
    );
    assert_eq!(keys(&catch_up(&store, &mut store.watch(latest)).await), ["b"]);
}

async fn a_new_pointer_fails_writes_and_watches_once(site: &Site) {
    let connection = site.connect().await;
    let store = connection.claim(FINGERPRINT).await.unwrap();
    let mut watch = store.watch(store.latest().await.unwrap());
    let old = set(&store, "a", "1").await;
    catch_up(&store, &mut watch).await;

    let flip = async |generation| {
        let (epoch, head) = store.tracker.read().await.unwrap();
        let next = Pointer {
            generation,
            ..epoch.pointer.clone()
        }
        .raised_above(epoch.end_of(head));
        swap_pointer(
            &*connection.backend,
            &connection.layout,
            Some(epoch.stored_pointer.clone()),
            None,
            &next,
        )
        .await
        .unwrap()
    };
    flip(1).await;
    assert_eq!(watch.next().await, Err(StoreError::Replaced));
    assert_eq!(commit(&store, always([put("b", "2")])).await, Err(StoreError::Replaced));
    assert_eq!(
        commit(&store, when("a", Some(old), [put("b", "2")])).await,
        Err(StoreError::Conflict)
    );
    assert_eq!(store.watch(old).next().await, Err(StoreError::Replaced));

    let renumbered = records(&store, "a").await[0].version;
    assert!(renumbered > old);
    let mut watch = store.watch(store.latest().await.unwrap());
    commit(&store, when("a", Some(renumbered), [put("c", "3")]))
        .await
        .unwrap();
    assert_eq!(keys(&catch_up(&store, &mut watch).await), ["c"]);
    assert_eq!(contents(&store).await, "a=1 c=3");

    flip(2).await;
    assert_eq!(contents(&store).await, "");
    assert_eq!(watch.next().await, Err(StoreError::Replaced));
}

#[test]
fn the_stored_format_is_stable() {
    let stored = r#"{"format":1,"generation":3,"epochBase":1048576,"rootKeyFingerprint":"f"}"#;
    assert_eq!(Pointer::decode(stored.as_bytes()).unwrap().encode(), stored);
    assert_eq!(envelope::wrap(258, b"value"), b"\x01\x01\x02value"[..]);
    let layout = layout::Layout::new("east").unwrap();
    assert_eq!(
        [layout.data(3), layout.head, layout.pointer],
        ["/orch/east/data/3/", "/orch/east/head", "/orch/east/pointer"]
    );
}

#[test]
fn damaged_records_are_errors() {
    let huge_base = r#"{"format":1,"generation":1,"epochBase":18446744073709551615,"rootKeyFingerprint":"f"}"#;
    for stored in ["", "{}", r#"{"format":1}"#, huge_base] {
        assert!(
            matches!(Pointer::decode(stored.as_bytes()), Err(StoreError::Corrupt(_))),
            "{stored}"
        );
    }
    for stored in [&b""[..], b"\x01\x00", b"\x02\x00\x00", b"\x01\xff\xff"] {
        assert!(
            matches!(envelope::open("key", &stored.into()), Err(StoreError::Corrupt(_))),
            "{stored:?}"
        );
    }
}

#[tokio::test]
async fn senseless_options_are_refused() {
    for region in ["", "a/b", &"r".repeat(64)] {
        let opened = Connection::open(Site::embedded().location(), region).await;
        assert!(matches!(opened, Err(StoreError::Invalid(_))), "{region}");
    }
    let at = |endpoint: &str| EtcdOptions {
        endpoints: vec![endpoint.to_owned()],
        ..EtcdOptions::default()
    };
    let folder = tempfile::tempdir().unwrap();
    for options in [
        EtcdOptions::default(),
        at("127.0.0.1:1"),
        at("http://not a host"),
        at("https://127.0.0.1:1"),
        EtcdOptions {
            ca_file: Some(folder.path().join("missing")),
            ..at("https://127.0.0.1:1")
        },
        EtcdOptions {
            key_file: Some(folder.path().join("alone")),
            ..at("https://127.0.0.1:1")
        },
    ] {
        let opened = Connection::open(Location::Etcd(options.clone()), "test").await;
        assert!(matches!(opened, Err(StoreError::Invalid(_))), "{options:?}");
    }
}
