use std::{fs, path::Path};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

use super::etcd_process::EtcdCluster;
use super::support::*;
use crate::*;

/// Makes a CA and one certificate under it, and returns the paths of the CA, the certificate and its key.
fn credentials(folder: &Path, name: &str) -> [String; 3] {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(DnType::CommonName, name);
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    let key = KeyPair::generate().unwrap();
    let certificate = CertificateParams::new(["127.0.0.1".to_owned()])
        .unwrap()
        .signed_by(&key, &authority)
        .unwrap();
    [
        ("ca", authority.pem()),
        ("crt", certificate.pem()),
        ("key", key.serialize_pem()),
    ]
    .map(|(extension, text)| {
        let path = folder.join(name).with_extension(extension);
        fs::write(&path, text).unwrap();
        path.display().to_string()
    })
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs etcd"]
async fn both_sides_prove_who_they_are() {
    let folder = tempfile::tempdir().unwrap();
    let [server_ca, server_certificate, server_key] = credentials(folder.path(), "server");
    let [client_ca, client_certificate, client_key] = credentials(folder.path(), "client");
    let serving = ["--cert-file", &server_certificate, "--key-file", &server_key];
    let verifying = ["--client-cert-auth", "--trusted-ca-file", &client_ca];
    let cluster = EtcdCluster::start(1, &[&serving[..], &verifying].concat()).await;
    let options = EtcdOptions {
        ca_file: Some(server_ca.into()),
        certificate_file: Some(client_certificate.into()),
        key_file: Some(client_key.into()),
        ..cluster.options()
    };

    let store = claim(options.clone(), "test").await;
    let mut watch = store.watch(store.latest().await.unwrap());
    set(&store, "a", "1").await;
    assert_eq!(keys(&in_time(catch_up(&store, &mut watch)).await), ["a"]);

    let refusal = async |options| {
        Connection::open(Location::Etcd(options), "test")
            .await
            .err()
            .unwrap()
            .to_string()
    };
    let (anonymous, distrustful) = tokio::join!(
        refusal(EtcdOptions {
            certificate_file: None,
            key_file: None,
            ..options.clone()
        }),
        refusal(EtcdOptions {
            ca_file: Some(client_ca.into()),
            ..options.clone()
        }),
    );
    println!("{anonymous}\n{distrustful}");
    assert!(anonymous.contains(&options.endpoints[0]), "{anonymous}");
    assert!(distrustful.contains("certificate"), "{distrustful}");
}
