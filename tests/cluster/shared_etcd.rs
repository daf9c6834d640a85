//! An etcd with authentication, in which orch has only its own keys.

use orch_api::Member;
use orch_client::Request;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

use crate::harness::*;

/// Writes `ca.pem`, and for each user a certificate and a key that also serve for etcd itself.
fn issue_certificates(sandbox: &Sandbox, users: [&str; 2]) {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    std::fs::write(sandbox.path("ca.pem"), authority.pem()).unwrap();
    for user in users {
        let mut parameters = CertificateParams::new(["127.0.0.1".into()]).unwrap();
        let key = KeyPair::generate().unwrap();
        parameters.distinguished_name.push(DnType::CommonName, user);
        let certificate = parameters.signed_by(&key, &authority).unwrap();
        std::fs::write(sandbox.path(&format!("etcd-{user}.pem")), certificate.pem()).unwrap();
        std::fs::write(sandbox.path(&format!("etcd-{user}.key")), key.serialize_pem()).unwrap();
    }
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn a_server_that_may_not_compact_says_so_until_it_is_told_that_another_does() {
    let sandbox = Sandbox::new();
    issue_certificates(&sandbox, ["root", "orch"]);
    let address = |port| Site::Loopback.listen_address(port);
    let url = format!("https://{}", address(ETCD_CLIENT_PORT));
    let peer_url = format!("http://{}", address(ETCD_PEER_PORT));
    let command = |line: String| {
        let mut words = line.split_whitespace();
        let mut command = sandbox.command(words.next().unwrap());
        command.args(words).current_dir(sandbox.path(""));
        command
    };
    let etcd = command(format!(
        "etcd --listen-client-urls {url} --advertise-client-urls {url} --listen-peer-urls {peer_url} \
         --client-cert-auth --trusted-ca-file ca.pem --cert-file etcd-root.pem --key-file etcd-root.key"
    ));
    let _etcd = Process::spawn(&sandbox, Site::Loopback, "etcd", etcd);
    let control = async |line: &str| {
        run(command(format!(
            "etcdctl --endpoints {url} --cacert ca.pem --cert etcd-root.pem --key etcd-root.key {line}"
        )))
        .await
    };
    until("etcd answers", async || control("get a").await.is_ok()).await;
    for line in [
        "user add root --no-password",
        "user add orch --no-password",
        "role add orch",
        "role grant-permission orch --prefix readwrite /orch/",
        "user grant-role orch orch",
        "auth enable",
    ] {
        control(line).await.unwrap();
    }

    let [authority, certificate, key] = ["ca.pem", "etcd-orch.pem", "etcd-orch.key"].map(|name| sandbox.path(name));
    let files = [
        "--etcd-ca-file",
        &authority,
        "--etcd-cert-file",
        &certificate,
        "--etcd-key-file",
        &key,
    ];
    let mut server = Server::spawn(
        &sandbox,
        Site::Loopback,
        "server",
        &[&["apiserver", "--etcd", &url][..], &files].concat(),
    );
    server.ready().await;
    let admin = server.client();
    let own_record = async |pid| {
        admin
            .list::<Member>("", "", "")
            .await
            .ok()?
            .into_iter()
            .find(|one| one.spec.pid == pid)
    };
    let says_why = |member: Member| member.spec.failure.contains("lacks etcd's role root");
    until("its Member says why", async || {
        own_record(server.process.pid()).await.is_some_and(says_why)
    })
    .await;
    server.process.prints("etcd will fill up").await;
    let metrics = admin
        .send(Request::get("/metrics"))
        .await
        .unwrap()
        .bytes()
        .await
        .unwrap();
    assert!(String::from_utf8_lossy(&metrics).contains("orch_store_compaction_failing 1"));

    server.process.restart_with(&["--etcd-compaction=never"]);
    let renewed = async || {
        own_record(server.process.pid())
            .await
            .filter(|member| member.spec.renewals > 0)
    };
    assert_eq!(eventually("it has renewed its Member", renewed).await.spec.failure, "");
}
