//! Sign-on through OpenID Connect: against oidc-provider-mock and Vault, and a provider that does as it is told.

mod console;
mod login;
mod mock;
mod puppet;
mod rights;
mod tokens;
mod vault;

use std::process::Command;

use orch_api::{IdentityProvider, Job, ObjectKey, Reason, RoleBinding};
use orch_client::{Client, ClientError};
use serde_json::{Value, json};

use self::puppet::Puppet;
use crate::harness::*;
use crate::security::callers::object;

fn with(mut base: Value, change: Value) -> Value {
    base.as_object_mut()
        .unwrap()
        .extend(change.as_object().unwrap().clone());
    base
}

fn provider(name: &str, issuer: &str, change: Value) -> IdentityProvider {
    let spec = json!({"issuer": issuer, "clientId": "orch", "usernameClaim": "email", "groupsClaim": "groups"});
    object(name, json!({"spec": with(spec, change)}))
}

/// Adds the provider `corp`, whose group `shop` are developers in `default`.
async fn trust(cluster: &Cluster, issuer: &str, change: Value) {
    cluster.admin.create(&provider("corp", issuer, change)).await.unwrap();
    bind(cluster, "shop", json!({"role": "developer", "groups": ["corp:shop"]})).await;
}

async fn bind(cluster: &Cluster, name: &str, fields: Value) {
    let binding: RoleBinding = object(&format!("default/{name}"), fields);
    cluster.admin.create(&binding).await.unwrap();
}

/// Waits until the status of `corp` has a problem with these words or, with None, none.
async fn status_says(cluster: &Cluster, words: Option<&str>) {
    until(&format!("the provider's problem is {words:?}"), async || {
        let stored = cluster.admin.get::<IdentityProvider>(&ObjectKey::global("corp")).await;
        stored.is_ok_and(|stored| match (stored.problem(), words) {
            (Some(problem), Some(words)) => problem.contains(words),
            (problem, words) => problem.is_none() && words.is_none(),
        })
    })
    .await;
}

fn holder(cluster: &Cluster, token: &str) -> Client {
    cluster.admin.with_token(token).unwrap()
}

async fn jobs(client: &Client) -> Result<Vec<Job>, ClientError> {
    client.list("default", "", "").await
}

/// Why the token was not taken.
async fn rejection(cluster: &Cluster, token: &str) -> String {
    let error = jobs(&holder(cluster, token)).await.expect_err("the token was taken");
    assert_eq!(error.reason(), Some(Reason::Unauthorized), "{error}");
    error.to_string()
}

/// As someone who has nothing but what is in `config/orch/kubeconfig`.
fn as_person(cluster: &Cluster, program: &str, line: &str) -> Command {
    let sandbox = &cluster.sandbox;
    let mut command = sandbox.command(program);
    command
        .env("KUBECONFIG", sandbox.path("config/orch/kubeconfig"))
        .current_dir(sandbox.path(""))
        .args(line.split_whitespace());
    command
}

async fn orchctl(cluster: &Cluster, line: &str) -> Result<String, String> {
    run(as_person(cluster, ORCHCTL, line)).await
}

/// Gives that person the kubeconfig without credentials.
async fn hand_out_kubeconfig(cluster: &Cluster) {
    let text = cluster.orchctl(&["login", "--print-kubeconfig"]).await;
    assert!(!text.contains("token"), "{text}");
    std::fs::create_dir_all(cluster.sandbox.path("config/orch")).unwrap();
    std::fs::write(cluster.sandbox.path("config/orch/kubeconfig"), text).unwrap();
}

/// With curl for a browser, which is given `flags`.
async fn log_in(cluster: &Cluster, words: &str, flags: &str) -> Result<String, String> {
    let browser = cluster
        .sandbox
        .script("browser", &format!("exec curl -qsL {flags} \"$1\""));
    let mut command = as_person(cluster, ORCHCTL, &format!("login {words}"));
    command.env("BROWSER", browser);
    run(command).await
}

#[track_caller]
fn has(text: &str, wanted: &str) {
    assert!(text.contains(wanted), "no {wanted:?} in:\n{text}");
}
