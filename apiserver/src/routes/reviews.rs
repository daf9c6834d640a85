//! Tells callers who they are and what they may do, as `kubectl auth` and k9s ask.

use axum::response::Response;
use http::StatusCode;
use orch_admission::{Access, authorize, rules_of};
use orch_api::{Cluster, Identity, Kind, ObjectKey, Power, Rule, Status, Verb};
use serde::Deserialize;
use serde_json::{Value, json};

use super::exchange::{Exchange, encoded, parse, to_json};

pub(super) const ACCESS_PATH: &str = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";
pub(super) const RULES_PATH: &str = "/apis/authorization.k8s.io/v1/selfsubjectrulesreviews";
pub(super) const SELF_PATH: &str = "/apis/authentication.k8s.io/v1/selfsubjectreviews";
const AUTHORIZATION: &str = "authorization.k8s.io/v1";
const BODY_BYTES: usize = 16 << 10;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Review {
    spec: Question,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Question {
    namespace: String,
    resource_attributes: Option<Attributes>,
    non_resource_attributes: Attributes,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Attributes {
    verb: String,
    group: String,
    resource: String,
    subresource: String,
    namespace: String,
    name: String,
    path: String,
}

/// Also as it was sent, since an answer must repeat it.
async fn question(exchange: &Exchange) -> Result<(Question, Value), Status> {
    let body = exchange.json_body(BODY_BYTES).await?;
    let (review, sent): (Review, Value) = (parse(&body)?, parse(&body)?);
    exchange.server.catch_up().await?;
    Ok((review.spec, sent.get("spec").cloned().unwrap_or_else(|| json!({}))))
}

fn answer(api_version: &str, kind: &str, spec: Option<Value>, status: Value) -> Response {
    let mut review = json!({"apiVersion": api_version, "kind": kind, "metadata": {}, "status": status});
    if let Some(spec) = spec {
        review["spec"] = spec;
    }
    encoded(StatusCode::CREATED, to_json(&review))
}

pub(super) async fn access(exchange: Exchange) -> Result<Response, Status> {
    let (Question { resource_attributes, non_resource_attributes, .. }, spec) = question(&exchange).await?;
    let verdict = match resource_attributes {
        Some(attributes) => judge(&exchange, &attributes),
        None => judge_path(&exchange, &non_resource_attributes),
    };
    let status = verdict.map_or_else(|why| json!({"allowed": false, "reason": why}), |()| json!({"allowed": true}));
    Ok(answer(AUTHORIZATION, "SelfSubjectAccessReview", Some(spec), status))
}

fn judge(exchange: &Exchange, asked: &Attributes) -> Result<(), String> {
    let verb: Verb =
        serde_json::from_value(json!(asked.verb)).map_err(|_| format!("there is no verb {:?}", asked.verb))?;
    let state = exchange.server.cache.read();
    let (plural, part) = asked.resource.split_once('/').unwrap_or((&asked.resource, &asked.subresource));
    if Power::from_resource(plural).is_some() {
        let rules = rules_of(&state, &exchange.caller, &asked.namespace);
        let holds = rules.iter().any(|rule| rule.covers_named(verb, plural, &asked.name));
        let deed = format!("{verb} {plural} {}", asked.name);
        return holds.then_some(()).ok_or_else(|| format!("{} may not {}", exchange.caller, deed.trim_end()));
    }
    let kind = match plural {
        "*" => {
            let holds = rules_of(&state, &exchange.caller, &asked.namespace).iter().any(|rule| rule.covers(verb, "*"));
            return holds.then_some(()).ok_or_else(|| format!("{} may not {verb} everything", exchange.caller));
        }
        // Views of another kind.
        "pods" => Some(Kind::Allocation),
        "services" => Some(Kind::Endpoint),
        _ => Kind::from_plural(plural),
    };
    // k9s stops asking for what is not served once it is told no.
    let kind = kind.filter(|_| matches!(asked.group.as_str(), "" | "*" | "orch.dev"));
    let kind = kind.ok_or_else(|| format!("the server has no {plural}"))?;
    let key = ObjectKey::new(if kind.info().namespaced { &asked.namespace } else { "" }, &asked.name);
    authorize(&state, &exchange.caller, Access { verb, kind, subresource: part, key: &key }).map_err(|it| it.message)
}

fn judge_path(exchange: &Exchange, Attributes { verb, path, .. }: &Attributes) -> Result<(), String> {
    match path.split('/').nth(1) {
        Some("metrics") if verb == "get" => {
            let access = Access { verb: Verb::Get, kind: Kind::Cluster, subresource: "metrics", key: &Cluster::key() };
            authorize(&exchange.server.cache.read(), &exchange.caller, access).map_err(|status| status.message)
        }
        Some("healthz" | "readyz" | "version" | "api" | "apis" | "openapi") if verb == "get" => Ok(()),
        _ => Err(format!("the server has nothing to {verb} at {path}")),
    }
}

pub(super) async fn rules(exchange: Exchange) -> Result<Response, Status> {
    let (Question { namespace, .. }, spec) = question(&exchange).await?;
    let rules = rules_of(&exchange.server.cache.read(), &exchange.caller, &namespace);
    let rules = rules.iter().map(|Rule { resources, verbs, resource_names }| {
        json!({"apiGroups": [""], "resources": resources, "verbs": verbs, "resourceNames": resource_names})
    });
    // What these two may do is not written in roles.
    let incomplete = matches!(exchange.caller, Identity::Node { .. } | Identity::Joiner);
    let status = json!({"resourceRules": Vec::from_iter(rules), "nonResourceRules": [], "incomplete": incomplete});
    Ok(answer(AUTHORIZATION, "SelfSubjectRulesReview", Some(spec), status))
}

pub(super) async fn who(exchange: Exchange) -> Result<Response, Status> {
    question(&exchange).await?;
    let status = json!({"userInfo": {"username": exchange.caller.to_string()}});
    Ok(answer("authentication.k8s.io/v1", "SelfSubjectReview", None, status))
}
