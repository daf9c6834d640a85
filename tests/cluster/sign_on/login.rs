//! `orchctl login`, and the programs that share it.

use std::io::Write;
use std::os::unix::fs::PermissionsExt;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures::future::join_all;
use orch_api::ConfigMap;

use super::puppet::{Health, now};
use super::*;

const LOGIN_FILE: &str = "config/orch/kubeconfig.orch.login";

#[tokio::test]
#[ignore = "needs oidc-provider-mock, curl, kubectl and helm"]
async fn one_login_serves_orchctl_kubectl_and_helm_also_with_the_provider_down() {
    let cluster = Cluster::with_agents(0).await;
    let port = Site::Loopback.listen_address(0).port();
    let mut provider = mock::start(&cluster, &format!("http://127.0.0.1:{port}/callback")).await;
    let authority = cluster.servers[0].kubeconfig("admin").cluster().unwrap();
    let pem = BASE64_STANDARD.decode(authority["certificate-authority-data"].as_str().unwrap());
    std::fs::write(cluster.sandbox.path("ca.pem"), pem.unwrap()).unwrap();

    let words = format!(
        "{} --ca-file ca.pem --port {port} --context orch",
        cluster.servers[0].address
    );
    has(
        &log_in(&cluster, &words, "-d sub=ann").await.unwrap(),
        "signed in as corp:ann@example.com",
    );
    let mode = std::fs::metadata(cluster.sandbox.path(LOGIN_FILE))
        .unwrap()
        .permissions()
        .mode();
    assert_eq!(mode & 0o777, 0o600);

    provider.kill();
    let tool = async |program, line| run(as_person(&cluster, program, line)).await.unwrap();
    std::fs::create_dir_all(cluster.sandbox.path("chart/templates")).unwrap();
    for (name, text) in [
        ("Chart.yaml", "{apiVersion: v2, name: chart, version: 1.0.0}"),
        (
            "templates/a.yaml",
            "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: of-helm}\n",
        ),
    ] {
        std::fs::write(cluster.sandbox.path(&format!("chart/{name}")), text).unwrap();
    }
    tool("helm", "install web chart").await;
    has(&tool("kubectl", "get configmaps").await, "of-helm");
    has(&tool("kubectl", "auth whoami").await, "[corp:shop]");
    has(&tool("kubectl", "auth can-i create jobs").await, "yes");
    has(&tool("kubectl", "auth can-i --list").await, "allocations/exec");
    has(&tool(ORCHCTL, "get configmaps").await, "of-helm");
    jobs(&cluster.admin).await.unwrap();

    tool(ORCHCTL, "logout").await;
    for program in ["kubectl", ORCHCTL] {
        let complaint = run(as_person(&cluster, program, "get configmaps")).await.unwrap_err();
        has(&complaint, "you are not signed in; run `orchctl login`");
    }
}

#[tokio::test]
#[ignore = "needs curl and kubectl"]
async fn a_login_is_renewed_once_at_a_time_until_it_is_revoked() {
    let cluster = Cluster::with_agents(0).await;
    let puppet = Puppet::start().await;
    trust(&cluster, &puppet.issuer, json!({})).await;
    hand_out_kubeconfig(&cluster).await;
    let expire_in = |seconds: u64| puppet.strings().claims = json!({"exp": now() + seconds});
    expire_in(25);
    log_in(&cluster, "", "").await.unwrap();

    // It is due for renewal, and still good.
    puppet.strings().health = Health::Failing;
    orchctl(&cluster, "get jobs").await.unwrap();
    puppet.strings().health = Health::Up;

    // A watch outlasts the token that it began with.
    expire_in(4);
    let command = as_person(&cluster, ORCHCTL, "get configmaps --watch");
    let watching = Process::spawn(&cluster.sandbox, Site::Loopback, "watch", command);
    for grants in [2, 3] {
        until("the login is renewed", async || puppet.strings().grants >= grants).await;
        expire_in(25);
    }
    cluster
        .admin
        .create(&object::<ConfigMap>("default/later", json!({})))
        .await
        .unwrap();
    watching.prints("later").await;
    drop(watching);
    let before = puppet.strings().grants;
    run(as_person(&cluster, "kubectl", "get jobs")).await.unwrap();
    assert!(puppet.strings().grants > before);

    expire_in(600);
    let before = puppet.strings().grants;
    for outcome in join_all((0..4).map(|_| orchctl(&cluster, "get jobs"))).await {
        outcome.unwrap();
    }
    assert_eq!(puppet.strings().grants, before + 1);
    assert!(puppet.strings().refresh_token.is_some());
    orchctl(&cluster, "logout").await.unwrap();
    assert_eq!(puppet.strings().refresh_token, None);

    expire_in(3);
    log_in(&cluster, "", "").await.unwrap();
    puppet.strings().refresh_token = None;
    let complaint = eventually("it expires", async || orchctl(&cluster, "get jobs").await.err()).await;
    has(
        &complaint,
        "your login has expired, and cannot be renewed: corp refused: invalid_grant",
    );
}

#[tokio::test]
#[ignore = "needs curl"]
async fn a_login_takes_only_its_own_answer_and_overwrites_no_credential() {
    let cluster = Cluster::with_agents(0).await;
    std::fs::copy(
        cluster.servers[0].file("admin.kubeconfig"),
        cluster.sandbox.path("copy"),
    )
    .unwrap();
    has(
        &log_in(&cluster, "--kubeconfig copy", "").await.unwrap_err(),
        "has no IdentityProvider",
    );
    let puppet = Puppet::start().await;
    trust(&cluster, &puppet.issuer, json!({})).await;
    puppet.strings().claims = json!({"nonce": "of another sign-in"});
    has(
        &log_in(&cluster, "--kubeconfig copy", "").await.unwrap_err(),
        "its nonce is wrong",
    );
    puppet.strings().claims = json!({});

    // The browser is on another machine, and its last address is pasted.
    let port = Site::Loopback.listen_address(0).port();
    let (reader, mut keyboard) = std::io::pipe().unwrap();
    let mut command = as_person(
        &cluster,
        ORCHCTL,
        &format!("login --kubeconfig copy --no-browser --port {port}"),
    );
    command.stdin(reader);
    let mut login = Process::spawn(&cluster.sandbox, Site::Loopback, "login", command);
    login.prints("paste that here").await;
    let curl = async |line: String| run(as_person(&cluster, "curl", &format!("-qs {line}"))).await.unwrap();
    has(
        &curl(format!("http://127.0.0.1:{port}/callback?code=a&state=b")).await,
        "not the sign-in",
    );
    let link = login.output().lines().next().unwrap().to_owned();
    writeln!(
        keyboard,
        "{}",
        curl(format!("-o page -w %{{redirect_url}} {link}")).await
    )
    .unwrap();
    assert!(login.exit().await.success(), "{}", login.output());

    has(
        &orchctl(&cluster, "get nodes --kubeconfig copy").await.unwrap_err(),
        "corp:ann@example.com may not",
    );
    orchctl(&cluster, "get nodes --kubeconfig copy --context admin")
        .await
        .unwrap();
    let kept = cluster.sandbox.path("copy.admin-corp.login");
    assert!(std::fs::exists(&kept).unwrap());
    orchctl(&cluster, "context remove admin-corp --kubeconfig copy")
        .await
        .unwrap();
    assert!(!std::fs::exists(&kept).unwrap());
}
