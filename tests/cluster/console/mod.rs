//! The web console: in Chromium, and over bare HTTP for what a browser would not send.

pub(crate) mod browser;
mod forms;
mod journeys;
mod lists;
mod routes;
mod sessions;
pub(crate) mod visitor;

use crate::harness::*;

/// What `orchctl ui --print` prints for the administrator.
async fn link(cluster: &Cluster) -> String {
    cluster.orchctl(&["ui", "--print"]).await.trim().into()
}
