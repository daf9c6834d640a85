//! Vault's API, for each errand of a wallet.

use std::time::{Duration, SystemTime};

use http::{Method, StatusCode};
use orch_agent_core::vault::{Failure, Fault, Grant, Life, Query, Success};
use serde_json::{Map, Value, json};

use super::transport::{Answer, Auth, Body, Transport};

/// For what Vault says is endless, or longer than this.
const LONGEST_LIFE: u64 = 3650 * 86_400;

type Outcome = Result<Success, Failure>;

pub(super) async fn log_in(vault: &Transport, role: &str, jwt: &str) -> Outcome {
    let mount = vault.spec.auth_path();
    let role = if role.is_empty() {
        &vault.spec.default_role
    } else {
        role
    };
    let body = json!({"role": role, "jwt": jwt});
    let answer = vault
        .send(Method::POST, &format!("auth/{mount}/login"), "", Some(body))
        .await?;
    let Some(Auth {
        client_token,
        lease_duration,
        renewable,
    }) = answer.body.auth
    else {
        let hint = match answer.status {
            StatusCode::FORBIDDEN => "; has `orchctl vault setup` been run?",
            _ => "",
        };
        let cause = format!("cannot log in at auth/{mount}: {}{hint}", answer.complaint());
        return Err(Failure::new(Fault::Refused, cause));
    };
    Ok(Success::Granted(Grant {
        handle: client_token,
        data: Value::Null,
        life: leased(lease_duration, renewable),
    }))
}

pub(super) async fn renew_token(vault: &Transport, token: &str, ttl: Duration) -> Outcome {
    let body = json!({"increment": ttl.as_secs()});
    let answer = vault
        .send(Method::POST, "auth/token/renew-self", token, Some(body))
        .await?;
    match &answer.body.auth {
        Some(auth) => Ok(renewed(auth.lease_duration)),
        None => Err(refusal(vault, token, &answer).await),
    }
}

pub(super) async fn renew_lease(vault: &Transport, token: &str, lease: &str, ttl: Duration) -> Outcome {
    let body = json!({"lease_id": lease, "increment": ttl.as_secs()});
    let answer = vault.send(Method::PUT, "sys/leases/renew", token, Some(body)).await?;
    if answer.status.is_success() {
        return Ok(renewed(answer.body.lease_duration));
    }
    // A lease that is gone gets the same code as one whose database is down.
    if answer.status == StatusCode::BAD_REQUEST {
        let lookup = vault.send(
            Method::PUT,
            "sys/leases/lookup",
            token,
            Some(json!({"lease_id": lease})),
        );
        if lookup.await?.status == StatusCode::BAD_REQUEST {
            return Err(Failure::new(Fault::LeaseGone, "its lease has expired or was revoked"));
        }
    }
    Err(refusal(vault, token, &answer).await)
}

pub(super) async fn revoke(vault: &Transport, token: &str) -> Outcome {
    let answer = vault.send(Method::POST, "auth/token/revoke-self", token, None).await?;
    if answer.status.is_success() {
        return Ok(Success::Revoked);
    }
    Err(refusal(vault, token, &answer).await)
}

pub(super) async fn read(vault: &Transport, token: &str, Query { path, parameters }: &Query) -> Outcome {
    let is_write = !parameters.is_empty();
    let pairs = parameters.iter().filter_map(|pair| pair.split_once('='));
    let body = Map::from_iter(pairs.map(|(name, value)| (name.into(), value.into())));
    let method = if is_write { Method::PUT } else { Method::GET };
    let mut answer = vault.send(method, path, token, is_write.then(|| body.into())).await?;
    if matches!(answer.status, StatusCode::FORBIDDEN | StatusCode::NOT_FOUND)
        && !is_write
        && let Some(path) = within_kv2(vault, token, path).await?
    {
        answer = vault.send(Method::GET, &path, token, None).await?;
    }
    if !answer.status.is_success() {
        return Err(refusal(vault, token, &answer).await);
    }
    let life = life_of(
        &answer.body,
        answer.date,
        (!is_write).then(|| vault.spec.refresh_interval()),
    );
    Ok(Success::Granted(Grant {
        handle: answer.body.lease_id,
        data: answer.body.data,
        life,
    }))
}

/// The API's path for one that is written as `vault kv get` takes it.
async fn within_kv2(vault: &Transport, token: &str, path: &str) -> Result<Option<String>, Failure> {
    let answer = vault
        .send(Method::GET, &format!("sys/internal/ui/mounts/{path}"), token, None)
        .await?;
    let about = answer.body.data;
    let mount = about["path"].as_str().filter(|_| about["options"]["version"] == "2");
    let split = mount.and_then(|mount| Some((mount, path.strip_prefix(mount)?)));
    let is_short = |(_, rest): &(&str, &str)| !rest.starts_with("data/") && !rest.starts_with("metadata/");
    Ok(split
        .filter(is_short)
        .map(|(mount, rest)| format!("{mount}data/{rest}")))
}

/// A path that is denied and a token that is dead get the same code.
async fn refusal(vault: &Transport, token: &str, answer: &Answer) -> Failure {
    if answer.status == StatusCode::FORBIDDEN {
        match vault.send(Method::GET, "auth/token/lookup-self", token, None).await {
            Ok(lookup) if lookup.status == StatusCode::FORBIDDEN => {
                let cause = "its token has expired, was revoked, or lacks Vault's `default` policy";
                return Failure::new(Fault::TokenGone, cause);
            }
            Ok(_) => {}
            Err(failure) => return failure,
        }
    }
    Failure::new(Fault::Refused, answer.complaint())
}

/// `interval` is for a read, which unlike a write can be repeated.
fn life_of(body: &Body, date: SystemTime, interval: Option<Duration>) -> Life {
    let number = |name: &str| body.data[name].as_u64();
    match interval {
        _ if !body.lease_id.is_empty() => leased(body.lease_duration, body.renewable),
        // The password of a static role stops working the moment that Vault changes it.
        Some(interval) if let Some(left) = number("ttl").filter(|_| body.data["last_vault_rotation"].is_string()) => {
            Life::Changeable(interval.min(Duration::from_secs(left.saturating_add(1))))
        }
        Some(interval) => Life::Changeable(interval),
        None if let Some(expiration) = number("expiration") => {
            let now = date.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
            leased(expiration.saturating_sub(now.as_secs()).max(1), false)
        }
        None => Life::Endless,
    }
}

fn leased(seconds: u64, is_renewable: bool) -> Life {
    match seconds {
        0 | LONGEST_LIFE.. => Life::Fixed(Duration::from_secs(LONGEST_LIFE)),
        _ if is_renewable => Life::Renewable(Duration::from_secs(seconds)),
        _ => Life::Fixed(Duration::from_secs(seconds)),
    }
}

fn renewed(seconds: u64) -> Success {
    Success::Renewed(Duration::from_secs(seconds.min(LONGEST_LIFE)))
}
