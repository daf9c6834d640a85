//! ID tokens as bearer tokens: which are taken, and what a provider's faults cost.

use std::time::Instant;

use futures::future::join_all;
use ring::hmac;
use ring::signature::KeyPair;

use super::puppet::{Health, jwt, key_pair, now, signed};
use super::*;
use crate::console::visitor::Visitor;

#[tokio::test]
async fn a_token_that_is_wrong_in_any_way_is_refused_with_the_cause() {
    let cluster = Cluster::with_agents(0).await;
    let puppet = Puppet::start().await;
    trust(&cluster, &puppet.issuer, json!({"maxTokenAge": "1h"})).await;
    let groups = (0..250).map(|index| format!("{index:036}")).chain(["shop".into()]);
    let large = puppet.token(json!({"groups": Vec::from_iter(groups)}));
    jobs(&holder(&cluster, &large)).await.unwrap();

    let claims = puppet.claims(json!({}));
    let public_key = hmac::Key::new(hmac::HMAC_SHA256, key_pair(0).public_key().as_ref());
    let with_public_key = |message: &[u8]| hmac::sign(&public_key, message).as_ref().into();
    let table = [
        (
            puppet.token(json!({"iss": format!("{}/other", puppet.issuer)})),
            "has the token's issuer",
        ),
        (puppet.token(json!({"aud": "other"})), "audience"),
        (
            jwt(json!({"alg": "none"}), &claims, |_| Vec::new()),
            r#"algorithm "none""#,
        ),
        (
            jwt(json!({"alg": "HS256", "kid": "0"}), &claims, with_public_key),
            r#"algorithm "HS256""#,
        ),
        (signed(&claims, 0, 1), "signature is wrong"),
        (signed(&claims, 1, 1), "a key that its issuer does not publish"),
        (puppet.token(json!({"exp": now() - 1})), "expired at"),
        (puppet.token(json!({"exp": null})), r#"lacks the claim "exp""#),
        (puppet.token(json!({"nbf": now() + 300})), "not valid before"),
        (puppet.token(json!({"iat": now() + 300})), "not valid before"),
        (
            puppet.token(json!({"iat": now() - 3601})),
            "older than the maxTokenAge of 1h",
        ),
        (puppet.token(json!({"email_verified": false})), "not verified"),
        (puppet.token(json!({"email": null})), r#"lacks the claim "email""#),
    ];
    join_all(
        table
            .iter()
            .map(async |(token, cause)| has(&rejection(&cluster, token).await, cause)),
    )
    .await;
}

#[tokio::test]
async fn a_new_key_is_fetched_at_once_but_unknown_ones_cause_no_flood() {
    let cluster = Cluster::with_agents(0).await;
    let puppet = Puppet::start().await;
    trust(&cluster, &puppet.issuer, json!({})).await;
    let old = puppet.token(json!({}));
    jobs(&holder(&cluster, &old)).await.unwrap();

    puppet.strings().key = 1;
    let began = Instant::now();
    let before = puppet.strings().key_requests;
    let claims = puppet.claims(json!({}));
    let unknown = join_all((2..50).map(async |key| rejection(&cluster, &signed(&claims, key, key)).await));
    let new = holder(&cluster, &puppet.token(json!({})));
    tokio::join!(unknown, jobs(&new)).1.unwrap();
    let requests = (puppet.strings().key_requests - before) as u64;
    assert!(requests <= 1 + began.elapsed().as_secs().div_ceil(2), "{requests}");
    has(&rejection(&cluster, &old).await, "does not publish");
}

#[tokio::test]
async fn with_the_provider_away_the_administrator_and_those_signed_in_go_on() {
    let mut cluster = Cluster::with_agents(0).await;
    let puppet = Puppet::start().await;
    trust(&cluster, &puppet.issuer, json!({})).await;
    status_says(&cluster, None).await;
    let ann = holder(&cluster, &puppet.token(json!({})));
    let unknown = signed(&puppet.claims(json!({})), 9, 9);

    puppet.strings().health = Health::Failing;
    has(&rejection(&cluster, &unknown).await, "502");
    status_says(&cluster, Some("answers 502")).await;
    has(&cluster.orchctl(&["get", "idp"]).await, "answers 502");
    let mut doctor = Process::spawn(
        &cluster.sandbox,
        Site::Loopback,
        "doctor",
        cluster.orchctl_command(&["doctor"]),
    );
    assert!(!doctor.exit().await.success());
    has(&doctor.output(), "problem  sign-on      the IdentityProvider corp");
    let viewer = Visitor::named(&cluster, "viewer --role viewer -A").await;
    viewer.get("/ui").await.expect(200, "answers 502");
    jobs(&ann).await.unwrap();

    // The keys also outlast the server, whose start does not wait for the provider.
    puppet.strings().health = Health::Hanging;
    cluster.servers[0].process.restart_with(&[]);
    cluster.servers[0].ready().await;
    let waiting = join_all((0..32).map(|_| rejection(&cluster, &unknown)));
    let others = async {
        let began = Instant::now();
        jobs(&cluster.admin).await.unwrap();
        jobs(&ann).await.unwrap();
        began.elapsed()
    };
    let (refusals, took) = tokio::join!(waiting, others);
    has(&refusals[0], "corp cannot be asked for new ones");
    report("the administrator and a person are served", took, seconds(3));
}

#[tokio::test]
async fn a_status_says_what_is_wrong_with_a_spec_until_it_is_mended() {
    let cluster = Cluster::with_agents(0).await;
    let puppet = Puppet::start().await;
    trust(&cluster, &format!("{}/", puppet.issuer), json!({})).await;
    status_says(&cluster, Some("spec.issuer must be exactly that")).await;
    let mended = json!({"spec": {"issuer": puppet.issuer}});
    let corp = ObjectKey::global("corp");
    cluster.admin.patch::<IdentityProvider>(&corp, &mended).await.unwrap();
    status_says(&cluster, None).await;
    let twin = cluster.admin.create(&provider("twin", &puppet.issuer, json!({}))).await;
    has(&twin.unwrap_err().to_string(), "is that of corp");
}

#[tokio::test]
async fn a_pipeline_is_bound_by_its_claims_and_named_in_the_audit_log() {
    let cluster = Cluster::with_agents(0).await;
    let puppet = Puppet::start().await;
    // People sign in at the same issuer, as with GitLab.
    trust(&cluster, &puppet.issuer, json!({})).await;
    let spec = json!({
        "clientId": "orch-ci", "usernameClaim": "sub", "groupsClaim": "", "tokensOnly": true,
        "requiredClaims": {"repository_owner_id": 4711, "ref": "refs/heads/*"},
    });
    cluster
        .admin
        .create(&provider("ci", &puppet.issuer, spec))
        .await
        .unwrap();
    let main = "repo:acme/shop:ref:refs/heads/main";
    bind(
        &cluster,
        "deploy",
        json!({"role": "developer", "users": [format!("ci:{main}")]}),
    )
    .await;
    let token = |change| {
        let claims = json!({"aud": "orch-ci", "sub": main, "repository_owner_id": "4711", "ref": "refs/heads/main"});
        puppet.token(with(claims, change))
    };
    hand_out_kubeconfig(&cluster).await;
    has(&orchctl(&cluster, "get jobs").await.unwrap_err(), "run `orchctl login`");
    let create = async |name: &str, token: &str| {
        let mut command = as_person(
            &cluster,
            ORCHCTL,
            &format!("create configmap {name} --from-literal a=b"),
        );
        command.env("ORCH_TOKEN", token);
        run(command).await
    };
    create("of-pipeline", &token(json!({}))).await.unwrap();
    create("of-ann", &puppet.token(json!({}))).await.unwrap();
    for (token, cause) in [
        (
            token(json!({"repository_owner_id": "666"})),
            "does not have the required value",
        ),
        (
            token(json!({"ref": "refs/pull/1/merge"})),
            "does not have the required value",
        ),
        (
            token(json!({"sub": "repo:acme/blog:ref:refs/heads/main"})),
            "may not create",
        ),
        (String::new(), "is empty"),
    ] {
        has(&create("refused", &token).await.unwrap_err(), cause);
    }
    has(
        &orchctl(&cluster, "login --provider ci").await.unwrap_err(),
        "one of: corp\n",
    );

    let path = cluster.sandbox.path("config/orch/kubeconfig");
    let users = "users: [{name: ci, user: {tokenFile: token}}]\n";
    let text = std::fs::read_to_string(&path)
        .unwrap()
        .replace("cluster: orch", "cluster: orch\n    user: ci");
    std::fs::write(&path, text + users).unwrap();
    std::fs::write(cluster.sandbox.path("config/orch/token"), token(json!({})) + "\n").unwrap();
    has(&orchctl(&cluster, "get configmaps").await.unwrap(), "of-pipeline");

    for (name, user, subject) in [
        ("of-pipeline", format!("ci:{main}"), Value::Null),
        ("of-ann", "corp:ann@example.com".into(), json!("u-17")),
    ] {
        let line: Value = eventually("the write is logged", async || {
            let log = std::fs::read_to_string(cluster.servers[0].file("audit.log")).ok()?;
            serde_json::from_str(log.lines().find(|line| line.contains(name))?).ok()
        })
        .await;
        assert_eq!(
            (&line["format"], &line["user"], &line["subject"]),
            (&json!(1), &json!(user), &subject)
        );
    }
}
