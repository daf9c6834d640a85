//! What templates read, and how a change reaches a task.

use orch_api::{ConditionType, Namespace, ObjectMeta, Phase};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;

use super::*;

#[tokio::test]
#[ignore = "needs vault"]
async fn a_job_reads_its_own_secrets_and_its_namesake_gets_nothing() {
    let mut cluster = Cluster::with_agents(0).await;
    cluster.add_agent_with(&["--mix-namespaces"]).await;
    let vault = cluster.add_vault().await;
    vault
        .put("default/shop/db", json!({"password": "hunter-one", "port": 1_000_000}))
        .await;
    vault.mount("old", json!({"type": "kv"})).await;
    vault.write("old/shop", json!({"key": "from-v1"})).await;
    vault
        .write(
            "sys/policies/acl/old",
            json!({"policy": r#"path "old/shop" { capabilities = ["read"] }"#}),
        )
        .await;
    let role = ["vault", "role", "shop", "--job", "shop", "--policy", "old", "--apply"];
    run(vault.administering(cluster.orchctl_command(&role))).await.unwrap();

    let (long, short) = (
        kv("secret/data/default/shop/db", "password"),
        kv("secret/default/shop/db", "port"),
    );
    let job = cluster.vault_reader(
        "shop",
        1,
        &format!(r#"{long} {short} {{{{ (vault "old/shop").Data.key }}}}"#),
    );
    let job = amend(job, json!({}), json!({"vault": {"role": "shop"}}));
    cluster.launch(&job).await;
    assert_eq!(cluster.values_given("default", "shop"), ["hunter-one 1000000 from-v1"]);
    let token = cluster.variable_of("shop", "VAULT_TOKEN");
    assert_eq!(cluster.secret_file("shop", "vault-token"), token);
    assert_eq!(cluster.variable_of("shop", "VAULT_ADDR"), vault.address);
    assert!(cluster.secret_file("shop", "vault-ca.pem").contains("CERTIFICATE"));

    let staging = Namespace {
        metadata: ObjectMeta::named(ObjectKey::global("staging")),
        ..Namespace::default()
    };
    cluster.admin.create(&staging).await.unwrap();
    let mut twin = job.clone();
    twin.metadata.namespace = "staging".into();
    cluster.admin.create(&twin).await.unwrap();
    cluster
        .why_says("staging", "shop", "cannot log in at auth/jwt-orch")
        .await;
    cluster.orchctl(&["delete", "job", "shop", "-n", "staging"]).await;
    cluster
        .admin
        .create(&amend(twin, json!({}), json!({"vault": {}})))
        .await
        .unwrap();
    cluster
        .why_says(
            "staging",
            "shop",
            r#""secret/data/default/shop/db" from Vault: Vault says: permission denied"#,
        )
        .await;
    assert_eq!(cluster.values_given("staging", "shop"), [""; 0]);
    // Its login has not turned the first one's token to other secrets.
    vault
        .ask(&token, "GET", "secret/data/default/shop/db", None)
        .await
        .unwrap();

    cluster.orchctl(&["stop", "shop", "-n", "staging"]).await;
    cluster.orchctl(&["stop", "shop"]).await;
    until("both tokens are revoked", async || vault.tokens().await == 0).await;
    cluster.assert_nowhere(&["hunter-one", &token]).await;
}

#[tokio::test]
#[ignore = "needs vault"]
async fn a_changed_secret_is_a_rollout_that_a_bad_value_halts() {
    let cluster = Cluster::with_agents(1).await;
    let vault = cluster.add_vault().await;
    vault.put("default/shop", json!({"mode": "one"})).await;
    let mut job = cluster.vault_reader("shop", 3, &kv("secret/default/shop", "mode"));
    let script = &mut job.spec.groups[0].tasks[0].command[2];
    *script = script.replace("exec sleep", "[ $VALUE != bad ] && exec sleep");
    cluster.launch(&job).await;
    cluster.job_turns("shop", ConditionType::Ready).await;

    vault.put("default/shop", json!({"mode": "two"})).await;
    until("all have the new value", async || {
        assert!(cluster.processes("shop").len() >= 2);
        cluster
            .values_given("default", "shop")
            .ends_with(&["two"; 3].map(String::from))
    })
    .await;
    let before = cluster.running("shop", 3).await;
    vault.put("default/shop", json!({"mode": "bad"})).await;
    until("one has crashed on it twice", async || cluster.starts("shop") >= 8).await;
    throughout(seconds(2), async || {
        assert_eq!(cluster.processes("shop").intersection(&before).count(), 2)
    })
    .await;

    vault.put("default/shop", json!({"mode": "two"})).await;
    let after = cluster.running("shop", 3).await;
    assert_eq!(after.intersection(&before).count(), 2);
}

#[tokio::test]
#[ignore = "needs vault"]
async fn a_certificate_and_its_key_come_from_one_call_and_are_replaced_in_time() {
    let cluster = Cluster::with_agents(1).await;
    let vault = cluster.add_vault().await;
    vault.mount("pki", json!({"type": "pki"})).await;
    vault
        .write(
            "pki/root/generate/internal",
            json!({"common_name": "test", "key_type": "ec"}),
        )
        .await;
    vault
        .write(
            "pki/roles/default_web",
            json!({"allow_any_name": true, "key_type": "ec"}),
        )
        .await;
    let template = |file: &str, field: &str, parameters: &str| {
        let data = format!(r#"{{{{ (vault "pki/issue/default_web" {parameters}).Data.{field} }}}}"#);
        json!({"destination": format!("secrets/{file}"), "data": data, "onChange": {"action": "signal", "signal": "SIGHUP"}})
    };
    let templates = [
        template("tls.crt", "certificate", r#""common_name=web.example" "ttl=6s""#),
        template("tls.key", "private_key", r#""ttl=6s" "common_name=web.example""#),
    ];
    let copies = cluster.sandbox.path("pair");
    let script = format!(
        "n=0; load() {{ n=$((n+1)); {{ cat secrets/tls.crt; echo; cat secrets/tls.key; }} > {copies}; mv {copies} {copies}.$n; }}; \
         trap load HUP; load; for _ in $(seq 9000); do sleep 0.1; done"
    );
    let group = json!({"update": {"minHealthyTime": "200ms"}});
    let job = amend(
        cluster.job("web", 1, &script),
        group,
        json!({"vault": {}, "templates": templates}),
    );
    cluster.admin.create(&job).await.unwrap();

    let mut certificates = std::collections::BTreeSet::new();
    for number in 1..=2 {
        let read = async || std::fs::read(format!("{copies}.{number}")).ok();
        let pem = eventually("the task has loaded a pair", read).await;
        let certificate = CertificateDer::from_pem_slice(&pem).unwrap();
        certificates.insert(certificate.to_vec());
        let key = PrivateKeyDer::from_pem_slice(&pem).unwrap();
        CertifiedKey::from_der(vec![certificate], key, &orch_credentials::cryptography()).unwrap();
    }
    assert_eq!((certificates.len(), cluster.starts("web")), (2, 1));
}

#[tokio::test]
#[ignore = "needs vault"]
async fn batch_work_has_a_token_until_its_last_task_has_ended() {
    let cluster = Cluster::with_agents(1).await;
    let vault = cluster.add_vault().await;
    vault.put("default/report", json!({"key": "value"})).await;
    let mut job = cluster.vault_reader("report", 1, &kv("secret/default/report", "key"));
    make_batch(&mut job);
    let tasks = &mut job.spec.groups[0].tasks;
    tasks[0].command[2] = tasks[0].command[2].replace("exec sleep 900", "true");
    for (name, lifecycle) in [
        ("before", orch_api::Lifecycle::Prestart),
        ("after", orch_api::Lifecycle::Poststop),
    ] {
        tasks.push(orch_api::Task {
            name: name.into(),
            lifecycle: Some(lifecycle),
            ..tasks[0].clone()
        });
    }
    cluster.admin.create(&job).await.unwrap();
    until("it has succeeded", async || {
        cluster.phases("report").await == [Phase::Succeeded]
    })
    .await;
    assert_eq!(cluster.values_given("default", "report"), ["value"; 3]);
    until("its tokens are revoked", async || vault.tokens().await == 0).await;
}

#[tokio::test]
async fn a_template_that_reads_from_vault_needs_a_task_that_logs_in() {
    let cluster = Cluster::with_agents(1).await;
    let mut job = cluster.vault_reader("shop", 1, r#"{{ vault (printf "secret/%s" (env "ORCH_JOB")) }}"#);
    let settings = job.spec.groups[0].tasks[0].vault.take();
    let error = cluster.admin.create(&job).await.unwrap_err().to_string();
    assert!(error.contains("`vault` needs `vault: {}` in its task"), "{error}");

    job.spec.groups[0].tasks[0].vault = settings;
    cluster.admin.create(&job).await.unwrap();
    cluster
        .why_says("default", "shop", "the cluster has no Vault object")
        .await;
}
