//! The certificates that a server shows.

use rcgen::{CertifiedKey, KeyPair, generate_simple_self_signed};

use super::callers::*;
use crate::harness::*;

#[tokio::test]
async fn an_operator_can_add_names_or_bring_a_certificate_and_replace_it() {
    let sandbox = Sandbox::new();
    let chain = sandbox.path("tls.crt");
    let key = sandbox.path("tls.key");
    let bring = || {
        let pair: CertifiedKey<KeyPair> = generate_simple_self_signed(["public.test".into()]).unwrap();
        std::fs::write(&chain, pair.cert.pem()).unwrap();
        std::fs::write(&key, pair.signing_key.serialize_pem()).unwrap();
        pair.cert.der().to_vec()
    };
    let arguments = [
        "apiserver",
        "--tls-san",
        "balancer.test",
        "--tls-cert-file",
        &chain,
        "--tls-key-file",
        &key,
    ];
    let mut server = Server::spawn(&sandbox, Site::Loopback, "server", &arguments);
    assert!(!server.process.exit().await.success() && server.process.output().contains("tls.crt"));

    let first = bring();
    server.process.start();
    server.ready().await;
    let trusts = async |authority: &[u8], name| dial(server.address, authority, name).await.is_ok();
    assert!(trusts(&authority(&server), "balancer.test").await);
    assert!(trusts(&first, "public.test").await);
    assert!(!trusts(&authority(&server), "public.test").await);

    std::fs::write(&key, "half written").unwrap();
    server.process.prints("keeping the last certificate").await;
    assert!(trusts(&first, "public.test").await);
    let second = bring();
    until("the new certificate is shown", async || {
        trusts(&second, "public.test").await
    })
    .await;
}
