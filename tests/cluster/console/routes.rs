//! What the console, the tables and the metrics show of routes and certificates.

use orch_api::{Certificate, CertificateIssuer, ControllerName, Job, ObjectKey, Secret, Time};
use serde_json::json;

use super::visitor::Visitor;
use crate::harness::*;
use crate::security::callers::{add_namespace, object};

fn routed(path: &str, host: &str) -> Job {
    let services = json!([{"name": "web", "port": "http", "routes": [{"host": host, "tls": "auto"}]}]);
    let tasks = json!([{"name": "main", "command": ["true"]}]);
    let group = json!({"name": "web", "ports": [{"name": "http"}], "services": services, "tasks": tasks});
    object(path, json!({"spec": {"groups": [group]}}))
}

/// No controller orders certificates, so each status stays as it is written.
#[tokio::test]
async fn a_certificate_that_is_not_renewed_shows_everywhere_but_to_other_teams() {
    let cluster = Cluster::start(Plan::embedded(&["apiserver"])).await;
    let _keyring = cluster.spawn_controller(ControllerName::Keyring, "keyring", &[]);
    let admin = &cluster.admin;
    add_namespace(&cluster, "other").await;
    add_namespace(&cluster, Certificate::NAMESPACE).await;
    let pair = json!({"stringData": {"tls.crt": "a", "tls.key": "b"}});
    let pair: Secret = object("orch-certificates/shop.example", pair);
    until("a secret can be stored", async || admin.create(&pair).await.is_ok()).await;
    let vera = Visitor::named(&cluster, "vera --role viewer -A").await;
    let otto = Visitor::named(&cluster, "otto --role developer -n other").await;
    vera.get("/ui/routes").await.expect(200, "No routes yet");
    assert!(!cluster.orchctl(&["api", "/metrics"]).await.contains("orch_proxies"));

    let issuer = json!({"spec": {"directory": "https://acme.invalid/directory", "acceptTerms": true}});
    admin
        .create(&object::<CertificateIssuer>("default", issuer))
        .await
        .unwrap();
    admin
        .create(&object::<Certificate>("shop.example", json!({})))
        .await
        .unwrap();
    let now = Time::now().whole_seconds();
    let day = seconds(86_400);
    let expiry = now + day * 10 + seconds(3600);
    let issued = json!({"notBefore": now - day * 80, "notAfter": expiry, "renewAt": now - day * 20});
    let status = json!({"status": {"issued": issued, "message": "<i>refused", "retryAt": now + day}});
    let host = ObjectKey::global("shop.example");
    admin.patch_status::<Certificate>(&host, &status).await.unwrap();
    admin.create(&routed("default/shop", "shop.example")).await.unwrap();
    admin.create(&routed("other/blog", "blog.example")).await.unwrap();

    until("both routes are examined", async || {
        let page = vera.get("/ui/routes").await.body;
        page.matches("no proxy is running").count() == 2
    })
    .await;
    for path in ["/ui/routes", "/ui/jobs/default/shop"] {
        let page = vera.get(path).await;
        page.expect(200, "expires in 10d");
        page.expect(200, "&lt;i&gt;refused; the next try is at");
        assert!(!page.body.contains("<i>"));
    }
    assert!(!vera.get("/ui/jobs/default/shop").await.body.contains("blog.example"));
    assert!(!vera.get("/ui/routes?filter=blog").await.body.contains("shop.example"));
    vera.get("/ui").await.expect(200, "Broken route");
    vera.get("/ui/routes").await.expect(200, "id=\"proxies\"");
    for path in ["/ui", "/ui/routes", "/ui/jobs/other/blog"] {
        let page = otto.get(path).await;
        page.expect(200, "https://blog.example");
        assert!(!page.body.contains("shop.example") && !page.body.contains("id=\"proxies\""));
    }

    let metrics = cluster.orchctl(&["api", "/metrics"]).await;
    let labels = r#"{namespace="default",job_name="shop",route="https://shop.example"}"#;
    let expires_at = expiry.since(Time::default()).as_secs();
    for series in [
        "orch_proxies 0",
        &format!("orch_route_warnings{labels} 1"),
        &format!("orch_certificate_expiry_timestamp_seconds{labels} {expires_at}"),
        r#"orch_certificate_waiting{host="shop.example",reason="retry"} 1"#,
        r#"orch_certificate_waiting{host="blog.example",reason="controller"} 1"#,
    ] {
        assert!(metrics.lines().any(|line| line == series), "no {series} in {metrics}");
    }
    let table = cluster.orchctl(&["get", "certificates,issuers"]).await;
    for cell in ["Expiring", &expiry.to_string(), "<i>refused", "acme.invalid"] {
        assert!(table.contains(cell), "no {cell} in {table}");
    }
}
