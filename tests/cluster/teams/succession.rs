//! Tokens and namespaces that take the name of an earlier one.

use orch_api::{Namespace, ObjectKey, RoleBinding};

use super::*;

#[tokio::test]
async fn no_right_passes_to_a_later_token_or_namespace_even_through_a_restore() {
    let cluster = Cluster::with_agents(0).await;
    add_namespace(&cluster, "shop").await;
    bearer(&cluster, "ci").await;
    let bob = Person::new(&cluster, "bob", "developer", "shop").await;
    // More than one transaction holds.
    for index in 0..60 {
        let binding = json!({"role": "admin", "users": ["ci", "bob"]});
        cluster
            .admin
            .create(&object::<RoleBinding>(&format!("default/b{index}"), binding))
            .await
            .unwrap();
    }
    let file = cluster.sandbox.path("snapshot");
    cluster.orchctl(&["snapshot", "save", &file]).await;
    cluster.orchctl(&["token", "revoke", "ci"]).await;
    let later = Person::new(&cluster, "ci", "viewer", "default").await;
    for is_restored in [false, true] {
        if is_restored {
            cluster.orchctl(&["snapshot", "restore", "--yes", &file]).await;
        }
        assert!(later.orchctl("get secrets").await.unwrap_err().contains("may not"));
        bob.orchctl("get secrets -n default").await.unwrap();
    }

    bob.orchctl("get jobs").await.unwrap();
    cluster
        .admin
        .delete::<Namespace>(&ObjectKey::global("shop"))
        .await
        .unwrap();
    until("a later one is made", async || {
        cluster
            .admin
            .create(&object::<Namespace>("shop", json!({})))
            .await
            .is_ok()
    })
    .await;
    assert!(bob.orchctl("get jobs").await.unwrap_err().contains("may not"));
}
