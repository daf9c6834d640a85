//! A commit as one etcd transaction, with a nested one for each part so that each succeeds or fails alone.

use std::sync::atomic::Ordering;

use etcd_client::{Compare, CompareOp, Txn, TxnOp, TxnOpResponse, TxnResponse};

use super::cluster::{Cluster, Repeat};
use super::failure::Failure;
use crate::backend::{Commit, Committed, Part};
use crate::layout::Layout;
use crate::version::Revision;
use crate::{MAX_OPERATIONS, StoreError};

/// etcd allows 128 operations, less the length of the enclosing list, which holds the parts and the head.
pub(super) const MAX_PARTS: usize = 128 - MAX_OPERATIONS - 1;

pub(super) async fn send(cluster: &Cluster, commit: Commit) -> Result<Committed, StoreError> {
    let attempt = |mut client: etcd_client::KvClient| {
        let request = encode(&cluster.layout, &commit);
        async move { client.txn(request).await }
    };
    // No commit succeeds in a full etcd, so none would bring the caller's idea of the head up to date.
    let was_full = cluster.was_full.load(Ordering::Relaxed);
    let head_before = if was_full {
        cluster.probe().await?.state.head
    } else {
        commit.lowest_head
    };
    match cluster.call(Repeat::IfNotAccepted, attempt).await {
        Ok(reply) if reply.succeeded() => {
            cluster.was_full.store(false, Ordering::Relaxed);
            cluster.observe_term(reply.header().map_or(0, |header| header.raft_term()));
            decode(&commit, &reply).ok_or_else(|| StoreError::OutcomeUnknown("etcd's reply is malformed".to_owned()))
        }
        Ok(_) => Err(StoreError::Replaced),
        Err(Failure::NotAccepted(reason) | Failure::Refused(reason)) => Err(StoreError::Unavailable(reason)),
        Err(Failure::NoSpace) => {
            cluster.was_full.store(true, Ordering::Relaxed);
            // Had the commit been applied, it would have moved the head.
            match cluster.probe().await {
                Ok(reading) if reading.state.head <= head_before => Err(StoreError::Full),
                _ => Err(StoreError::OutcomeUnknown("etcd has just run out of space".to_owned())),
            }
        }
        Err(failure) => Err(StoreError::OutcomeUnknown(failure.to_string())),
    }
}

fn encode(layout: &Layout, commit: &Commit) -> Txn {
    // By value, because a restored etcd may give another pointer the same revision.
    let pointer = match &commit.expected_pointer {
        Some(expected) => Compare::value(layout.pointer.as_str(), CompareOp::Equal, &expected[..]),
        None => Compare::mod_revision(layout.pointer.as_str(), CompareOp::Equal, 0),
    };
    let head = |is, bound| Compare::mod_revision(layout.head.as_str(), is, bound);
    let mut conditions = vec![pointer, head(CompareOp::Greater, commit.lowest_head as i64 - 1)];
    conditions.extend(
        commit
            .highest_head
            .map(|highest| head(CompareOp::Less, highest as i64 + 1)),
    );
    // etcd's quota overlooks nested puts. It is this one that makes a full etcd refuse the commit.
    let move_head = TxnOp::put(layout.head.as_str(), "", None);
    let operations: Vec<_> = commit.parts.iter().map(encode_part).chain([move_head]).collect();
    Txn::new().when(conditions).and_then(operations)
}

fn encode_part(part: &Part) -> TxnOp {
    let comparisons = part.comparisons.iter();
    let comparisons =
        comparisons.map(|(key, revision)| Compare::mod_revision(key.as_str(), CompareOp::Equal, *revision as i64));
    let writes = part.writes.iter().map(|(key, value)| match value {
        Some(value) => TxnOp::put(key.as_str(), &value[..], None),
        None => TxnOp::delete(key.as_str(), None),
    });
    TxnOp::txn(
        Txn::new()
            .when(comparisons.collect::<Vec<_>>())
            .and_then(writes.collect::<Vec<_>>()),
    )
}

fn decode(commit: &Commit, reply: &TxnResponse) -> Option<Committed> {
    let changed = |reply: &TxnOpResponse| !matches!(reply, TxnOpResponse::Delete(delete) if delete.deleted() == 0);
    let replies = reply.op_responses();
    let parts = replies.get(..commit.parts.len())?.iter().map(|reply| match reply {
        TxnOpResponse::Txn(part) => Some(
            part.succeeded()
                .then(|| part.op_responses().iter().map(changed).collect()),
        ),
        _ => None,
    });
    Some(Committed {
        revision: reply.header()?.revision() as Revision,
        parts: parts.collect::<Option<_>>()?,
    })
}
