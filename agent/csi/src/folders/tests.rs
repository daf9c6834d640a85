#![allow(clippy::unwrap_used)]

use std::path::Path;
use std::time::Duration;

use tokio::task::JoinHandle;

use super::{Options, ServeError, serve};
use crate::messages::*;
use crate::{Code, Plugin};

const PATIENCE: Duration = Duration::from_secs(30);

async fn start(folder: &Path, node: &str) -> (Plugin, JoinHandle<Result<(), ServeError>>) {
    let socket = folder.join(format!("{node}.sock"));
    let task = tokio::spawn(serve(Options {
        storage: folder.join("storage"),
        endpoint: Some(format!("unix://{}", socket.display())),
        node_id: Some(node.into()),
        attach_limit: Some(1),
        zone: Some("east".into()),
        faults: Some(folder.into()),
    }));
    let plugin = Plugin::at(socket);
    let ready = async {
        while plugin.probe().await.is_err() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(PATIENCE, ready).await.unwrap();
    (plugin, task)
}

async fn code<C: Call>(plugin: &Plugin, request: C) -> Code {
    plugin
        .call(request, PATIENCE)
        .await
        .map_or_else(|error| error.code, |_| Code::Ok)
}

fn writer() -> Option<VolumeCapability> {
    let access_mode = Some(AccessMode {
        mode: Mode::SingleNodeWriter.into(),
    });
    Some(VolumeCapability {
        mount: Some(MountVolume::default()),
        access_mode,
    })
}

fn create(name: &str) -> CreateVolumeRequest {
    CreateVolumeRequest {
        name: name.into(),
        volume_capabilities: writer().into_iter().collect(),
        ..Default::default()
    }
}

fn attach(volume: &str, node: &str) -> ControllerPublishVolumeRequest {
    let volume_id = volume.into();
    let node_id = node.into();
    ControllerPublishVolumeRequest {
        volume_id,
        node_id,
        volume_capability: writer(),
        ..Default::default()
    }
}

fn detach(volume: &str, node: &str) -> ControllerUnpublishVolumeRequest {
    ControllerUnpublishVolumeRequest {
        volume_id: volume.into(),
        node_id: node.into(),
        ..Default::default()
    }
}

#[tokio::test]
async fn a_volume_is_attached_once_and_faults_come_on_request() {
    let folder = tempfile::tempdir().unwrap();
    let (one, _) = start(folder.path(), "one").await;
    let (two, _) = start(folder.path(), "two").await;
    let facts = two.node_facts().await.unwrap();
    assert_eq!(
        (
            &*facts.node_id,
            facts.attach_limit,
            facts.stages,
            &*facts.topology["zone"]
        ),
        ("two", Some(1), true, "east")
    );
    assert!(
        one.controller_facts()
            .await
            .unwrap()
            .is_some_and(|facts| facts.attaches && !facts.attaches_read_only)
    );

    assert_eq!(code(&one, create("../a")).await, Code::InvalidArgument);
    assert_eq!(code(&one, attach("a", "one")).await, Code::NotFound);
    for name in ["a", "a", "b"] {
        assert_eq!(code(&one, create(name)).await, Code::Ok);
    }
    for (volume, node, expected) in [
        ("a", "one", Code::Ok),
        ("a", "one", Code::Ok),
        ("a", "two", Code::FailedPrecondition),
        ("b", "one", Code::ResourceExhausted),
        ("b", "three", Code::NotFound),
    ] {
        assert_eq!(code(&two, attach(volume, node)).await, expected, "{volume} on {node}");
    }
    let delete = DeleteVolumeRequest {
        volume_id: "a".into(),
        ..Default::default()
    };
    assert_eq!(code(&one, delete.clone()).await, Code::FailedPrecondition);

    let order = folder.path().join("ControllerUnpublishVolume");
    std::fs::write(&order, "fail 14").unwrap();
    assert_eq!(code(&one, detach("a", "one")).await, Code::Unavailable);
    std::fs::write(&order, "hang").unwrap();
    assert!(
        one.call(detach("a", "one"), Duration::from_millis(100))
            .await
            .is_err_and(|error| !error.is_final())
    );
    std::fs::remove_file(&order).unwrap();
    assert_eq!(
        (code(&one, detach("a", "one")).await, code(&one, delete).await),
        (Code::Ok, Code::Ok)
    );
    assert_eq!(
        Plugin::at(folder.path().join("none.sock"))
            .probe()
            .await
            .unwrap_err()
            .code,
        Code::Unavailable
    );
}

#[tokio::test]
#[ignore = "needs root"]
async fn mounts_go_up_and_down_only_in_order() {
    let folder = tempfile::tempdir().unwrap();
    let (plugin, _) = start(folder.path(), "one").await;
    let volume_id = || "a".to_owned();
    let path = |name: &str| folder.path().join(name).display().to_string();
    std::fs::create_dir(path("staging")).unwrap();
    let staging_target_path = || path("staging");
    let target_path = || path("target");
    let stage = NodeStageVolumeRequest {
        volume_id: volume_id(),
        staging_target_path: staging_target_path(),
        volume_capability: writer(),
        publish_context: [("attachedTo".into(), "one".into())].into(),
        ..Default::default()
    };
    let publish = NodePublishVolumeRequest {
        volume_id: volume_id(),
        staging_target_path: staging_target_path(),
        target_path: target_path(),
        volume_capability: writer(),
        ..Default::default()
    };
    let unpublish = NodeUnpublishVolumeRequest {
        volume_id: volume_id(),
        target_path: target_path(),
    };
    let unstage = NodeUnstageVolumeRequest {
        volume_id: volume_id(),
        staging_target_path: staging_target_path(),
    };

    // Nothing is asserted until the mounts are gone again.
    let mut refused = vec![code(&plugin, create("a")).await, code(&plugin, stage.clone()).await].split_off(1);
    let mut done = vec![code(&plugin, attach("a", "one")).await];
    refused.push(code(&plugin, publish.clone()).await);
    for _ in 0..2 {
        done.extend([code(&plugin, stage.clone()).await, code(&plugin, publish.clone()).await]);
    }
    let written = std::fs::write(path("target/file"), "kept");
    refused.extend([
        code(&plugin, unstage.clone()).await,
        code(&plugin, detach("a", "one")).await,
    ]);
    for _ in 0..2 {
        done.extend([
            code(&plugin, unpublish.clone()).await,
            code(&plugin, unstage.clone()).await,
        ]);
    }
    done.push(code(&plugin, detach("a", "one")).await);
    written.unwrap();
    assert_eq!((refused, done), (vec![Code::FailedPrecondition; 4], vec![Code::Ok; 10]));
    assert_eq!(
        std::fs::read_to_string(path("storage/volumes/a/data/file")).unwrap(),
        "kept"
    );
    assert!(
        !std::fs::read_to_string("/proc/self/mountinfo")
            .unwrap()
            .contains(&path(""))
    );
}
