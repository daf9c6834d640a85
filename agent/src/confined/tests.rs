use std::fs::{create_dir, read_dir, read_to_string, write};
use std::os::unix::fs::symlink;

use super::*;

/// The task's folder is `task`, and the shared one `shared`.
pub(crate) fn sandbox() -> (tempfile::TempDir, Confined) {
    let root = tempfile::tempdir().unwrap();
    let own = root.path().join("task");
    let shared = root.path().join("shared");
    for folder in [&own, &shared] {
        create_dir(folder).unwrap();
    }
    (
        root,
        Confined {
            own,
            shared,
            owner: None,
        },
    )
}

#[test]
fn nothing_that_a_task_plants_leads_outside() {
    let (root, folder) = sandbox();
    let outside = root.path().join("outside");
    create_dir(&outside).unwrap();
    write(outside.join("file"), "kept").unwrap();
    symlink(&outside, folder.own.join("local")).unwrap();
    symlink(outside.join("file"), folder.own.join("soft")).unwrap();
    std::fs::hard_link(outside.join("file"), folder.own.join("hard")).unwrap();
    for path in [
        "local/file",
        "local/new/file",
        "../outside/file",
        "alloc/../outside/file",
        "",
    ] {
        assert!(folder.write(path.as_ref(), 0o644, &b"x"[..]).is_err(), "{path}");
    }
    assert!(folder.write(&outside.join("file"), 0o644, &b"x"[..]).is_err());
    for path in ["soft", "hard"] {
        folder.overwrite(path.as_ref(), 0o644, b"x").unwrap();
        assert_eq!(read_to_string(folder.own.join(path)).unwrap(), "x");
    }
    assert_eq!(read_to_string(outside.join("file")).unwrap(), "kept");
    assert_eq!(read_dir(outside).unwrap().count(), 1);
}

#[test]
fn a_file_gets_its_mode_and_an_overwritten_one_keeps_its_inode() {
    let (_root, folder) = sandbox();
    let path = Path::new("alloc/a/file");
    let real = folder.shared.join("a/file");
    folder.write(path, 0o4640, &b"longer"[..]).unwrap();
    let before = real.metadata().unwrap();
    folder.overwrite(path, 0o640, b"short").unwrap();
    assert_eq!(
        (before.mode() & 0o7777, before.ino()),
        (0o640, real.metadata().unwrap().ino())
    );
    assert_eq!(read_to_string(real).unwrap(), "short");
}

#[test]
fn an_ordinary_user_overwrites_a_read_only_file_in_place() {
    let as_ordinary_user = || {
        // For this thread alone, and only if it is root.
        let nobody = Uid::from_raw(65_534);
        let _ = rustix::thread::set_thread_res_uid(nobody, nobody, nobody);
        let (_root, folder) = sandbox();
        let path = Path::new("file");
        let real = folder.own.join("file");
        folder.write(path, 0o444, &b"old"[..]).unwrap();
        let mounted = File::open(&real).unwrap();
        folder.overwrite(path, 0o444, b"new").unwrap();
        assert_eq!(io::read_to_string(mounted).unwrap(), "new");
        assert_eq!(real.metadata().unwrap().mode() & 0o777, 0o444);
    };
    std::thread::spawn(as_ordinary_user).join().unwrap();
}

#[test]
fn erased_secrets_stay_erased() {
    let (_root, folder) = sandbox();
    let path = Path::new("secrets/db/password");
    let secrets = folder.own.join("secrets");
    create_dir(&secrets).unwrap();
    folder.write(path, 0o400, &b"x"[..]).unwrap();
    crate::folders::remove_tree(&secrets).unwrap();
    assert!(folder.write(path, 0o400, &b"x"[..]).is_err() && !secrets.exists());
}

#[test]
fn a_link_is_made_only_if_it_stays_inside() {
    let (_root, folder) = sandbox();
    for (path, target, is_made) in [
        ("bin/tool", "../lib/tool", true),
        ("here", ".", true),
        ("up", "..", false),
        ("bin/far", "../../x", false),
        ("chained", "here/..", false),
        ("absolute", "/tmp", false),
    ] {
        assert_eq!(
            folder.symlink("local".as_ref(), path.as_ref(), target.as_ref()).is_ok(),
            is_made,
            "{path}"
        );
    }
}
