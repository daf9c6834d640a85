//! Get and list. Both see every write that finished before they began.

use axum::response::Response;
use futures::stream;
use http::StatusCode;
use orch_api::{Status, Verb};

use super::exchange::{Exchange, encoded, streamed};
use super::table::Table;
use super::target::Target;

/// A list is sent in pieces, so that its size costs pointers and not a copy.
const OBJECTS_PER_CHUNK: usize = 128;

pub(super) async fn get(exchange: Exchange, target: Target) -> Result<Response, Status> {
    exchange.server.catch_up().await?;
    let entry = {
        let state = exchange.server.cache.read();
        orch_rules::authorize(&state, &exchange.caller, target.access(Verb::Get))?;
        state.get(target.kind, &target.key).cloned().ok_or_else(|| Status::not_found(target.kind, &target.key.name))?
    };
    Ok(match Table::wanted(&exchange, target.kind)? {
        Some(table) => encoded(StatusCode::OK, table.of_one(&entry)),
        None => encoded(StatusCode::OK, entry.json.clone()),
    })
}

pub(super) async fn list(exchange: Exchange, target: Target) -> Result<Response, Status> {
    exchange.authorize(target.access(Verb::List)).await?;
    let (filter, table) = (exchange.filter(&target)?, Table::wanted(&exchange, target.kind)?);
    exchange.server.catch_up().await?;
    let (entries, version) = {
        let state = exchange.server.cache.read();
        (state.select(&filter).cloned().collect::<Vec<_>>(), state.version)
    };
    let info = target.kind.info();
    let mut chunk = match &table {
        Some(table) => table.opening(version),
        None => {
            let (api_version, kind) = (info.api_version, info.name);
            format!(r#"{{"apiVersion":"{api_version}","kind":"{kind}List","metadata":{{"resourceVersion":"{version}"}},"items":["#).into()
        }
    };
    let mut remaining = Some(entries.into_iter().enumerate());
    Ok(streamed(stream::iter(std::iter::from_fn(move || {
        let entries = remaining.as_mut()?;
        for (index, entry) in entries.take(OBJECTS_PER_CHUNK) {
            chunk.extend((index > 0).then_some(b','));
            match &table {
                Some(table) => chunk.extend(table.row(&entry)),
                None => chunk.extend_from_slice(&entry.json),
            }
        }
        if entries.len() == 0 {
            chunk.extend(b"]}");
            remaining = None;
        }
        Some(std::mem::take(&mut chunk))
    }))))
}
