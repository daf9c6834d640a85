use std::{fs, os::unix::fs::PermissionsExt, path::PathBuf, process::Command};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::support::*;
use crate::*;

fn file(site: &Site) -> PathBuf {
    let Location::Embedded(path) = site.location() else {
        unreachable!()
    };
    path
}

#[tokio::test]
async fn the_file_is_private_and_has_one_user() {
    let site = Site::embedded();
    let _store = site.store().await;
    assert_eq!(fs::metadata(file(&site)).unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(
        Connection::open(site.location(), "test").await.err(),
        Some(StoreError::Locked { path: file(&site) })
    );
}

#[tokio::test]
async fn a_foreign_file_is_refused_and_left_alone() {
    let site = Site::embedded();
    let text = "not a database\n".repeat(1000);
    fs::write(file(&site), &text).unwrap();
    assert!(matches!(
        Connection::open(site.location(), "test").await,
        Err(StoreError::Corrupt(_))
    ));
    assert_eq!(fs::read_to_string(file(&site)).unwrap(), text);
}

/// A copy of the open file is what `kill -9` would leave.
#[tokio::test]
async fn an_acknowledged_write_needs_no_clean_shutdown() {
    let site = Site::embedded();
    let crashed = Site::embedded();
    let store = site.store().await;
    let version = set(&store, "a", "1").await;
    fs::copy(file(&site), file(&crashed)).unwrap();

    let recovered = crashed.store().await;
    assert_eq!(
        records(&recovered, "").await,
        [Record {
            key: "a".to_owned(),
            value: "1".into(),
            version
        }]
    );
    assert_eq!(
        in_time(recovered.watch(version).next()).await,
        Err(StoreError::Compacted)
    );
}

#[tokio::test]
async fn history_is_bounded() {
    let site = Site::embedded();
    let store = site.store().await;
    let mut versions = Vec::new();
    for _ in 0..18 {
        versions.push(set(&store, "large", vec![0; 1 << 20]).await);
    }
    assert_eq!(
        in_time(store.watch(versions[0]).next()).await,
        Err(StoreError::Compacted)
    );
    assert_eq!(in_time(catch_up(&store, &mut store.watch(versions[7]))).await.len(), 10);
}

/// A limit on file size stands in for a full disk. It binds a whole process, so such a test runs itself in another.
/// Returns whether this is that process.
fn is_in_own_process(test: &str) -> bool {
    const IN_CHILD: &str = "ORCH_STORE_TEST_CHILD";
    if std::env::var_os(IN_CHILD).is_some() {
        return true;
    }
    let mut child = Command::new("sh");
    child
        .args(["-c", r#"trap '' XFSZ; exec "$0" "$1""#])
        .arg(std::env::current_exe().unwrap())
        .arg(test);
    let output = child.env(IN_CHILD, "1").output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(report.contains("ok. 1 passed"), "{report}");
    false
}

#[tokio::test]
async fn a_full_disk_is_reported_and_outlived() {
    if !is_in_own_process("a_full_disk_is_reported_and_outlived") {
        return;
    }
    let site = Site::embedded();
    let store = site.store().await;
    let mut watch = store.watch(store.latest().await.unwrap());
    let unlimited = getrlimit(Resource::Fsize);
    setrlimit(
        Resource::Fsize,
        Rlimit {
            current: Some(8 << 20),
            ..unlimited
        },
    )
    .unwrap();
    let mut written = 0;
    let error = loop {
        match commit(&store, always([put(written.to_string(), vec![0; 200_000])])).await {
            Ok(_) => written += 1,
            Err(error) => break error,
        }
    };
    assert_eq!(error, StoreError::Full);
    let mut scan = store.scan("").await.unwrap();
    let mut read = 0;
    while let Some(page) = scan.next_page().await.unwrap() {
        if read == 0 {
            assert_eq!(
                commit(&store, always([put("late", vec![0; 1 << 20])])).await,
                Err(StoreError::Full)
            );
        }
        read += page.len();
    }
    assert_eq!(read, written, "a scan outlasts a commit that fails");

    setrlimit(Resource::Fsize, unlimited).unwrap();
    set(&store, "again", vec![0; 200_000]).await;
    assert_eq!(in_time(catch_up(&store, &mut watch)).await.len(), written + 1);
}

/// As on a full file system that copies on write, not even the file's header can be rewritten.
#[tokio::test]
async fn a_file_that_takes_no_write_opens_after_a_crash() {
    if !is_in_own_process("a_file_that_takes_no_write_opens_after_a_crash") {
        return;
    }
    let site = Site::embedded();
    let crashed = Site::embedded();
    let new = Site::embedded();
    let store = site.store().await;
    set(&store, "a", "1").await;
    fs::copy(file(&site), file(&crashed)).unwrap();
    let unlimited = getrlimit(Resource::Fsize);
    setrlimit(
        Resource::Fsize,
        Rlimit {
            current: Some(0),
            ..unlimited
        },
    )
    .unwrap();

    let store = crashed.store().await;
    assert_eq!(
        commit(&store, always([put("b", "refused")])).await,
        Err(StoreError::Full)
    );
    assert_eq!(contents(&store).await, "a=1");
    assert!(matches!(
        Connection::open(crashed.location(), "test").await,
        Err(StoreError::Locked { .. })
    ));
    assert_eq!(
        Connection::open(new.location(), "test").await.err(),
        Some(StoreError::Full)
    );

    setrlimit(Resource::Fsize, unlimited).unwrap();
    set(&store, "c", "2").await;
    assert_eq!(contents(&store).await, "a=1 c=2");
    assert_eq!(contents(&new.store().await).await, "");
}
