//! The join token. It bears a date, and a rotation refuses every one with an earlier date. So all servers make the
//! same one, and that of a new cluster outlives the restore of an older snapshot.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use orch_api::{Cluster, Identity, JoinToken, Kind};
use orch_state::Filter;

use super::authority::Authorities;
use super::files::write_if_changed;
use super::tokens::{Claims, Tokens};
use crate::cache::{Bookmarks, Cache, Start};

const RETRY_INTERVAL: Duration = Duration::from_secs(5);

pub(crate) struct JoinTokens {
    pub(crate) tokens: Arc<Tokens>,
    pub(crate) authorities: Arc<Authorities>,
}

impl JoinTokens {
    pub(crate) fn of(&self, cluster: &Cluster) -> JoinToken {
        let claims = Claims {
            dated: Some(cluster.join_token_date()),
            ..Claims::lasting(Identity::Joiner)
        };
        JoinToken {
            authority_der: self.authorities.active().key.der.clone(),
            bearer: self.tokens.token(claims),
        }
    }

    pub(crate) async fn write_file(&self, cache: &Cache, data_dir: &Path) -> io::Result<()> {
        let Some(cluster) = cache.read().object::<Cluster>(&Cluster::key()) else {
            return Ok(());
        };
        let path = data_dir.join("join-token");
        let text = format!("{}\n", self.of(&cluster).encode());
        tokio::task::spawn_blocking(move || write_if_changed(&path, &text)).await?
    }

    /// The token may be rotated through any server. Runs for ever.
    pub(crate) async fn keep_file_current(&self, cache: &Cache, data_dir: &Path) {
        loop {
            if let Ok(changes) = cache.watch(vec![Filter::all(Kind::Cluster)], Start::Everything, Bookmarks::Never) {
                while changes.next().await.is_some() {
                    while let Err(error) = self.write_file(cache, data_dir).await {
                        tracing::warn!(%error, "cannot write the file join-token");
                        tokio::time::sleep(RETRY_INTERVAL).await;
                    }
                }
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }
}
