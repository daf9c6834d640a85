//! The cluster as an OpenID Connect issuer: tokens for nodes, public keys for anyone, and changes to those keys.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use http::header::{CACHE_CONTROL, HOST};
use http::uri::Authority;
use orch_api::wire::{AGENT_LOCATION_HEADER, IdentityRequest, SigningChange};
use orch_api::{Cluster, Identity, Keyring, ObjectKey, Reason, Span, Status, Time, Verb};
use orch_issuer::{Issuance, key_set, openid_configuration};
use serde::Serialize;

use crate::issuer::Issuer;
use crate::reader::Reader;
use crate::request::{LimitedBody, RequestContext, Target, parse};
use crate::response::{Reply, json};

const BODY_BYTES: usize = 4 << 10;
const FIRST_KEY_TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) async fn token(
    State(issuer): State<Arc<Issuer>>,
    context: RequestContext,
    target: Target,
    body: LimitedBody<BODY_BYTES>,
) -> Reply {
    let access = target.access(Verb::Create);
    context.caller.authorize(access).await?;
    let request: IdentityRequest = parse(&body.bytes().await?)?;
    // A server that lags must not vouch for an allocation that has ended.
    issuer.reader.catch_up().await?;
    let issuance = {
        let state = issuer.reader.state();
        context.caller.authorize_in(&state, access)?;
        if let Identity::Node { name, .. } = context.caller.identity() {
            state.check_agent_location(&ObjectKey::global(name), context.header(AGENT_LOCATION_HEADER))?;
        }
        Issuance::decide(&state, &issuer.region, &target.key, &request)?
    };
    Ok(cached("no-store", &issuer.issue(issuance).await?))
}

/// A verifier checks that this names the address at which it asked. So until an issuer is set, it names that.
pub(crate) async fn configuration(State(reader): State<Arc<Reader>>, request: Request) -> Reply {
    let cluster: Cluster = reader.state().object(&Cluster::key()).unwrap_or_default();
    let mut issuer = cluster.spec.issuer;
    if issuer.is_empty() {
        let header = || Authority::try_from(request.headers().get(HOST)?.as_bytes()).ok();
        let host = request
            .uri()
            .authority()
            .cloned()
            .or_else(header)
            .filter(|host| host.as_str().len() <= 260);
        let host = host.ok_or_else(|| Status::new(Reason::BadRequest, "the request names no valid host"))?;
        issuer = format!("https://{host}");
    }
    Ok(cached("no-cache", &openid_configuration(&issuer)))
}

/// A verifier may keep an empty answer for long, so the first to ask has the first key made.
pub(crate) async fn public_keys(State(issuer): State<Arc<Issuer>>) -> Response {
    let can_store = || issuer.reader.readiness.check().is_ok() && issuer.usable_keyring().is_ok();
    if issuer.signing_keys().keys.is_empty() && can_store() {
        drop(tokio::time::timeout(FIRST_KEY_TIMEOUT, issuer.prepare_for(Span::default())).await);
    }
    let published = key_set(&issuer.signing_keys(), Time::now());
    // Half of the time for which a new key waits by default.
    cached(
        if published.keys.is_empty() {
            "no-store"
        } else {
            "max-age=30"
        },
        &published,
    )
}

pub(crate) async fn change_keys(
    State(issuer): State<Arc<Issuer>>,
    context: RequestContext,
    target: Target,
    body: LimitedBody<BODY_BYTES>,
) -> Reply {
    let access = target.access(Verb::Create);
    context.caller.authorize(access).await?;
    if target.key != Keyring::key() {
        return Err(Status::not_found(target.kind, &target.key.name).into());
    }
    if !context.query.text("dryRun").is_empty() {
        return Err(Status::new(Reason::BadRequest, "a change of signing keys has no dry run").into());
    }
    let change: SigningChange = parse(&body.bytes().await?)?;
    // Admission will not see the caller, who may have lost its rights while the body was on its way.
    context.caller.authorize_afresh(access).await?;
    Ok(json(&issuer.change(&change).await?))
}

fn cached(policy: &'static str, value: &impl Serialize) -> Response {
    ([(CACHE_CONTROL, policy)], json(value)).into_response()
}
