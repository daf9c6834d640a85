//! From a route to trusted HTTPS, and on through renewals.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::time::Duration;

use futures::future::join_all;

use super::shop::{HOST, Shop, YEAR};
use crate::harness::{PATIENCE, until};

async fn open(life: u64) -> Shop {
    let mut shop = Shop::start(life).await;
    shop.cluster.add_agent().await;
    shop.add_proxy().await;
    shop.add_proxy().await;
    shop.add_issuer().await;
    shop.route("shop", HOST).await;
    for proxy in 0..2 {
        until("the page comes over HTTPS", async || shop.visit(proxy).await.is_ok()).await;
    }
    shop
}

#[tokio::test]
#[ignore = "needs pebble and busybox-static"]
async fn one_route_serves_trusted_https_through_two_proxies_and_comes_back_with_no_order() {
    let shop = open(YEAR).await;
    let certificate = shop.is_trusted(0, HOST).await;
    assert_eq!(shop.is_trusted(1, HOST).await, certificate);
    let listed = shop.cluster.orchctl(&["get", "certificates"]).await;
    assert!(listed.contains(HOST) && listed.contains("Valid"), "{listed}");

    shop.unroute("shop").await;
    until("the Certificate is gone", async || shop.status(HOST).await.is_none()).await;
    shop.route("shop", HOST).await;
    until("the Certificate is back", async || {
        shop.status(HOST).await.is_some_and(|status| status.issued.is_some())
    })
    .await;
    assert_eq!(shop.is_trusted(1, HOST).await, certificate);
    assert_eq!(shop.relay.orders().len(), 1);
}

// The relay to the authority must not wait behind the clients.
#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs pebble and busybox-static"]
async fn a_short_lived_certificate_is_renewed_under_load_with_no_failed_handshake() {
    let shop = open(40).await;
    let seen = [0, 1].map(|_| RefCell::new(HashSet::new()));
    let handshakes = Cell::new(0);
    let clients = [0, 1, 0, 1].map(async |proxy| {
        while seen.iter().any(|seen| seen.borrow().len() < 2) {
            shop.visit(proxy).await.unwrap();
            let certificate = shop.shake_hands(proxy, HOST).await.unwrap();
            seen[proxy].borrow_mut().insert(certificate.to_vec());
            handshakes.set(handshakes.get() + 2);
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    });
    let renewed = tokio::time::timeout(PATIENCE, join_all(clients)).await;
    renewed.expect("the certificate is not renewed");
    println!("{} handshakes through a renewal, and none failed", handshakes.get());
    assert_eq!(shop.relay.orders().len(), 2);
}

#[tokio::test]
#[ignore = "needs pebble"]
async fn an_authority_that_urges_a_renewal_gets_an_order_that_names_the_old_certificate() {
    let mut shop = Shop::start(YEAR).await;
    shop.add_proxy().await;
    shop.add_issuer().await;
    shop.relay.script.lock().urges_renewal = true;
    shop.route("shop", HOST).await;
    let urged = shop.says(HOST, "ordered a short while ago").await.issued.unwrap();
    assert!(urged.renew_at < urged.not_before);

    // That ends the minute's wait between two orders, and the advice is asked for anew.
    shop.cluster.orchctl(&["delete", "certificate", HOST]).await;
    until("it has a successor", async || {
        let issued = shop.status(HOST).await.and_then(|status| status.issued);
        issued.is_some_and(|issued| issued.id != urged.id)
    })
    .await;
    let orders = shop.relay.orders();
    let replaced = Vec::from_iter(orders.iter().map(|order| order["replaces"].as_str()));
    assert_eq!(replaced, [None, Some(&*urged.id)]);
}
