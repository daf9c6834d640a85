//! Reads a range at one revision. etcd limits a page by count only, so the count follows the sizes seen.

use std::sync::Arc;

use etcd_client::{GetOptions, KeyValue, KvClient};
use futures::{StreamExt, stream};

use super::cluster::{Cluster, Repeat};
use super::failure::Failure;
use crate::StoreError;
use crate::backend::{Entry, Pages};
use crate::version::Revision;

const PAGE_BYTES: usize = 4 * 1024 * 1024;
/// So many of the largest values still fit in one reply.
const SAFE_COUNT: usize = 16;
/// etcd walks the index of the whole remaining range for each page, so small pages make a long scan quadratic.
const MAX_COUNT: usize = 2048;
const MAX_GROWTH: usize = 8;

struct Reader {
    cluster: Arc<Cluster>,
    revision: Revision,
    /// `None` after the last page.
    from: Option<Vec<u8>>,
    end: Vec<u8>,
    count: usize,
}

pub(super) fn read(cluster: Arc<Cluster>, prefix: String, revision: Revision) -> Pages {
    // No byte of UTF-8 is 0xff, so this lies above every key with the prefix.
    let end = [prefix.as_bytes(), &[0xff]].concat();
    let reader = Reader {
        cluster,
        revision,
        from: Some(prefix.into_bytes()),
        end,
        count: SAFE_COUNT,
    };
    stream::try_unfold(reader, |mut reader| async {
        let page = reader.next_page().await?;
        Ok((!page.is_empty()).then_some((page, reader)))
    })
    .boxed()
}

impl Reader {
    async fn next_page(&mut self) -> Result<Vec<Entry>, StoreError> {
        let Some(from) = self.from.take() else {
            return Ok(Vec::new());
        };
        let mut reply = loop {
            let request = |mut client: KvClient| {
                let options = GetOptions::new()
                    .with_range(self.end.clone())
                    .with_revision(self.revision as i64);
                let from = from.clone();
                let options = options.with_limit(self.count as i64);
                async move { client.get(from, Some(options)).await }
            };
            match self.cluster.call(Repeat::Freely, request).await {
                Err(Failure::ReplyTooLarge) if self.count > SAFE_COUNT => self.count = SAFE_COUNT,
                reply => break reply.map_err(Failure::of_read)?,
            }
        };
        let entries = reply.take_kvs();
        if reply.more()
            && let Some(last) = entries.last()
        {
            let bytes: usize = entries
                .iter()
                .map(|entry| entry.key().len() + entry.value().len())
                .sum();
            let fitting = PAGE_BYTES / (bytes / entries.len()).max(1);
            self.count = fitting.clamp(1, MAX_COUNT.min(self.count * MAX_GROWTH));
            self.from = Some([last.key(), &[0]].concat());
        }
        entries.into_iter().map(entry).collect()
    }
}

fn entry(stored: KeyValue) -> Result<Entry, StoreError> {
    let revision = stored.mod_revision() as Revision;
    let (key, value) = stored.into_key_value();
    let key = String::from_utf8(key).map_err(|_| StoreError::Corrupt("a key is not UTF-8".to_owned()))?;
    Ok(Entry {
        key,
        value: value.into(),
        revision,
    })
}
