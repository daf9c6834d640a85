//! Signing in to the console through a provider.

use orch_api::wire::sign_in::{LINKS_PATH, SignInLink};
use orch_client::Request;
use tokio::net::TcpStream;

use super::puppet::now;
use super::*;
use crate::console::browser::Browser;
use crate::console::visitor::{Answer, Visitor, exchange};

#[tokio::test]
#[ignore = "needs oidc-provider-mock, curl and chromedriver"]
async fn chromium_signs_in_and_stays_in_until_the_provider_is_deleted() {
    let cluster = Cluster::with_agents(0).await;
    // Another site than the provider's, so that the rules for cookies apply.
    let address = cluster.servers[0].address;
    let origin = format!("https://orch.test:{}", address.port());
    let mut provider = mock::start(&cluster, &format!("{origin}/ui/callback")).await;
    cluster.admin.create(&cluster.sleeper("web", 1)).await.unwrap();
    let browser = Browser::start(&cluster.sandbox).await;

    browser.open(&format!("{origin}/ui/jobs")).await;
    browser.shows("#sign-on-corp", "Sign in with corp").await;
    browser.click("#sign-on-corp").await;
    browser.click("button[value=ann]").await;
    browser.shows("#user", "corp:ann@example.com").await;
    browser.holds("location.pathname === '/ui/jobs'").await;
    browser.shows("main", "web").await;

    provider.kill();
    browser.open(&format!("{origin}/ui/jobs/default/web")).await;
    browser.confirm("stop").await;
    until("the job is stopped", async || {
        cluster.admin.get::<Job>(&key("web")).await.unwrap().spec.stopped
    })
    .await;

    cluster
        .admin
        .delete::<IdentityProvider>(&ObjectKey::global("corp"))
        .await
        .unwrap();
    browser
        .shows("#failure", "the identity provider corp was deleted")
        .await;
    assert_eq!(browser.complaints().await, [] as [Value; 0]);
}

/// Goes to the provider, and returns the path that it sends the browser back to.
async fn set_out(visitor: &mut Visitor, puppet: &Puppet) -> String {
    let away = visitor.follow("/ui/sign-on?provider=corp&next=//elsewhere.test").await;
    let path = away.header("location").strip_prefix(&puppet.issuer).unwrap();
    let stream = TcpStream::connect(puppet.issuer.trim_start_matches("http://")).await;
    let back = exchange(stream.unwrap(), &format!("GET {path}"), "", "").await;
    back.header("location")
        .strip_prefix("https://localhost")
        .unwrap()
        .into()
}

fn lifetime(answer: &Answer) -> u64 {
    let (_, rest) = answer.header("set-cookie").split_once("Max-Age=").unwrap();
    rest.split(';').next().unwrap().parse().unwrap()
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn a_sign_in_may_end_on_another_server_but_only_in_its_own_browser() {
    let cluster = Cluster::start(Plan::on_etcd(&["server"], 2)).await;
    let puppet = Puppet::start().await;
    trust(&cluster, &puppet.issuer, json!({})).await;
    let mut ann = Visitor::of(&cluster.servers[0]);
    let mut other = ann.clone();
    set_out(&mut other, &puppet).await;
    // More than a cookie holds.
    let groups = (0..200).map(|index| format!("{index:036}")).chain(["shop".into()]);
    puppet.strings().claims = json!({"groups": Vec::from_iter(groups)});
    let back = set_out(&mut ann, &puppet).await;
    Visitor::of(&cluster.servers[0])
        .get(&back)
        .await
        .expect(401, "began in another browser");
    other.get(&back).await.expect(401, "is for another sign-in");
    ann.get(&format!("{back}&iss=other"))
        .await
        .expect(401, "from another provider");
    ann.get(&format!("{back}&error=%3Cb%3E"))
        .await
        .expect(401, "corp refused: &lt;b&gt;");

    ann.address = cluster.servers[1].address;
    let replay = ann.clone();
    let signed_in = ann.follow(&back).await;
    assert_eq!(signed_in.header("location"), "/ui");
    assert!((540..=600).contains(&lifetime(&signed_in)) && ann.cookie.len() < 4096);
    replay.get(&back).await.expect(401, "invalid_grant");
    ann.address = cluster.servers[0].address;
    ann.get("/ui/jobs").await.expect(200, "corp:ann@example.com");

    // A link, as from `orchctl ui`, does not outlast the token either.
    let brief = holder(&cluster, &puppet.token(json!({"exp": now() + 4})));
    let link: SignInLink = brief
        .send(Request::post(LINKS_PATH))
        .await
        .unwrap()
        .json()
        .await
        .unwrap();
    other.follow(&link.path).await.expect(303, "");
    until("the session ends", async || other.get("/ui/jobs").await.code == 401).await;

    let longer = json!({"spec": {"consoleSession": "8h"}});
    cluster
        .admin
        .patch::<IdentityProvider>(&ObjectKey::global("corp"), &longer)
        .await
        .unwrap();
    ann.get("/ui/jobs").await.expect(401, "has changed; sign in again");
    let back = set_out(&mut ann, &puppet).await;
    assert!((28_700..=28_800).contains(&lifetime(&ann.follow(&back).await)));
}
