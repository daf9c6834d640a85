//! The source of a move: gives its files, and their digest, while nothing can write to them.

use std::io::{self, BufWriter};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use orch_agent_core::volumes::Owner;
use orch_api::wire::ArchivePart;
use orch_api::{Reason, Status, Uid};
use serde::{Deserialize, Serialize};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio_util::sync::CancellationToken;

use super::archive;
use super::node::LocalVolumes;

use super::tree::{self, Digest};

const CHUNK_BYTES: usize = 64 << 10;
const KEEP_ALIVE: Duration = Duration::from_secs(5);

#[derive(Serialize, Deserialize)]
pub(super) struct Proof {
    pub digest: Digest,
    /// Whom the next allocation must take the files from.
    pub owners: Vec<Owner>,
}

pub(crate) struct Sending {
    folder: PathBuf,
    owners: Vec<Owner>,
}

impl Sending {
    pub(crate) async fn begin(volumes: &Arc<LocalVolumes>, id: Uid, generation: u64) -> Result<Self, Status> {
        let name = &volumes.node;
        let store = &volumes.store;
        let volumes = volumes.clone();
        // Under the lock, no allocation is just being given the folder.
        let checking = store.with(id, move |locked| {
            let volume = volumes.listed(id);
            Ok(
                match volumes.decide(id, volume.as_deref(), |folder| folder.obstacle_to_sending(generation)) {
                    Some(why) => Err(why.into()),
                    None => Ok(Self {
                        folder: locked.folder(),
                        owners: locked.record().unwrap_or_default().owners,
                    }),
                },
            )
        });
        let checked = checking.await.unwrap_or_else(|error| Err(error.to_string()));
        checked.map_err(|why: String| Status::new(Reason::Conflict, format!("{name} {why}")))
    }

    /// Gives the part to `send`, piece by piece.
    pub(crate) async fn send<F: Future<Output = ()>>(
        self,
        part: ArchivePart,
        send: impl Fn(Bytes) -> F,
    ) -> io::Result<()> {
        let Self { folder, owners } = self;
        let wanted = CancellationToken::new();
        let _ends_the_digest = wanted.clone().drop_guard();
        match part {
            ArchivePart::Entries { skip } => {
                let (reader, writer) = io::pipe()?;
                let mut reader = pipe::Receiver::from_owned_fd(reader.into())?;
                let output = BufWriter::with_capacity(CHUNK_BYTES, writer);
                let writing = tokio::task::spawn_blocking(move || archive::write(&folder, skip, output));
                let mut chunk = BytesMut::with_capacity(CHUNK_BYTES);
                while reader.read_buf(&mut chunk).await? > 0 {
                    send(std::mem::replace(&mut chunk, BytesMut::with_capacity(CHUNK_BYTES)).freeze()).await;
                }
                writing.await?
            }
            ArchivePart::Digest {} => {
                let mut reading = tokio::task::spawn_blocking(move || tree::digest(&folder, || !wanted.is_cancelled()));
                let digest = loop {
                    match tokio::time::timeout(KEEP_ALIVE, &mut reading).await {
                        Ok(digest) => break digest?,
                        Err(_) => send(Bytes::from_static(b" ")).await,
                    }
                };
                let unreadable = |error| Status::new(Reason::InternalError, format!("cannot read the source: {error}"));
                send(serde_json::to_vec(&digest.map(|digest| Proof { digest, owners }).map_err(unreadable))?.into())
                    .await;
                Ok(())
            }
        }
    }
}
