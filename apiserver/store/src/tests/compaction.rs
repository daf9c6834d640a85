//! Whose history is trimmed.

use etcd_client::GetOptions;

use super::etcd_process::EtcdCluster;
use super::support::*;
use crate::*;

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs etcd"]
async fn history_is_left_alone_while_another_program_has_keys() {
    let cluster = EtcdCluster::start(1, &[]).await;
    let store = claim(cluster.options(), "test").await;
    let _other_region = claim(cluster.options(), "west").await;
    let mut client = cluster.client(0).await;
    for (policy, neighbour, is_trimmed) in [
        (Compaction::Auto, None, true),
        (Compaction::Auto, Some("/calico/a"), false),
        (Compaction::Auto, Some("/orchestra"), false),
        (Compaction::Always, Some("/registry/a"), true),
        (Compaction::Never, None, false),
    ] {
        let key = neighbour.unwrap_or("/orch/mark");
        let revision = client.put(key, "", None).await.unwrap().header().unwrap().revision();
        let mut compactor = Compactor::new(store.clone(), policy);
        for _ in 0..2 {
            set(&store, "a", "").await;
            assert_eq!(compactor.round().await, Ok(None));
        }
        let old = client.get(key, Some(GetOptions::new().with_revision(revision))).await;
        assert_eq!(old.is_err(), is_trimmed, "{policy:?} {neighbour:?}");
        client.delete(key, None).await.unwrap();
    }
}
