//! The controller is killed when the authority has done a step, and before it hears so.

use orch_api::{ControllerName, Lease, ObjectKey};
use serde_json::json;

use super::relay::{NEW_ACCOUNT, NEW_ORDER};
use super::shop::{Shop, YEAR};
use crate::harness::until;

#[tokio::test]
#[ignore = "needs pebble"]
async fn a_kill_at_any_step_of_an_order_costs_at_most_one_order_more() {
    let mut shop = Shop::start(YEAR).await;
    shop.add_proxy().await;
    let steps = [
        NEW_ACCOUNT,
        NEW_ORDER,
        "/my-order/",
        "/authZ/",
        "/chalZ/",
        "/finalize-order/",
        "/certZ/",
    ];
    for (index, step) in steps.into_iter().enumerate() {
        let host = format!("shop-{index}.example");
        let before = shop.relay.orders().len();
        shop.relay.script.lock().withhold = Some(step);
        if index == 0 {
            shop.add_issuer().await;
        }
        shop.route(&format!("shop-{index}"), &host).await;
        until(&format!("the controller asks for {step}"), async || {
            shop.relay.script.lock().withhold.is_none()
        })
        .await;
        shop.controller.kill();
        // Spares the test the wait for the lease to run out.
        let lease = ObjectKey::global(ControllerName::Certificates.as_str());
        let vacant = json!({"spec": {"holder": ""}});
        shop.cluster.admin.patch::<Lease>(&lease, &vacant).await.unwrap();
        shop.controller.start();

        shop.is_trusted(0, &host).await;
        let orders = shop.relay.orders().len() - before;
        assert_eq!(orders, 1 + usize::from(step == NEW_ORDER), "{step}");
    }
}
