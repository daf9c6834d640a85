//! The join token. It bears a date, and a rotation refuses every one with an earlier date. So all servers make the
//! same one, and that of a new cluster outlives the restore of an older snapshot.

use std::io;
use std::path::Path;
use std::time::Duration;

use orch_admission::Filter;
use orch_api::{Cluster, Identity, JoinToken, Kind};

use super::Claims;
use super::files::write_if_changed;
use crate::cache::{Bookmarks, Start};
use crate::server::Server;

const RETRY_INTERVAL: Duration = Duration::from_secs(5);

impl Server {
    pub(crate) fn join_token(&self, cluster: &Cluster) -> JoinToken {
        let claims = Claims { identity: Identity::Joiner, expires_at: None, dated: Some(cluster.join_token_date()) };
        JoinToken { authority_der: self.authority_der.clone(), bearer: self.tokens.token(&claims) }
    }
}

pub(crate) async fn write_join_token(server: &Server, data_dir: &Path) -> io::Result<()> {
    let Some(cluster) = server.cache.read().object::<Cluster>(&Cluster::key()) else { return Ok(()) };
    let (path, text) = (data_dir.join("join-token"), format!("{}\n", server.join_token(&cluster).encode()));
    tokio::task::spawn_blocking(move || write_if_changed(&path, &text)).await?
}

/// Keeps the file current, whichever server the token is rotated through. Runs for ever.
pub(crate) async fn follow_join_token(server: &Server, data_dir: &Path) {
    loop {
        if let Ok(changes) = server.cache.watch(vec![Filter::all(Kind::Cluster)], Start::Everything, Bookmarks::Never) {
            while changes.next().await.is_some() {
                while let Err(error) = write_join_token(server, data_dir).await {
                    tracing::warn!(%error, "cannot write the file join-token");
                    tokio::time::sleep(RETRY_INTERVAL).await;
                }
            }
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}
