//! Revokes the kubeconfigs that servers write, retires keys, and says who has yet to leave them.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::response::Response;
use orch_api::wire::Write;
use orch_api::wire::credentials::{Change, Renewal, Straggler};
use orch_api::{Binary, Cluster, CredentialsStatus, Identity, KeyNumbers, Kind, Reason, Status, Time, Verb};

use crate::reader::Reader;
use crate::request::{Caller, LimitedBody, Query, Target, parse};
use crate::response::{Reply, json};
use crate::trust::{self, CredentialFiles, Trust};
use crate::writer::Writer;

const BODY_BYTES: usize = 1 << 10;
const MOST_NAMED: usize = 10;

pub(crate) async fn report(
    State(reader): State<Arc<Reader>>,
    State(trust): State<Arc<Trust>>,
    caller: Caller,
    target: Target,
) -> Reply {
    caller.authorize_afresh(target.access(Verb::Get)).await?;
    Ok(json(&trust::report(&reader.state(), &trust.held_keys(), Time::now())))
}

/// It takes no role, since it gives only what the caller has.
pub(crate) async fn renew(State(reader): State<Arc<Reader>>, State(trust): State<Arc<Trust>>, caller: Caller) -> Reply {
    reader.catch_up().await?;
    // Under one lock, so that no revocation falls between the check and the new token.
    let state = reader.state();
    caller.check_credential(&state)?;
    let is_admin = matches!(caller.identity(), Identity::Admin | Identity::ApiServer);
    Ok(renewal(&trust, is_admin.then_some(&state.credentials)))
}

#[expect(clippy::too_many_arguments, reason = "each is an extractor")]
pub(crate) async fn change(
    State(reader): State<Arc<Reader>>,
    State(writer): State<Arc<Writer>>,
    State(trust): State<Arc<Trust>>,
    State(files): State<Arc<CredentialFiles>>,
    caller: Caller,
    query: Query,
    target: Target,
    body: LimitedBody<BODY_BYTES>,
) -> Reply {
    caller.authorize(target.access(Verb::Create)).await?;
    if !query.text("dryRun").is_empty() {
        return Err(Status::new(Reason::BadRequest, "a revocation has no dry run").into());
    }
    let change: Change = parse(&body.bytes().await?)?;
    reader.catch_up().await?;
    let cluster = {
        let state = reader.state();
        // Again, on the very state that the write depends on: the caller may have been revoked meanwhile.
        caller.authorize_in(&state, target.access(Verb::Create))?;
        let cluster = state.object(&target.key);
        let mut cluster: Cluster = cluster.ok_or_else(|| Status::not_found(Kind::Cluster, &target.key.name))?;
        let status = &mut cluster.status.credentials;
        // Later than the present tokens, whatever this server's clock says.
        let next = |last: Option<Time>| Some(Time::now().max(last.unwrap_or_default() + Duration::from_millis(1)));
        match change {
            Change::RevokeAdmin => status.admin_revoked_at = next(status.admin_revoked_at),
            Change::RevokeControllers => status.controllers_revoked_at = next(status.controllers_revoked_at),
            Change::Retire { before, force } => {
                if !force {
                    let report = trust::report(&state, &trust.held_keys(), Time::now());
                    check_none_depends(status, &report.behind, before)?;
                }
                retire(status, before)?;
            }
        }
        cluster
    };
    writer.as_server().one(Write::update_status(&cluster)).await?;
    reader.catch_up().await?;
    // So that the next command finds them. If this fails, the server keeps trying.
    drop(files.write().await);
    let is_replaced = matches!(change, Change::RevokeAdmin) && *caller.identity() == Identity::Admin;
    Ok(renewal(&trust, is_replaced.then_some(&cluster.status.credentials)))
}

/// With `status`, it has a token of the administrator that lasts until the next revocation after that.
fn renewal(trust: &Trust, status: Option<&CredentialsStatus>) -> Response {
    json(&Renewal {
        authority: Binary(trust.authorities.active().key.der.clone()),
        token: status.map(|status| trust.tokens.issue_as_of(status, Identity::Admin, None)),
    })
}

fn retire(status: &mut CredentialsStatus, before: KeyNumbers) -> Result<(), Status> {
    if status.active().is_behind(before) {
        return Err(Status::new(
            Reason::BadRequest,
            "a key that is in use cannot be retired",
        ));
    }
    status.token_key.oldest = status.token_key.oldest.max(before.token_key);
    status.authority.oldest = status.authority.oldest.max(before.authority);
    Ok(())
}

fn check_none_depends(status: &CredentialsStatus, behind: &[Straggler], before: KeyNumbers) -> Result<(), Status> {
    // One that was left behind by an earlier retirement is not held against this one.
    let goes = |oldest: u32, used: u32, before: u32| used < before && oldest < before;
    let depends = |one: &&Straggler| {
        one.is_live
            && (goes(status.token_key.oldest, one.keys.token_key, before.token_key)
                || goes(status.authority.oldest, one.keys.authority, before.authority))
    };
    let describe = |one: &Straggler| format!("{} ({})", one.name, one.advice);
    let mut names: Vec<_> = behind.iter().filter(depends).map(describe).collect();
    if names.is_empty() {
        return Ok(());
    }
    if let Some(more @ 1..) = names.len().checked_sub(MOST_NAMED) {
        names.splice(MOST_NAMED.., [format!("and {more} more")]);
    }
    let message = format!(
        "these still use the old keys: {}. See `orchctl credentials status`, or retire them regardless with --force",
        names.join(", ")
    );
    Err(Status::new(Reason::Conflict, message))
}
