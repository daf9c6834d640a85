//! Tells callers who they are and what they may do, as `kubectl auth` and k9s ask.

use std::sync::Arc;

use axum::extract::State;
use axum::response::Response;
use http::StatusCode;
use orch_api::{Cluster, Identity, Kind, ObjectKey, Power, Rule, Status, Verb};
use orch_authorization::{Access, authorize, rules_of};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::reader::Reader;
use crate::request::{LimitedBody, RequestContext, parse};
use crate::response::{Reply, encoded, to_json};

pub(crate) const ACCESS_PATH: &str = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";
pub(crate) const RULES_PATH: &str = "/apis/authorization.k8s.io/v1/selfsubjectrulesreviews";
pub(crate) const SELF_PATH: &str = "/apis/authentication.k8s.io/v1/selfsubjectreviews";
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
async fn question(
    reader: &Reader,
    context: &RequestContext,
    body: LimitedBody<BODY_BYTES>,
) -> Result<(Question, Value), Status> {
    let body = body.json(context).await?;
    let review: Review = parse(&body)?;
    let sent: Value = parse(&body)?;
    reader.catch_up().await?;
    Ok((review.spec, sent.get("spec").cloned().unwrap_or_else(|| json!({}))))
}

fn answer(api_version: &str, kind: &str, spec: Option<Value>, status: Value) -> Response {
    let mut review = json!({"apiVersion": api_version, "kind": kind, "metadata": {}, "status": status});
    if let Some(spec) = spec {
        review["spec"] = spec;
    }
    encoded(StatusCode::CREATED, to_json(&review))
}

pub(crate) async fn access(
    State(reader): State<Arc<Reader>>,
    context: RequestContext,
    body: LimitedBody<BODY_BYTES>,
) -> Reply {
    let (
        Question {
            resource_attributes,
            non_resource_attributes,
            ..
        },
        spec,
    ) = question(&reader, &context, body).await?;
    let verdict = match resource_attributes {
        Some(attributes) => check_resource(&reader, context.caller.identity(), &attributes),
        None => check_path(&reader, context.caller.identity(), &non_resource_attributes),
    };
    let status = verdict.map_or_else(
        |why| json!({"allowed": false, "reason": why}),
        |()| json!({"allowed": true}),
    );
    Ok(answer(AUTHORIZATION, "SelfSubjectAccessReview", Some(spec), status))
}

fn check_resource(reader: &Reader, caller: &Identity, asked: &Attributes) -> Result<(), String> {
    let verb: Verb =
        serde_json::from_value(json!(asked.verb)).map_err(|_| format!("there is no verb {:?}", asked.verb))?;
    let state = reader.state();
    let (plural, part) = asked
        .resource
        .split_once('/')
        .unwrap_or((&asked.resource, &asked.subresource));
    if Power::from_resource(plural).is_some() {
        let rules = rules_of(&state, caller, &asked.namespace);
        let is_allowed = rules.iter().any(|rule| rule.covers_named(verb, plural, &asked.name));
        let action = format!("{verb} {plural} {}", asked.name);
        return if is_allowed {
            Ok(())
        } else {
            Err(format!("{caller} may not {}", action.trim_end()))
        };
    }
    let kind = match plural {
        "*" => {
            let is_allowed = rules_of(&state, caller, &asked.namespace)
                .iter()
                .any(|rule| rule.covers(verb, "*"));
            return if is_allowed {
                Ok(())
            } else {
                Err(format!("{caller} may not {verb} everything"))
            };
        }
        // Views of another kind.
        "pods" => Some(Kind::Allocation),
        "services" => Some(Kind::Endpoint),
        _ => Kind::from_plural(plural),
    };
    // k9s stops asking for what is not served once it is told no.
    let (Some(kind), "" | "*" | "orch.dev") = (kind, asked.group.as_str()) else {
        return Err(format!("the server has no {plural}"));
    };
    let key = ObjectKey::new(if kind.info().namespaced { &asked.namespace } else { "" }, &asked.name);
    authorize(
        &state,
        caller,
        Access {
            verb,
            kind,
            subresource: part,
            key: &key,
        },
    )
    .map_err(|it| it.message)
}

fn check_path(reader: &Reader, caller: &Identity, Attributes { verb, path, .. }: &Attributes) -> Result<(), String> {
    match path.split('/').nth(1) {
        Some("metrics") if verb == "get" => {
            let access = Access {
                verb: Verb::Get,
                kind: Kind::Cluster,
                subresource: "metrics",
                key: &Cluster::key(),
            };
            authorize(&reader.state(), caller, access).map_err(|status| status.message)
        }
        Some("healthz" | "readyz" | "version" | "api" | "apis" | "openapi") if verb == "get" => Ok(()),
        _ => Err(format!("the server has nothing to {verb} at {path}")),
    }
}

pub(crate) async fn rules(
    State(reader): State<Arc<Reader>>,
    context: RequestContext,
    body: LimitedBody<BODY_BYTES>,
) -> Reply {
    let (Question { namespace, .. }, spec) = question(&reader, &context, body).await?;
    let rules = rules_of(&reader.state(), context.caller.identity(), &namespace);
    let rules = rules.iter().map(
        |Rule {
             resources,
             verbs,
             resource_names,
         }| {
            json!({"apiGroups": [""], "resources": resources, "verbs": verbs, "resourceNames": resource_names})
        },
    );
    // What these two may do is not written in roles.
    let incomplete = matches!(context.caller.identity(), Identity::Node { .. } | Identity::Joiner);
    let status = json!({"resourceRules": Vec::from_iter(rules), "nonResourceRules": [], "incomplete": incomplete});
    Ok(answer(AUTHORIZATION, "SelfSubjectRulesReview", Some(spec), status))
}

pub(crate) async fn who(
    State(reader): State<Arc<Reader>>,
    context: RequestContext,
    body: LimitedBody<BODY_BYTES>,
) -> Reply {
    question(&reader, &context, body).await?;
    let mut user = json!({"username": context.caller.name()});
    if let Identity::Person(person) = context.caller.identity() {
        user["uid"] = json!(person.subject);
        user["groups"] = json!(person.groups);
    }
    let status = json!({"userInfo": user});
    Ok(answer("authentication.k8s.io/v1", "SelfSubjectReview", None, status))
}
