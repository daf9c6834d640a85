//! A local volume, on its way from one node to another.

use std::sync::Arc;

use axum::extract::State;
use axum::response::IntoResponse;
use orch_api::wire::{ArchivePart, CallRequest};
use orch_api::{Folder, FolderStatus, Kind, Node, ObjectKey, Reason, Status, Verb, Volume};

use super::dialer::{Callee, Dialer};
use crate::reader::Reader;
use crate::request::{RequestContext, Target};
use crate::response::Reply;

/// The destination asks the source for the files.
pub(crate) async fn get(
    State(reader): State<Arc<Reader>>,
    State(dialer): State<Arc<Dialer>>,
    context: RequestContext,
    target: Target,
) -> Reply {
    let (folder, status) = moving(&reader, &context, &target, Verb::Get).await?;
    let query = &context.query;
    let part = query
        .parsed("skip")?
        .map_or(ArchivePart::Digest {}, |skip| ArchivePart::Entries { skip });
    let generation = query.parsed("generation")?.unwrap_or_default();
    call(
        &reader,
        &dialer,
        &context,
        &target,
        &status.node,
        CallRequest::Archive {
            folder: folder.id,
            generation,
            part,
        },
    )
    .await
}

/// The source tells the destination, which watches no Volumes until it has a use for them.
pub(crate) async fn invite(
    State(reader): State<Arc<Reader>>,
    State(dialer): State<Arc<Dialer>>,
    context: RequestContext,
    target: Target,
) -> Reply {
    let (folder, _) = moving(&reader, &context, &target, Verb::Create).await?;
    call(
        &reader,
        &dialer,
        &context,
        &target,
        &folder.node,
        CallRequest::Invitation {},
    )
    .await
}

async fn moving(
    reader: &Reader,
    context: &RequestContext,
    target: &Target,
    verb: Verb,
) -> Result<(Folder, FolderStatus), Status> {
    context.caller.authorize_afresh(target.access(verb)).await?;
    let name = &target.key.name;
    let volume = reader.state().object::<Volume>(&target.key);
    let volume = volume.ok_or_else(|| Status::not_found(Kind::Volume, name))?;
    let moving = volume
        .destination()
        .and(volume.folder())
        .map(|(folder, status)| (folder.clone(), status.clone()));
    moving.ok_or_else(|| Status::about(Reason::Conflict, Kind::Volume, name, "is not moving"))
}

async fn call(
    reader: &Reader,
    dialer: &Dialer,
    context: &RequestContext,
    target: &Target,
    name: &str,
    request: CallRequest,
) -> Reply {
    let node: Option<Node> = reader.state().object(&ObjectKey::global(name));
    let uid = node.ok_or_else(|| Status::not_found(Kind::Node, name))?.metadata.uid;
    let stream = dialer
        .dial(context, target, Callee { name: name.into(), uid }, request)
        .await?;
    Ok(([("content-type", "application/octet-stream")], stream.into_body()).into_response())
}
