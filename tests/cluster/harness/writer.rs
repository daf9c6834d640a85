//! A client that keeps writing in the background, and remembers what was acknowledged.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use orch_api::Event;
use orch_client::Client;
use tokio::runtime::Builder;
use tokio::sync::watch;

use super::{note, until};

pub(crate) struct Writer {
    acknowledged: watch::Receiver<Vec<(String, Instant)>>,
    failures: watch::Receiver<Vec<String>>,
}

impl Writer {
    const PAUSE: Duration = Duration::from_millis(100);

    /// Returns after the first acknowledgement.
    pub(crate) async fn start(client: Client, name: &str) -> Self {
        let (writer, writing) = Self::new(client, name.into());
        tokio::spawn(writing);
        writer.progresses().await;
        writer
    }

    /// On a thread of its own, since a test that is busy reading `/proc` would miss the answers to its pings.
    /// `client` must share its connection with no other.
    pub(crate) async fn start_apart(client: Client, name: &str) -> Self {
        let (writer, writing) = Self::new(client, name.into());
        std::thread::spawn(|| {
            Builder::new_current_thread()
                .enable_all()
                .build()
                .unwrap()
                .block_on(writing)
        });
        writer.progresses().await;
        writer
    }

    /// The writing ends with the writer.
    fn new(client: Client, prefix: String) -> (Self, impl Future<Output = ()>) {
        let (sender, acknowledged) = watch::channel(Vec::new());
        let (failed, failures) = watch::channel(Vec::new());
        let writing = async move {
            for number in (0_u32..).take_while(|_| !sender.is_closed()) {
                let name = format!("{prefix}-{number}");
                match client.create(&note(&name, "")).await {
                    Ok(_) => sender.send_modify(|all| all.push((name, Instant::now()))),
                    Err(error) => failed.send_modify(|all| all.push(format!("{name}: {error}"))),
                }
                tokio::time::sleep(Self::PAUSE).await;
            }
        };
        (Self { acknowledged, failures }, writing)
    }

    /// Waits for a write that was sent after this call to be acknowledged.
    pub(crate) async fn progresses(&self) {
        let before = self.acknowledged.borrow().len();
        until("a write is acknowledged", async || {
            self.acknowledged.borrow().len() > before + 1
        })
        .await;
    }

    #[track_caller]
    pub(crate) fn assert_none_failed(&self) {
        assert_eq!(*self.failures.borrow(), [""; 0], "writes failed");
    }

    /// Checks that no acknowledged write is lost, and returns the longest time between two of them.
    pub(crate) async fn finish(self, reader: &Client) -> Duration {
        self.progresses().await;
        let acknowledged = self.acknowledged.borrow().clone();
        let stored = reader.list::<Event>("", "", "reason=Note").await.unwrap();
        let stored: BTreeSet<_> = stored.iter().map(|note| note.metadata.name.as_str()).collect();
        let lost: Vec<_> = acknowledged
            .iter()
            .filter(|(name, _)| !stored.contains(name.as_str()))
            .collect();
        assert!(lost.is_empty(), "acknowledged writes were lost: {lost:?}");
        acknowledged.windows(2).map(|pair| pair[1].1 - pair[0].1).max().unwrap()
    }
}
