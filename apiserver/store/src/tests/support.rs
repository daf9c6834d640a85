use std::time::Duration;

use bytes::Bytes;
use tempfile::TempDir;

use super::etcd_process::EtcdCluster;
use crate::*;

pub(super) const FINGERPRINT: &str = "sha256:first";

/// A fresh place for a store, which is gone when this is dropped.
pub(super) enum Site {
    Embedded(TempDir),
    Etcd(EtcdCluster),
}

impl Site {
    pub(super) fn embedded() -> Self {
        Self::Embedded(TempDir::new().unwrap())
    }

    pub(super) async fn etcd() -> Self {
        Self::Etcd(EtcdCluster::start(1, &[]).await)
    }

    pub(super) fn location(&self) -> Location {
        match self {
            Self::Embedded(folder) => Location::Embedded(folder.path().join("store.redb")),
            Self::Etcd(cluster) => Location::Etcd(cluster.options()),
        }
    }

    pub(super) async fn connect(&self) -> Connection {
        connect(self.location(), "test").await
    }

    pub(super) async fn store(&self) -> Store {
        self.connect().await.claim(FINGERPRINT).await.unwrap()
    }
}

/// Waits out the start of etcd, and the closing of a file that was open a moment ago.
pub(super) async fn connect(location: Location, region: &str) -> Connection {
    eventually(async || match Connection::open(location.clone(), region).await {
        Err(StoreError::Unavailable(_) | StoreError::Locked { .. }) => None,
        opened => Some(opened.unwrap()),
    })
    .await
}

pub(super) async fn claim(options: EtcdOptions, region: &str) -> Store {
    connect(Location::Etcd(options), region)
        .await
        .claim(FINGERPRINT)
        .await
        .unwrap()
}

pub(super) async fn in_time<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(90), work)
        .await
        .expect("the deadline passed")
}

pub(super) async fn eventually<T>(mut attempt: impl AsyncFnMut() -> Option<T>) -> T {
    in_time(async {
        loop {
            match attempt().await {
                Some(value) => return value,
                None => tokio::time::sleep(Duration::from_millis(10)).await,
            }
        }
    })
    .await
}

pub(super) fn put(key: impl Into<String>, value: impl Into<Bytes>) -> Operation {
    Operation::Put {
        key: key.into(),
        value: value.into(),
    }
}

pub(super) fn delete(key: &str) -> Operation {
    Operation::Delete { key: key.to_owned() }
}

pub(super) fn always(operations: impl IntoIterator<Item = Operation>) -> Transaction {
    Transaction {
        conditions: Vec::new(),
        operations: operations.into_iter().collect(),
    }
}

pub(super) fn when(
    key: &str,
    version: Option<Version>,
    operations: impl IntoIterator<Item = Operation>,
) -> Transaction {
    Transaction {
        conditions: vec![Condition {
            key: key.to_owned(),
            version,
        }],
        ..always(operations)
    }
}

pub(super) async fn commit(store: &Store, transaction: Transaction) -> Result<Vec<Version>, StoreError> {
    store.commit(vec![transaction]).await.remove(0)
}

pub(super) async fn set(store: &Store, key: &str, value: impl Into<Bytes>) -> Version {
    commit(store, always([put(key, value)])).await.unwrap()[0]
}

pub(super) async fn records(store: &Store, prefix: &str) -> Vec<Record> {
    let mut scan = store.scan(prefix).await.unwrap();
    let mut records = Vec::new();
    while let Some(page) = scan.next_page().await.unwrap() {
        records.extend(page);
    }
    records
}

/// Everything in the store, as `key=value key=value`.
pub(super) async fn contents(store: &Store) -> String {
    let pair = |record: &Record| format!("{}={}", record.key, String::from_utf8_lossy(&record.value));
    records(store, "").await.iter().map(pair).collect::<Vec<_>>().join(" ")
}

/// Reads on until the watch has passed the store's barrier.
pub(super) async fn catch_up(store: &Store, watch: &mut Watch) -> Vec<Change> {
    let latest = store.latest().await.unwrap();
    let mut all = Vec::new();
    loop {
        let Changes { changes, through } = watch.next().await.unwrap();
        all.extend(changes);
        if through >= latest {
            return all;
        }
    }
}

pub(super) fn keys(changes: &[Change]) -> Vec<&str> {
    changes.iter().map(|change| change.key.as_str()).collect()
}

/// Publishes the contents of a rewound store as they are.
pub(super) async fn accept_rewind(store: &Store) {
    let mut staging = store.stage().await.unwrap();
    let mut scan = staging.rewound_contents().await.unwrap().unwrap();
    while let Some(page) = scan.next_page().await.unwrap() {
        for record in page {
            staging.put(&record.key, record.value).await.unwrap();
        }
    }
    staging.publish(Version(0)).await.unwrap();
}
