//! What the controller's token can reach.

use orch_api::wire::{Batch, Fence, Write};
use orch_api::{Binary, Certificate, ControllerName, Lease, Namespace, ObjectKey, ObjectMeta, Reason, Secret};

use crate::harness::{Cluster, eventually, key, refusal};

fn secret(key: &ObjectKey) -> Secret {
    Secret {
        metadata: ObjectMeta::named(key.clone()),
        data: [("word".into(), Binary("swordfish".into()))].into(),
        ..Secret::default()
    }
}

fn namespace(name: &str) -> Namespace {
    Namespace {
        metadata: ObjectMeta::named(ObjectKey::global(name)),
        ..Namespace::default()
    }
}

#[tokio::test]
async fn the_controller_reads_and_writes_the_secrets_of_its_own_namespace_only() {
    let cluster = Cluster::with_agents(0).await;
    let admin = &cluster.admin;
    let [own, foreign] = [Certificate::secret_of("shop.example"), key("login")];
    admin.create(&namespace(Certificate::NAMESPACE)).await.unwrap();
    for key in [&own, &foreign] {
        eventually("the cluster has a key", async || admin.create(&secret(key)).await.ok()).await;
    }
    let client_of = |name: &str| {
        let kubeconfig = cluster.servers[0].kubeconfig(&format!("controllers/{name}"));
        admin.with_token(kubeconfig.token().unwrap()).unwrap()
    };
    let client = client_of("certificates");
    assert_eq!(client.get::<Secret>(&own).await.unwrap().data, secret(&own).data);
    assert_eq!(refusal(client.get::<Secret>(&foreign).await), Reason::Forbidden);
    assert_eq!(refusal(client.list::<Secret>("", "", "").await), Reason::Forbidden);
    assert_eq!(
        refusal(client_of("csi-attach").get::<Secret>(&own).await),
        Reason::Forbidden
    );

    let name = ControllerName::Certificates.as_str();
    let Lease { spec, .. } = admin.get(&ObjectKey::global(name)).await.unwrap();
    let writes = [
        Write::create(&secret(&Certificate::secret_of("other.example"))),
        Write::create(&secret(&key("other"))),
        Write::create(&namespace("other")),
    ];
    let batch = Batch {
        fence: Some(Fence {
            lease: name.into(),
            holder: spec.holder,
            term: spec.term,
        }),
        transactions: writes.map(|write| vec![write]).into(),
    };
    let failures = client.batch(&batch).await.unwrap().failures;
    let reasons = Vec::from_iter(failures.iter().map(|failure| Some(failure.as_ref()?.reason)));
    assert_eq!(reasons, [None, Some(Reason::Forbidden), Some(Reason::Forbidden)]);
}
