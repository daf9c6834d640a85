//! One contract for both back ends, and the faults that only one of them can have.

mod compaction;
mod embedded;
mod etcd_faults;
mod etcd_process;
mod etcd_tls;
mod generations;
mod identity;
mod reads;
mod speed;
mod stale_reads;
mod support;
mod writes;

/// Runs each `async fn(&Site)` of the calling module against both back ends.
macro_rules! contract {
    ($($case:ident),* $(,)?) => {
        mod embedded {
            $(#[tokio::test(flavor = "multi_thread")]
            async fn $case() {
                crate::tests::support::in_time(super::$case(&crate::tests::support::Site::embedded())).await
            })*
        }
        mod etcd {
            $(#[tokio::test(flavor = "multi_thread")]
            #[ignore = "needs etcd"]
            async fn $case() {
                crate::tests::support::in_time(super::$case(&crate::tests::support::Site::etcd().await)).await
            })*
        }
    };
}
use contract;
