//! What people do, in a real browser.
//!
//! These run alone: Chromium fails a request with `ERR_NETWORK_CHANGED` when another test starts or ends a container.

use orch_api::{Job, Node, ObjectKey, Phase};
use serde_json::{Value, json};

use super::browser::{Browser, ENTER, ESCAPE};
use super::link;
use crate::harness::*;
use crate::security::callers::{bearer, object};

const MARKUP: &str = "</pre></dd></textarea><img src=x onerror=alert(1)><b class=injected>";

#[tokio::test]
#[ignore = "needs chromium, chromedriver and the machine to itself"]
async fn an_operator_submits_a_job_reads_its_log_and_drains_its_node() {
    let mut cluster = Cluster::with_agents(2).await;
    let browser = Browser::start(&cluster.sandbox).await;
    browser.open(&link(&cluster).await).await;
    browser.shows("#all-well", "Nothing needs attention").await;
    browser.shows("#map", "node-1").await;

    let gate = cluster.sandbox.path("gate");
    let script = format!("echo '{MARKUP}'; until [ -e {gate} ]; do sleep 0.1; done; echo later; exec sleep 900");
    let mut job = json!(cluster.job("web", 1, &script));
    job["metadata"] = json!({"name": "web", "labels": {"team": MARKUP}, "annotations": {"note": MARKUP}});
    job["spec"]["groups"][0]["update"] = json!({"canaries": 1});
    browser.click("#submit").await;
    browser.fill("#yaml", &job.to_string()).await;
    browser.click("#plan").await;
    // No label can hold markup, so it comes back only in the refusal and the editor.
    browser.shows("#failure", "metadata.labels").await;
    assert_eq!(
        browser.evaluate("document.getElementById('yaml').value").await,
        job.to_string()
    );
    job["metadata"]["labels"]["team"] = "shop".into();
    browser.fill("#yaml", &job.to_string()).await;
    browser.click("#plan").await;
    browser.shows("#outcome", "1 would start").await;
    browser.shows(".diff", MARKUP).await;
    assert!(cluster.all::<Job>("").await.is_empty());
    browser.click("#apply").await;

    browser.shows("#state", "Healthy").await;
    browser.shows("#why", "web is ready").await;
    browser.shows("#metadata", "team=shop").await;
    browser.click("#allocations .button").await;
    browser.shows("#log pre", MARKUP).await;
    std::fs::write(gate, "").unwrap();
    browser.shows("#log pre", "later").await;
    browser.shows("#metadata", MARKUP).await;
    assert_eq!(browser.count("main img, .injected").await, 0);
    browser.press(ESCAPE).await;
    browser.holds("!document.getElementById('log')").await;

    // What is typed outlasts the updates.
    browser.fill("#rollout input[name=count]", "2").await;
    cluster.orchctl(&["annotate", "job/web", "seen=yes"]).await;
    browser.shows("#metadata", "seen").await;
    browser.press(ENTER).await;
    browser.shows("#rollout", "2 healthy").await;
    browser.shows("#versions del", "count: 1").await;

    let mut groups = json!(cluster.admin.get::<Job>(&key("web")).await.unwrap().spec.groups);
    groups[0]["tasks"][0]["env"]["RELEASE"] = "two".into();
    cluster
        .admin
        .patch::<Job>(&key("web"), &json!({"spec": {"groups": groups}}))
        .await
        .unwrap();
    browser.shows("#state", "Canary").await;
    browser.click("#promote-3 button").await;
    browser.shows("#why", "version 3 is rolled out").await;
    browser.confirm("undo").await;
    browser.shows("#version-4 del", "RELEASE").await;
    browser.click("#promote-4 button").await;
    browser.shows("#why", "version 4 is rolled out").await;

    let running_on = async || {
        let running = cluster
            .allocations("web")
            .await
            .into_iter()
            .filter(|it| it.status.phase == Phase::Running);
        Vec::from_iter(running.map(|it| it.spec.node_name.to_string()))
    };
    let node = running_on().await.remove(0);
    browser.click(&format!("#allocations a[href$={node}]")).await;
    browser.shows("#chart-memory", "%").await;
    // A click beside a dialog only closes it.
    browser.click("#ask-drain").await;
    browser
        .holds("getComputedStyle(document.querySelector('#cordon button')).pointerEvents === 'none'")
        .await;
    browser.press(ESCAPE).await;
    // The old page is live too, and may show the new state just before it goes, and takes a click with it.
    browser.evaluate("window.isOld = true").await;
    browser.click("#cordon button").await;
    browser.holds("!window.isOld").await;
    browser.shows("#state", "Cordoned").await;
    browser.confirm("drain").await;
    browser.shows("#state", "Drained").await;
    let nodes = running_on().await;
    assert!(nodes.len() == 2 && !nodes.contains(&node), "{nodes:?}");

    browser.click("#allocations a[href$=web]").await;
    browser.confirm("stop").await;
    browser.shows("#state", "Stopped").await;

    browser.evaluate("window.isSamePage = true").await;
    cluster.servers[0].process.kill();
    browser.shows("#connection", "is lost").await;
    cluster.servers[0].process.start();
    browser
        .holds("document.getElementById('connection').hidden && window.isSamePage")
        .await;
    assert_eq!(browser.complaints().await, [] as [Value; 0]);
}

#[tokio::test]
#[ignore = "needs chromium, chromedriver and the machine to itself"]
async fn a_viewer_gets_around_by_keyboard_changes_nothing_and_is_signed_out_by_a_revocation() {
    let cluster = Cluster::with_agents(1).await;
    cluster.launch(&cluster.sleeper("web", 1)).await;
    let browser = Browser::start(&cluster.sandbox).await;
    let origin = cluster.servers[0].url();
    browser.open(&format!("{origin}/ui/jobs/default/web")).await;
    browser
        .fill("#token", &bearer(&cluster, "vera --role viewer -A").await)
        .await;
    browser.press(ENTER).await;
    browser.shows("#state", "Healthy").await;
    browser.click("#allocations .button").await;
    browser.shows("#log pre", "started").await;
    let controls = "main form[method=post], #edit, #submit";
    assert_eq!(browser.count(controls).await, 0);

    // Names are validated where they are made, but not where an event or a status mentions them.
    let mut event = note("odd", MARKUP);
    event.involved_object.kind = "Job".into();
    event.involved_object.name = "web".into();
    event.reason = MARKUP.into();
    cluster.admin.create(&event).await.unwrap();
    browser.shows("#events strong", MARKUP).await;
    assert_eq!(browser.count("main img, .injected").await, 0);
    cluster.admin.create(&object::<Node>("spare", json!({}))).await.unwrap();
    let status = json!({"status": {"agent": {"address": MARKUP, "version": MARKUP}}});
    cluster
        .admin
        .patch_status::<Node>(&ObjectKey::global("spare"), &status)
        .await
        .unwrap();

    browser.press("gn").await;
    browser.shows("#nodes", MARKUP).await;
    browser.press("/spar").await;
    browser
        .holds("document.querySelectorAll('tbody tr').length === 1 && document.activeElement.value === 'spar'")
        .await;
    browser.press(&format!("{ESCAPE}j{ENTER}")).await;
    browser.shows("#machine", MARKUP).await;
    assert_eq!(
        (
            browser.count(controls).await,
            browser.count("main img, .injected").await
        ),
        (0.into(), 0.into())
    );
    for (key, title) in [
        ("gv", "Volumes"),
        ("gc", "Control plane"),
        ("gj", "Jobs"),
        ("go", "Overview"),
    ] {
        browser.press(key).await;
        browser.shows("h1", title).await;
        assert_eq!(
            browser.count(&format!("{controls}, main img, .injected")).await,
            0,
            "{title}"
        );
    }

    let red = "Number(getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0])";
    for (scheme, test) in [("dark", "< 50"), ("light", "> 200")] {
        browser.prefer(scheme).await;
        browser.holds(&format!("{red} {test}")).await;
    }
    assert_eq!(browser.complaints().await, [] as [Value; 0]);
    browser
        .evaluate("document.body.setAttribute('style', 'color: red')")
        .await;
    until("the policy refuses inline style", async || {
        !browser.complaints().await.is_empty()
    })
    .await;

    cluster.orchctl(&["token", "revoke", "vera"]).await;
    browser.shows("#failure", "the token vera was revoked").await;
}
