//! The back end for several servers: an etcd cluster, version 3.4 or later, on its default limits.

mod cluster;
mod commit;
mod failure;
mod follow;
mod member;
mod pages;
mod tenancy;

use std::sync::Arc;

use futures::FutureExt;

use self::cluster::{Cluster, Repeat};
use self::failure::Failure;
use crate::backend::{Backend, Commit, Committed, Events, Limits, Pages, Reply, State, Tenancy};
use crate::layout::Layout;
use crate::version::Revision;
use crate::{EtcdOptions, StoreError};

pub(crate) struct Etcd(Arc<Cluster>);

impl Etcd {
    pub(crate) async fn connect(options: &EtcdOptions, layout: Layout) -> Result<Self, StoreError> {
        let cluster = Cluster::new(member::members(options).await?, layout);
        cluster.probe().await?;
        Ok(Self(Arc::new(cluster)))
    }
}

impl Backend for Etcd {
    fn limits(&self) -> Limits {
        // etcd applies commits one by one, so a small write waits for all the weight that is in flight.
        Limits {
            commits_in_flight: 4,
            parts: commit::MAX_PARTS,
            weight: 256 * 1024,
        }
    }

    fn state(&self) -> Reply<'_, State> {
        async { Ok(self.0.probe().await?.state) }.boxed()
    }

    fn commit(&self, commit: Commit) -> Reply<'_, Committed> {
        commit::send(&self.0, commit).boxed()
    }

    fn snapshot(&self, prefix: String) -> Reply<'_, (State, Pages)> {
        async {
            let reading = self.0.probe().await?;
            Ok((reading.state, pages::read(self.0.clone(), prefix, reading.revision)))
        }
        .boxed()
    }

    fn follow(&self, after: Revision) -> Events {
        follow::events(self.0.clone(), after)
    }

    fn compact(&self, through: Revision) -> Reply<'_, ()> {
        async move {
            let request = |mut client: etcd_client::KvClient| async move { client.compact(through as i64, None).await };
            match self.0.call(Repeat::Freely, request).await {
                Ok(_) | Err(Failure::Compacted) => Ok(()),
                Err(Failure::Refused(reason)) => Err(StoreError::Invalid(reason)),
                Err(failure) => Err(failure.of_read()),
            }
        }
        .boxed()
    }

    fn tenancy(&self, mark: Revision) -> Reply<'_, Tenancy> {
        async move { tenancy::survey(&self.0, mark).await.map_err(Failure::of_read) }.boxed()
    }
}
