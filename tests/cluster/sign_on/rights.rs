//! What groups give, and how the rights of a provider's users end.

use orch_api::{ClusterRoleBinding, Kind, Role};

use super::puppet::now;
use super::*;
use crate::security::callers::{ends, user, watch};

async fn names_in(cluster: &Cluster, binding: &str) -> String {
    let binding: RoleBinding = cluster.admin.get(&key(binding)).await.unwrap();
    [binding.users, binding.groups].concat().join(" ")
}

#[tokio::test]
async fn a_group_gives_roles_and_powers_and_nobody_grants_more_than_they_have() {
    let cluster = Cluster::with_agents(0).await;
    let puppet = Puppet::start().await;
    trust(&cluster, &puppet.issuer, json!({})).await;
    let ann = holder(&cluster, &puppet.token(json!({})));
    has(&cluster.orchctl(&["get", "rolebindings"]).await, "corp:shop");
    assert_eq!(refusal(ann.list::<Job>("", "", "").await), Reason::Forbidden);
    // A user is no group, and a provider's `admin` is not the cluster's.
    for name in ["shop", "admin"] {
        let stranger = holder(&cluster, &puppet.token(json!({"email": name, "groups": []})));
        assert_eq!(refusal(jobs(&stranger).await), Reason::Forbidden);
    }

    let mut urgent = cluster.sleeper("urgent", 1);
    urgent.spec.priority = 90;
    let refused = ann.create(&urgent).await.unwrap_err().to_string();
    let cure = cluster.sandbox.path("cure.yaml");
    std::fs::write(&cure, &refused[refused.find("---").unwrap()..]).unwrap();
    cluster.orchctl(&["apply", "-f", &cure]).await;
    ann.create(&urgent).await.unwrap();

    let rules = json!([{"verbs": ["*"], "resources": ["rolebindings", "identityproviders"]}]);
    cluster
        .admin
        .create(&object::<Role>("binder", json!({"rules": rules})))
        .await
        .unwrap();
    let everywhere = json!({"role": "binder", "groups": ["corp:shop"]});
    cluster
        .admin
        .create(&object::<ClusterRoleBinding>("binder", everywhere))
        .await
        .unwrap();
    let to_friends =
        |name: &str, role: &str| object::<RoleBinding>(name, json!({"role": role, "groups": ["corp:friends"]}));
    ann.create(&to_friends("default/friends", "developer")).await.unwrap();
    assert_eq!(
        refusal(ann.create(&to_friends("default/more", "admin")).await),
        Reason::Forbidden
    );
    bind(&cluster, "owners", json!({"role": "admin", "groups": ["corp:owners"]})).await;
    let join = json!({"groups": ["corp:shop"]});
    assert_eq!(
        refusal(ann.patch::<RoleBinding>(&key("owners"), &join).await),
        Reason::Forbidden
    );
    let bare = object::<RoleBinding>("default/bare", json!({"role": "viewer", "groups": ["shop"]}));
    assert_eq!(refusal(cluster.admin.create(&bare).await), Reason::Invalid);

    let corp = ObjectKey::global("corp");
    let own = provider("own", &puppet.issuer, json!({"clientId": "own"}));
    assert_eq!(refusal(ann.create(&own).await), Reason::Forbidden);
    let retargeted = json!({"spec": {"groupsClaim": "email"}});
    assert_eq!(
        refusal(ann.patch::<IdentityProvider>(&corp, &retargeted).await),
        Reason::Forbidden
    );
    user(&cluster, "root --role admin -A").await.create(&own).await.unwrap();
}

#[tokio::test]
async fn a_stream_ends_with_its_right_its_token_or_its_provider() {
    let cluster = Cluster::with_agents(0).await;
    let puppet = Puppet::start().await;
    trust(&cluster, &puppet.issuer, json!({})).await;
    let token = puppet.token(json!({}));
    let open = async |token: &str| watch(&holder(&cluster, token), Kind::Job, &key("")).await.unwrap();
    let corp = ObjectKey::global("corp");

    let stream = open(&token).await;
    cluster
        .admin
        .patch::<RoleBinding>(&key("shop"), &json!({"groups": ["corp:other"]}))
        .await
        .unwrap();
    ends(stream).await;

    let names = json!({"role": "viewer", "users": ["corp:ann@example.com", "bob"], "groups": ["corp:a", "corp2:a"]});
    bind(&cluster, "mixed", names).await;
    ends(open(&puppet.token(json!({"exp": now() + 3}))).await).await;

    let stream = open(&token).await;
    let stricter = json!({"spec": {"requiredClaims": {"level": "high"}}});
    cluster.admin.patch::<IdentityProvider>(&corp, &stricter).await.unwrap();
    ends(stream).await;

    let token = puppet.token(json!({"level": "high"}));
    let stream = open(&token).await;
    // More than one transaction holds.
    for index in 0..60 {
        bind(
            &cluster,
            &format!("many-{index}"),
            json!({"role": "viewer", "groups": ["corp:shop"]}),
        )
        .await;
    }
    cluster.admin.delete::<IdentityProvider>(&corp).await.unwrap();
    ends(stream).await;
    has(&rejection(&cluster, &token).await, "no identity provider");
    assert_eq!(names_in(&cluster, "mixed").await, "bob corp2:a");
    cluster
        .admin
        .create(&provider("corp", &puppet.issuer, json!({})))
        .await
        .unwrap();
    assert_eq!(refusal(jobs(&holder(&cluster, &token)).await), Reason::Forbidden);
}

#[tokio::test]
async fn a_restore_keeps_the_live_providers_and_gives_none_the_rights_of_another() {
    let cluster = Cluster::with_agents(0).await;
    let puppet = Puppet::start().await;
    let add = async |name: &str, client: &str| {
        cluster
            .admin
            .create(&provider(name, &puppet.issuer, json!({"clientId": client})))
            .await
            .unwrap();
    };
    for name in ["kept", "deleted", "replaced", "again"] {
        add(name, name).await;
    }
    let groups = ["kept:shop", "deleted:shop", "replaced:shop", "again:shop"];
    bind(
        &cluster,
        "shop",
        json!({"role": "viewer", "users": ["deleted:bob"], "groups": groups}),
    )
    .await;
    let file = cluster.save_snapshot("backup").await;
    for name in ["deleted", "replaced", "again"] {
        cluster
            .admin
            .delete::<IdentityProvider>(&ObjectKey::global(name))
            .await
            .unwrap();
    }
    add("replaced", "another").await;
    add("again", "again").await;

    cluster.restore_snapshot(&file).await;
    let kept = holder(&cluster, &puppet.token(json!({"aud": "kept"})));
    until("the server serves again", async || jobs(&kept).await.is_ok()).await;
    assert_eq!(names_in(&cluster, "shop").await, "kept:shop again:shop");
    for audience in ["deleted", "replaced"] {
        has(
            &rejection(&cluster, &puppet.token(json!({"aud": audience}))).await,
            "audience",
        );
    }
}
