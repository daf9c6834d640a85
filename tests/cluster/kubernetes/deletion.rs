//! What goes with an owner or a namespace.

use orch_api::{ConfigMap, Kind, Namespace, ObjectKey, Reason};
use orch_apiserver::Route;
use orch_client::Request;

use super::*;

struct Objects<'a>(&'a Cluster);

impl Objects<'_> {
    /// Returns a reference to the new object.
    async fn create(&self, kind: Kind, namespace: &str, body: Value) -> Value {
        let request = Request::post(kind.path(&ObjectKey::new(namespace, ""))).json(&body);
        let made: Value = self.0.admin.send(request).await.unwrap().json().await.unwrap();
        let name = &made["metadata"]["name"];
        let uid = &made["metadata"]["uid"];
        json!({"apiVersion": made["apiVersion"], "kind": made["kind"], "name": name, "uid": uid, "blockOwnerDeletion": true})
    }

    async fn map(&self, name: &str, owners: &[&Value], finalizers: &[&str]) -> Value {
        let metadata = json!({"name": name, "ownerReferences": owners, "finalizers": finalizers});
        self.create(
            Kind::ConfigMap,
            "default",
            json!({"metadata": metadata, "data": {"kept": "yes"}}),
        )
        .await
    }

    async fn change(&self, name: &str, metadata: Value) {
        self.0
            .admin
            .patch::<ConfigMap>(&key(name), &json!({"metadata": metadata}))
            .await
            .unwrap();
    }

    async fn delete(&self, name: &str, policy: &str) {
        let request = Request::new(Route::Delete.method(), Kind::ConfigMap.path(&key(name)));
        self.0
            .admin
            .send(request.json(&json!({"propagationPolicy": policy})))
            .await
            .unwrap();
    }

    /// Each config map is its name, `!` if it is being deleted, and `<` before each owner.
    async fn turn_into(&self, expected: &str) {
        let summary = |ConfigMap { metadata, data, .. }: ConfigMap| {
            assert_eq!(data.len(), 1);
            let owners: String = metadata
                .owner_references
                .iter()
                .map(|owner| format!("<{}", owner.name))
                .collect();
            format!(
                "{}{}{owners}",
                metadata.name,
                if metadata.deletion_timestamp.is_some() { "!" } else { "" }
            )
        };
        let now = async || Vec::from_iter(self.0.all("").await.into_iter().map(summary)).join(" ");
        until(&format!("the config maps are {expected:?}"), async || {
            now().await == expected
        })
        .await;
    }
}

#[tokio::test]
async fn dependents_follow_their_owner_as_the_policy_says() {
    let cluster = Cluster::with_agents(0).await;
    let objects = Objects(&cluster);
    let a = objects.map("a", &[], &[]).await;
    let b = objects.map("b", &[], &[]).await;
    let child = objects.map("child", &[&a], &[]).await;
    objects.map("grandchild", &[&child], &[]).await;
    objects.map("shared", &[&a, &b], &[]).await;
    objects.delete("a", "Background").await;
    objects.turn_into("b shared<b").await;
    objects.delete("b", "Orphan").await;
    objects.turn_into("shared").await;

    // A later object of the same name is not the owner.
    let new_a = objects.map("a", &[], &[]).await;
    objects.map("late", &[&a], &[]).await;
    let child = objects.map("child", &[&new_a], &[]).await;
    objects.map("grandchild", &[&child], &["example.com/hold"]).await;
    objects.turn_into("a child<a grandchild<child shared").await;
    objects.delete("a", "Foreground").await;
    objects.turn_into("a! child!<a grandchild!<child shared").await;
    objects.change("grandchild", json!({"finalizers": null})).await;
    objects.turn_into("shared").await;

    let hen = objects.map("hen", &[], &[]).await;
    let egg = objects.map("egg", &[&hen], &[]).await;
    objects.change("hen", json!({"ownerReferences": [egg]})).await;
    objects.delete("hen", "Foreground").await;
    objects.turn_into("shared").await;
}

#[tokio::test]
async fn a_namespace_takes_its_contents_of_every_kind_with_it() {
    let cluster = Cluster::with_agents(1).await;
    let objects = Objects(&cluster);
    let shop = ObjectKey::global("shop");
    objects
        .create(Kind::Namespace, "", json!({"metadata": {"name": "shop"}}))
        .await;
    objects
        .create(
            Kind::Job,
            "shop",
            json!({"metadata": {"name": "web"}, "spec": cluster.sleeper("web", 1).spec}),
        )
        .await;
    objects
        .create(
            Kind::RoleBinding,
            "shop",
            json!({"metadata": {"name": "x"}, "role": "viewer", "users": ["ada"]}),
        )
        .await;
    for kind in [Kind::Secret, Kind::ConfigMap, Kind::Event] {
        objects.create(kind, "shop", json!({"metadata": {"name": "x"}})).await;
    }
    until("the task runs", async || !cluster.processes("web").is_empty()).await;

    cluster.admin.delete::<Namespace>(&shop).await.unwrap();
    let is_gone = async || {
        cluster
            .admin
            .get::<Namespace>(&shop)
            .await
            .is_err_and(|it| it.reason() == Some(Reason::NotFound))
    };
    until("the namespace is gone", is_gone).await;
    assert!(cluster.processes("web").is_empty());
    for kind in Kind::ALL.iter().filter(|kind| kind.info().namespaced) {
        let list = cluster
            .admin
            .send(Request::get(kind.path(&ObjectKey::new("shop", ""))))
            .await
            .unwrap();
        assert_eq!(list.json::<Value>().await.unwrap()["items"], json!([]), "{kind:?}");
    }
}
