//! Finds out who else uses an etcd, and how full it is.

use std::time::Duration;

use etcd_client::{GetOptions, KvClient};

use super::cluster::{Cluster, Repeat};
use super::failure::Failure;
use crate::backend::{Neighbours, Tenancy};
use crate::layout::PREFIX;
use crate::version::Revision;

/// etcd's default. Only from 3.6 on does it tell its own.
const ASSUMED_QUOTA_BYTES: i64 = 2 << 30;
const STATUS_DEADLINE: Duration = Duration::from_secs(5);

pub(super) async fn survey(cluster: &Cluster, mark: Revision) -> Result<Tenancy, Failure> {
    let at_mark = GetOptions::new().with_revision(mark as i64);
    let has_passed_mark = matches!(
        has_key(cluster, cluster.layout.head.as_bytes(), at_mark).await,
        Err(Failure::Compacted)
    );
    Ok(Tenancy {
        neighbours: neighbours(cluster).await?,
        is_crowded: is_crowded(cluster).await,
        has_passed_mark,
    })
}

async fn neighbours(cluster: &Cluster) -> Result<Neighbours, Failure> {
    // No byte of UTF-8 is 0xff, so this lies above every key of orch's.
    let above = [PREFIX.as_bytes(), &[0xff]].concat();
    for (from, range) in [
        (&[0][..], GetOptions::new().with_range(PREFIX)),
        (&above, GetOptions::new().with_from_key()),
    ] {
        match has_key(cluster, from, range).await {
            Ok(false) => {}
            Ok(true) => return Ok(Neighbours::Present),
            Err(Failure::Refused(_)) => return Ok(Neighbours::Hidden),
            Err(failure) => return Err(failure),
        }
    }
    Ok(Neighbours::Absent)
}

async fn has_key(cluster: &Cluster, from: &[u8], range: GetOptions) -> Result<bool, Failure> {
    let request = |mut client: KvClient| {
        let options = range.clone().with_keys_only().with_limit(1);
        async move { client.get(from, Some(options)).await }
    };
    Ok(!cluster.call(Repeat::Freely, request).await?.kvs().is_empty())
}

/// False if etcd does not say, as to a user who is not its root.
async fn is_crowded(cluster: &Cluster) -> bool {
    let mut client = cluster.member(cluster.index_in_use()).maintenance.clone();
    let Ok(Ok(status)) = tokio::time::timeout(STATUS_DEADLINE, client.status()).await else {
        return false;
    };
    let quota = Some(status.db_size_quota())
        .filter(|quota| *quota > 0)
        .unwrap_or(ASSUMED_QUOTA_BYTES);
    status.raft_used_db_size() >= quota / 2
}
