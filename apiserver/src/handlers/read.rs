//! Get and list. Both see every write that finished before they began.

use std::sync::Arc;

use axum::extract::State;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use futures::stream;
use http::StatusCode;
use orch_api::{ObjectKey, ResourceVersion, Status, Verb};
use orch_authorization::Audience;
use serde_json::json;

use super::view::View;
use crate::cache::{Page, Position};
use crate::reader::Reader;
use crate::request::{Query, RequestContext, Target};
use crate::response::{Reply, encoded, streamed};

/// A list is sent in pieces, so that its size costs pointers and not a copy.
const CHUNK_BYTES: usize = 64 << 10;

pub(crate) async fn get(State(reader): State<Arc<Reader>>, context: RequestContext, target: Target) -> Reply {
    reader.catch_up().await?;
    let entry = {
        let state = reader.state();
        orch_authorization::authorize(&state, context.caller.identity(), target.access(Verb::Get))?;
        state
            .get(target.kind, &target.key)
            .cloned()
            .ok_or_else(|| Status::not_found(target.kind, &target.key.name))?
    };
    let mut body = Vec::new();
    let audience = Audience::of_one_object(context.caller.identity(), context.caller_version());
    View::wanted(&reader.cache, &context, &target)?.one(&audience.shown(&entry), &mut body);
    Ok(encoded(StatusCode::OK, body))
}

pub(crate) async fn list(State(reader): State<Arc<Reader>>, context: RequestContext, target: Target) -> Reply {
    context.caller.authorize_afresh(target.access(Verb::List)).await?;
    let filter = context.filter(&target)?;
    let mut view = View::wanted(&reader.cache, &context, &target)?;
    let limit = context
        .query
        .parsed("limit")?
        .filter(|limit| *limit > 0)
        .unwrap_or(usize::MAX);
    let Page {
        entries,
        version,
        is_last,
    } = reader.cache.page(&filter, &position(&context.query)?, limit)?;
    let mut metadata = json!({"resourceVersion": version});
    if !is_last && let Some(last) = entries.last() {
        let token = format!("1/{version}/{}/{}", last.key.namespace, last.key.name);
        metadata["continue"] = BASE64_URL_SAFE_NO_PAD.encode(token).into();
    }
    let mut chunk = view.opening(&metadata);
    let audience = context.audience();
    let mut remaining = Some(entries.into_iter().enumerate());
    Ok(streamed(stream::iter(std::iter::from_fn(move || {
        let entries = remaining.as_mut()?;
        while chunk.len() < CHUNK_BYTES
            && let Some((index, entry)) = entries.next()
        {
            if index > 0 {
                chunk.push(b',');
            }
            view.item(&audience.shown(&entry), &mut chunk);
        }
        if entries.len() == 0 {
            chunk.extend(b"]}");
            remaining = None;
        }
        Some(std::mem::take(&mut chunk))
    }))))
}

fn position(query: &Query) -> Result<Position, Status> {
    let version = query
        .parsed::<ResourceVersion>("resourceVersion")?
        .filter(|version| !version.is_unset());
    match (query.text("continue"), query.text("resourceVersionMatch")) {
        ("", "" | "NotOlderThan") => Ok(Position::default()),
        ("", "Exact") if version.is_some() => Ok(Position {
            version,
            ..Position::default()
        }),
        (token, "") => continued(token).ok_or_else(|| Query::bad("continue", token)),
        (_, other) => Err(Query::bad("resourceVersionMatch", other)),
    }
}

fn continued(token: &str) -> Option<Position> {
    let token = String::from_utf8(BASE64_URL_SAFE_NO_PAD.decode(token).ok()?).ok()?;
    let ["1", version, namespace, name] = token.split('/').collect::<Vec<_>>()[..] else {
        return None;
    };
    Some(Position {
        version: Some(version.parse().ok()?),
        after: ObjectKey::new(namespace, name),
    })
}
