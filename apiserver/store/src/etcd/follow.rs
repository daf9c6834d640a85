//! One etcd watch on the member in use. It ends when that member does not serve any more.

use std::sync::Arc;

use bytes::Bytes;
use etcd_client::{EventType, GetOptions, KvClient, WatchOptions, WatchStream};
use futures::{StreamExt, stream};

use super::cluster::{Cluster, Repeat};
use super::failure::Failure;
use super::member::Member;
use crate::StoreError;
use crate::backend::{Event, Events};
use crate::version::Revision;

struct Follower {
    after: Revision,
    stream: Option<WatchStream>,
}

pub(super) fn events(cluster: Arc<Cluster>, after: Revision) -> Events {
    let index = cluster.index_in_use();
    let follower = Follower { after, stream: None };
    stream::try_unfold((cluster, follower), move |(cluster, mut follower)| async move {
        let batch = tokio::select! {
            batch = follower.next(&cluster, cluster.member(index)) => batch,
            () = cluster.moved_away_from(index) => return Ok(None),
        };
        match batch {
            Ok(batch) => Ok(Some((batch, (cluster, follower)))),
            Err(Failure::ReplyTooLarge) => Err(StoreError::Compacted),
            Err(failure) => Err(failure.of_read()),
        }
    })
    .boxed()
}

impl Follower {
    async fn next(&mut self, cluster: &Cluster, member: &Member) -> Result<Vec<Event>, Failure> {
        loop {
            let stream = match &mut self.stream {
                Some(stream) => stream,
                None => {
                    // One revision early: etcd accepts a watch from the very revision it has compacted to, but has
                    // dropped that revision's deletions.
                    let options = WatchOptions::new()
                        .with_prefix()
                        .with_start_revision(self.after.max(1) as i64);
                    self.stream.insert(
                        member
                            .watches
                            .clone()
                            .watch(cluster.layout.root.as_str(), Some(options))
                            .await?,
                    )
                }
            };
            let message = stream
                .message()
                .await?
                .ok_or_else(|| Failure::Unknown("the watch ended".to_owned()))?;
            if message.compact_revision() > 0 {
                self.skip_to(cluster, message.compact_revision() as Revision).await?;
            } else if message.canceled() {
                return Err(Failure::Unknown(format!(
                    "the watch was cancelled: {}",
                    message.cancel_reason()
                )));
            }
            let events = message.events().iter().filter_map(convert);
            let batch: Vec<_> = events.filter(|event| event.revision > self.after).collect();
            if let Some(last) = batch.last() {
                self.after = last.revision;
                return Ok(batch);
            }
        }
    }

    /// Compaction covers all regions. A quiet one has lost nothing if its head had not moved by then.
    async fn skip_to(&mut self, cluster: &Cluster, compacted: Revision) -> Result<(), Failure> {
        let request = |mut client: KvClient| async move {
            client
                .get(
                    cluster.layout.head.as_str(),
                    Some(GetOptions::new().with_revision(compacted as i64)),
                )
                .await
        };
        match cluster.call(Repeat::Freely, request).await?.kvs() {
            [head] if head.mod_revision() as Revision <= self.after => {
                *self = Self {
                    after: compacted,
                    stream: None,
                };
                Ok(())
            }
            _ => Err(Failure::Compacted),
        }
    }
}

fn convert(event: &etcd_client::Event) -> Option<Event> {
    let entry = event.kv()?;
    Some(Event {
        key: String::from_utf8_lossy(entry.key()).into_owned(),
        value: (event.event_type() == EventType::Put).then(|| Bytes::copy_from_slice(entry.value())),
        revision: entry.mod_revision() as Revision,
    })
}
