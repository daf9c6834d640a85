//! What a node's credential reaches of volumes.

use orch_api::{Node, ObjectKey, Reason, Secret, Time, Uid, Volume};
use serde_json::json;

use super::callers::*;
use crate::harness::*;

#[tokio::test]
async fn only_the_caller_reads_a_volumes_secret_and_it_only_reports() {
    let cluster = Cluster::start(Plan::embedded(&["apiserver"])).await;
    let (caller, caller_uid) = node(&cluster, "caller").await;
    let (user, user_uid) = node(&cluster, "user").await;
    let (bystander, _) = node(&cluster, "call").await;
    let spec = json!({"plugin": "disks", "capacity": "1Gi", "secret": "cloud"});
    cluster
        .admin
        .create(&object::<Volume>("default/data", json!({"spec": spec})))
        .await
        .unwrap();
    let status = json!({
        "claims": [{"node": {"name": "user", "uid": user_uid}}],
        "call": {"id": Uid::random(), "caller": {"name": "caller", "uid": caller_uid}},
    });
    cluster
        .admin
        .patch_status::<Volume>(&key("data"), &json!({"status": status}))
        .await
        .unwrap();

    let begun = json!({"status": {"call": {"begun": true}}});
    // The secret does not exist, so "not found" shows that the node may read it.
    for (node, sees, reason) in [
        (&caller, 1, Reason::NotFound),
        (&user, 1, Reason::Forbidden),
        (&bystander, 0, Reason::Forbidden),
    ] {
        assert_eq!(node.list::<Volume>("", "", "").await.unwrap().len(), sees);
        assert_eq!(refusal(node.get::<Secret>(&key("cloud")).await), reason);
    }
    assert_eq!(
        refusal(user.patch_status::<Volume>(&key("data"), &begun).await),
        Reason::Forbidden
    );
    caller.patch_status::<Volume>(&key("data"), &begun).await.unwrap();
    for status in [
        json!({"claims": []}),
        json!({"call": null}),
        json!({"call": {"begun": false}}),
    ] {
        assert_eq!(
            refusal(
                caller
                    .patch_status::<Volume>(&key("data"), &json!({"status": status}))
                    .await
            ),
            Reason::Forbidden
        );
    }
    let fence = json!({"spec": {"fencedSilence": Time::now()}});
    assert_eq!(
        refusal(user.patch::<Node>(&ObjectKey::global("user"), &fence).await),
        Reason::Forbidden
    );
}
