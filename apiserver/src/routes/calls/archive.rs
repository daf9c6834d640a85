//! A local volume, on its way from one node to another.

use axum::response::{IntoResponse, Response};
use orch_api::wire::{ArchivePart, CallRequest};
use orch_api::{Folder, FolderStatus, Kind, Node, ObjectKey, Reason, Status, Verb, Volume};

use super::reach::reach;
use super::{Callee, Exchange, Target};

/// The destination asks the source for the files.
pub(in crate::routes) async fn get(exchange: Exchange, target: Target) -> Result<Response, Status> {
    let (folder, is) = moving(&exchange, &target, Verb::Get).await?;
    let query = &exchange.query;
    let part = query.parsed("skip")?.map_or(ArchivePart::Digest {}, |skip| ArchivePart::Entries { skip });
    let generation = query.parsed("generation")?.unwrap_or_default();
    call(&exchange, &target, &is.node, CallRequest::Archive { folder: folder.id, generation, part }).await
}

/// The source tells the destination, which watches no Volumes until it has a use for them.
pub(in crate::routes) async fn invite(exchange: Exchange, target: Target) -> Result<Response, Status> {
    let (folder, _) = moving(&exchange, &target, Verb::Create).await?;
    call(&exchange, &target, &folder.node, CallRequest::Invitation {}).await
}

async fn moving(exchange: &Exchange, target: &Target, verb: Verb) -> Result<(Folder, FolderStatus), Status> {
    exchange.authorize_afresh(target.access(verb)).await?;
    let (name, volume) = (&target.key.name, exchange.server.cache.read().object::<Volume>(&target.key));
    let volume = volume.ok_or_else(|| Status::not_found(Kind::Volume, name))?;
    let moving = volume.destination().and(volume.folder()).map(|(folder, is)| (folder.clone(), is.clone()));
    moving.ok_or_else(|| Status::about(Reason::Conflict, Kind::Volume, name, "is not moving"))
}

async fn call(exchange: &Exchange, target: &Target, name: &str, request: CallRequest) -> Result<Response, Status> {
    let node: Option<Node> = exchange.server.cache.read().object(&ObjectKey::global(name));
    let uid = node.ok_or_else(|| Status::not_found(Kind::Node, name))?.metadata.uid;
    let line = reach(exchange, target, Callee { name: name.into(), uid }, request).await?;
    Ok(([("content-type", "application/octet-stream")], line.into_body()).into_response())
}
