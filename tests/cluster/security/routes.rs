//! Every route, tried by every kind of caller.

use orch_api::wire::{Batch, BatchReply, Write};
use orch_api::{Cluster as ClusterObject, ControllerName, Job, Kind, ObjectKey, Reason, V0_2};
use orch_apiserver::{Place, Route};
use orch_client::{Client, ClientError, Request};
use serde_json::json;

use super::callers::*;
use crate::harness::*;

const ANYONE: &str = "stranger admin operator viewer developer outsider metrics proxy scheduler certificates cache joiner node neighbour";
const KNOWN: &str =
    "admin operator viewer developer outsider metrics proxy scheduler certificates cache joiner node neighbour";
const READERS: &str = "admin operator viewer developer";
const WRITERS: &str = "admin operator developer";
const ADMINS: &str = "admin operator";
const OWN_NODE: &str = "admin operator node";

/// Who gets through. A route for any kind is tried on a job in `default`, and one for nodes on that of `node`.
const TABLE: &[(Route, &str)] = &[
    (Route::Health, ANYONE),
    (Route::Readiness, ANYONE),
    (Route::SignOnOffer, ANYONE),
    (Route::SignOnStep, ANYONE),
    (Route::Discovery, KNOWN),
    (Route::ReviewAccess, KNOWN),
    (Route::ReviewRules, KNOWN),
    (Route::ReviewSelf, KNOWN),
    (
        Route::SignInLink,
        "admin operator viewer developer outsider metrics proxy",
    ),
    // These take a session, and no bearer token. `console::forms` tries what each session may do.
    (Route::ConsolePage, ""),
    (Route::ConsoleForm, ""),
    (Route::Metrics, "admin operator viewer metrics"),
    (Route::Get, READERS),
    (Route::GetStatus, READERS),
    (Route::List, READERS),
    (Route::GetServices, "admin operator viewer developer node neighbour"),
    (Route::PrometheusTargets, "admin operator viewer node neighbour"),
    (Route::TraefikConfiguration, "admin operator viewer node neighbour"),
    (
        Route::Watch,
        "admin operator viewer developer scheduler certificates cache",
    ),
    (Route::Feed, "admin operator viewer scheduler certificates cache"),
    (Route::Create, WRITERS),
    (Route::Update, WRITERS),
    (Route::Patch, WRITERS),
    (Route::Delete, WRITERS),
    (Route::Batch, WRITERS),
    // The scheduler may too, but only in a batch that carries the term of its lease.
    (Route::UpdateStatus, ADMINS),
    (Route::PatchStatus, ADMINS),
    (Route::GetScale, READERS),
    (Route::UpdateScale, WRITERS),
    (Route::PatchScale, WRITERS),
    (Route::Plan, WRITERS),
    (Route::Conflicts, READERS),
    (Route::Control, WRITERS),
    (Route::Evict, WRITERS),
    (Route::Log, READERS),
    (Route::Exec, WRITERS),
    (Route::ExecOverFrames, WRITERS),
    (Route::PortForward, WRITERS),
    (Route::PortForwardOverFrames, WRITERS),
    (Route::Restart, WRITERS),
    (Route::Signal, WRITERS),
    (Route::AllocationUsage, READERS),
    (Route::Archive, "admin operator"),
    (Route::Invite, "admin operator"),
    (Route::NodeUsage, "admin operator viewer"),
    (Route::Tunnels, "admin operator viewer"),
    (Route::Enrol, "admin operator joiner node"),
    (Route::Heartbeat, OWN_NODE),
    (Route::ListenForCalls, OWN_NODE),
    (Route::FollowNetwork, OWN_NODE),
    (Route::ClaimSubnet, OWN_NODE),
    (Route::AnswerCall, OWN_NODE),
    (Route::FollowRoutes, "admin operator proxy"),
    (Route::ProxyReply, "admin operator proxy"),
    (Route::Proxies, "admin operator viewer certificates"),
    (Route::AskProxies, ADMINS),
    (Route::Routes, "admin operator viewer"),
    (
        Route::JobRoutes,
        "admin operator viewer developer scheduler certificates",
    ),
    // Any node is told that an allocation is gone.
    (Route::Release, "admin operator node neighbour"),
    (Route::TaskIdentity, "node neighbour"),
    (Route::ChangeSigningKeys, ADMINS),
    (Route::OpenIdConfiguration, ANYONE),
    (Route::PublicKeys, ANYONE),
    (Route::GetJoinToken, ADMINS),
    (Route::RotateJoinToken, ADMINS),
    (Route::GetCredentials, ADMINS),
    (Route::ChangeCredentials, ADMINS),
    (Route::RenewCredential, KNOWN),
    (Route::SaveSnapshot, "admin"),
    (Route::RestoreSnapshot, "admin"),
    // Last, since it takes effect.
    (Route::Reconcile, "admin"),
];

/// Names nothing that exists, or is a dry run, so that those who get through change nothing.
fn request(route: Route) -> Request {
    let job = |name| Kind::Job.path(&key(name));
    let path = match route.place() {
        Place::Path(path) => path.into(),
        Place::Documents => "/apis".into(),
        Place::Console => "/ui/submit".into(),
        Place::Services => "/apis/orch.dev/v1/namespaces/default/services".into(),
        Place::Collection => job(""),
        Place::Watched => job("") + "?watch=true",
        Place::Object => job("absent"),
        Place::StatusPart => job("absent") + "/status",
        Place::Part(Kind::Node, part) => format!("{}/{part}", Kind::Node.path(&ObjectKey::global("own"))),
        Place::Part(Kind::Cluster, part) => format!("{}/{part}", Kind::Cluster.path(&ClusterObject::key())),
        Place::Part(Kind::Keyring, part) => format!("{}/{part}", Kind::Keyring.path(&ObjectKey::global("absent"))),
        Place::Part(kind, part) => format!("{}/{part}", kind.path(&key("absent"))),
    };
    let request = Request::new(route.method(), path);
    let body = json!({"metadata": {"name": "absent"}});
    match (route, route.method().as_str()) {
        (Route::Feed, _) => request.query("resources", "jobs"),
        (Route::Batch, _) => {
            let write = Write::delete(&object::<Job>("default/absent", json!({})));
            request.json(&Batch {
                fence: None,
                transactions: vec![vec![write]],
            })
        }
        (_, "GET") => request,
        (_, "PATCH") => request.query("dryRun", "All").merge_patch(&body),
        _ => request.query("dryRun", "All").json(&body),
    }
}

async fn gets_through(client: &Client, route: Route) -> bool {
    let reason = match client.send(request(route)).await {
        Ok(reply) if route == Route::Batch => reply.json::<BatchReply>().await.unwrap().failures[0]
            .as_ref()
            .map(|status| status.reason),
        Ok(_) => None,
        Err(ClientError::Refused(status)) => Some(status.reason),
        // The sign-in page.
        Err(ClientError::Malformed(answer)) if answer.ends_with("401 Unauthorized") => Some(Reason::Unauthorized),
        Err(error) => panic!("{route:?}: {error}"),
    };
    !matches!(reason, Some(Reason::Unauthorized | Reason::Forbidden))
}

#[test]
fn every_route_has_a_row() {
    let rows = |route: &Route| TABLE.iter().filter(|(listed, _)| listed == route).count();
    let missing: Vec<_> = Route::ALL.iter().filter(|route| rows(route) != 1).collect();
    assert!(missing.is_empty(), "say in TABLE, once, who may use {missing:?}");
}

#[tokio::test]
async fn every_route_lets_in_just_those_in_its_row() {
    let cluster = Cluster::start(Plan::embedded(&["apiserver"])).await;
    // Some rights come only with the cluster's version, which this controller sets.
    let _keyring = cluster.spawn_controller(ControllerName::Keyring, "keyring", &[]);
    until("the cluster has its version", async || {
        let object: ClusterObject = cluster.admin.get(&ClusterObject::key()).await.unwrap();
        object.status.version.is_some_and(|version| version >= V0_2)
    })
    .await;
    add_namespace(&cluster, "elsewhere").await;
    let from_file = |name| {
        cluster
            .admin
            .with_token(cluster.servers[0].kubeconfig(name).token().unwrap())
            .unwrap()
    };
    let callers = [
        (
            "stranger",
            cluster.admin.with_token("orch-token-1.operator.guessed").unwrap(),
        ),
        ("admin", cluster.admin.clone()),
        ("operator", user(&cluster, "operator --role admin -A").await),
        ("viewer", user(&cluster, "viewer --role viewer -A").await),
        (
            "developer",
            user(&cluster, "developer --role developer -n default").await,
        ),
        ("outsider", user(&cluster, "outsider --role admin -n elsewhere").await),
        ("metrics", user(&cluster, "metrics --role metrics -A").await),
        ("proxy", user(&cluster, "proxy --role ingress -A").await),
        ("scheduler", from_file("controllers/scheduler")),
        ("certificates", from_file("controllers/certificates")),
        ("cache", from_file("controllers/all")),
        ("joiner", joiner(&cluster, &join_token(&cluster.servers[0]))),
        ("node", node(&cluster, "own").await.0),
        ("neighbour", node(&cluster, "other").await.0),
    ];
    let mut wrong = Vec::new();
    for &(route, expected) in TABLE {
        let mut found = Vec::new();
        for (name, client) in &callers {
            found.extend(gets_through(client, route).await.then_some(*name));
        }
        if found.join(" ") != expected {
            wrong.push(format!("{route:?} lets in: {}", found.join(" ")));
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}
