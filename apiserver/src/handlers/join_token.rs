//! Shows the join token, and replaces it.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::response::Response;
use orch_api::wire::Write;
use orch_api::{Cluster, JoinTokenReply, Reason, Status, Time, Verb};

use crate::reader::Reader;
use crate::request::{Caller, Query, Target};
use crate::response::{Reply, json};
use crate::trust::JoinTokens;
use crate::writer::Writer;

pub(crate) async fn get(
    State(reader): State<Arc<Reader>>,
    State(join_tokens): State<Arc<JoinTokens>>,
    caller: Caller,
    target: Target,
) -> Reply {
    caller.authorize_afresh(target.access(Verb::Get)).await?;
    Ok(reply(&join_tokens, &current(&reader, &target)?))
}

pub(crate) async fn rotate(
    State(reader): State<Arc<Reader>>,
    State(writer): State<Arc<Writer>>,
    State(join_tokens): State<Arc<JoinTokens>>,
    caller: Caller,
    query: Query,
    target: Target,
) -> Reply {
    caller.authorize_afresh(target.access(Verb::Create)).await?;
    if !query.text("dryRun").is_empty() {
        return Err(Status::new(Reason::BadRequest, "a rotation has no dry run").into());
    }
    let mut cluster = current(&reader, &target)?;
    // Later than the present token, whatever this server's clock says.
    cluster.status.join_token_rotated_at = Some(Time::now().max(cluster.join_token_date() + Duration::from_millis(1)));
    writer.as_server().one(Write::update_status(&cluster)).await?;
    Ok(reply(&join_tokens, &cluster))
}

fn current(reader: &Reader, target: &Target) -> Result<Cluster, Status> {
    reader
        .state()
        .object(&target.key)
        .ok_or_else(|| Status::not_found(target.kind, &target.key.name))
}

fn reply(join_tokens: &JoinTokens, cluster: &Cluster) -> Response {
    json(&JoinTokenReply {
        token: join_tokens.of(cluster).encode(),
    })
}
