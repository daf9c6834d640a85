mod proxy;

use std::fs::read_to_string;
use std::io::{Cursor, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use orch_api::Artifact;
use tar::EntryType;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;

use super::fetch::{fetch, fetch_artifacts};
use super::limits::{LIMITS, Limits};
use super::urls::{redirect, shown};
use crate::causes::chain;
use crate::confined::tests::sandbox;

const SMALL: Limits = Limits {
    size: 8 << 10,
    unpacked_size: 16 << 10,
    entries: 4,
    ..LIMITS
};
const HELLO_SHA256: &str = "sha256:2cf24dba5fb0a30e26e83b2ac5b9e29e1b161e5c1fa7425e73043362938b9824";

/// Serves `body`, with no length, at /file. /moved and /a/b/up lead there, /loop to itself, and /silent never answers.
/// At /encoded/ENCODING/NAME it comes with that header.
async fn serve(body: Vec<u8>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(async move {
        while let Ok((mut stream, _)) = listener.accept().await {
            let mut request = Vec::new();
            while !request.ends_with(b"\r\n\r\n") {
                request.push(stream.read_u8().await.unwrap());
            }
            let head = match str::from_utf8(&request).unwrap().split([' ', '?']).nth(1).unwrap() {
                "/file" => "200 OK",
                "/moved" => "302 Found\r\nlocation: file",
                "/a/b/up" => "302 Found\r\nlocation: ../.././file#part",
                "/loop" => "302 Found\r\nlocation: /loop",
                "/silent" => std::future::pending().await,
                path if path.starts_with("/encoded/") => {
                    &format!("200 OK\r\ncontent-encoding: {}", path.split('/').nth(2).unwrap())
                }
                _ => "404 Not Found",
            };
            let _ = stream
                .write_all(&[format!("HTTP/1.1 {head}\r\n\r\n").as_bytes(), &body].concat())
                .await;
        }
    });
    url
}

fn tar_gz(entries: &[(&str, EntryType, &str)]) -> Vec<u8> {
    let mut archive = tar::Builder::new(flate2::write::GzEncoder::new(
        Vec::new(),
        flate2::Compression::default(),
    ));
    for (name, kind, content) in entries {
        let mut header = tar::Header::new_ustar();
        let (data, link) = if kind.is_file() { (*content, "") } else { ("", *content) };
        // The library's own setters refuse the names that matter here.
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.as_old_mut().linkname[..link.len()].copy_from_slice(link.as_bytes());
        header.set_entry_type(*kind);
        header.set_mode(0o4755);
        header.set_size(data.len() as u64);
        header.set_cksum();
        archive.append(&header, data.as_bytes()).unwrap();
    }
    archive.into_inner().unwrap().finish().unwrap()
}

async fn unpacked(archive: Vec<u8>) -> Result<tempfile::TempDir, String> {
    let (root, folder) = sandbox();
    let artifact = Artifact {
        url: serve(archive).await + "/file",
        unpack: true,
        ..Artifact::default()
    };
    fetch(artifact, folder, root.path().join("mark"), SMALL)
        .await
        .map(|()| root)
        .map_err(|error| chain(&error))
}

#[tokio::test]
async fn a_file_is_fetched_through_a_redirect_and_only_once() {
    let (root, folder) = sandbox();
    let url = serve("hello".into()).await + "/moved";
    let artifacts = [Artifact {
        url,
        checksum: HELLO_SHA256.into(),
        mode: "0750".into(),
        ..Artifact::default()
    }];
    fetch_artifacts(&artifacts, &folder).await.unwrap();
    let path = root.path().join("task/local/moved");
    assert_eq!(read_to_string(&path).unwrap(), "hello");
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o7777, 0o750);
    std::fs::remove_file(&path).unwrap();
    fetch_artifacts(&artifacts, &folder).await.unwrap();
    assert!(!path.exists());
}

#[tokio::test]
async fn a_failed_download_says_why_and_leaves_nothing() {
    for (path, body, cause) in [
        ("/file", vec![1], "its checksum is sha256:4bf5"),
        ("/file", vec![0; 9000], "larger than the limit of 8Ki"),
        ("/none", vec![], "404"),
        ("/loop", vec![], "redirected more than 10 times"),
        ("/silent", vec![], "silent"),
    ] {
        let (root, folder) = sandbox();
        let artifact = Artifact {
            url: serve(body).await + path,
            checksum: HELLO_SHA256.into(),
            ..Artifact::default()
        };
        let limits = if path == "/silent" {
            Limits {
                silence: Duration::from_millis(50),
                ..SMALL
            }
        } else {
            SMALL
        };
        let error = fetch(artifact, folder, root.path().join("mark"), limits)
            .await
            .unwrap_err();
        assert!(chain(&error).contains(cause), "{path}: {error}");
        assert!(!root.path().join("task/local").exists() && !root.path().join("mark").exists());
    }
}

#[test]
fn neither_an_error_nor_a_redirect_gives_away_a_password() {
    let url = "https://user:secret@files.example/a@1/b?token=secret";
    assert_eq!(shown(url), "https://files.example/a@1/b");
    let follow = |location| {
        redirect(&url.parse().unwrap(), location)
            .ok()
            .map(|url| url.to_string())
    };
    assert_eq!(follow("//other.example/c").unwrap(), "https://other.example/c");
    assert_eq!(follow("http://files.example/c"), None);
}

#[test]
fn a_redirect_is_resolved_against_the_address_that_gave_it() {
    for (location, wanted) in [
        ("../x", "http://me:pw@host/a/x"),
        ("../../../x?y=../z", "http://me:pw@host/x?y=../z"),
        ("./x/./y#part", "http://me:pw@host/a/b/x/y"),
        ("?r", "http://me:pw@host/a/b/c?r"),
        ("/é x", "http://me:pw@host/%C3%A9%20x"),
        ("HTTPS://other/a/../x?s=%2B%3D", "https://other/x?s=%2B%3D"),
    ] {
        let to = redirect(&"http://me:pw@host/a/b/c?q".parse().unwrap(), location).unwrap();
        assert_eq!(to.to_string(), wanted);
    }
    assert!(redirect(&"http://host/".parse().unwrap(), "file:///etc/passwd").is_err());
}

fn compressed(mut encoder: impl Read) -> Vec<u8> {
    let mut bytes = Vec::new();
    encoder.read_to_end(&mut bytes).unwrap();
    bytes
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    compressed(flate2::read::GzEncoder::new(bytes, flate2::Compression::default()))
}

/// What the task finds in `local/out`, which an archive must hold. `summed` is what the checksum is of.
async fn fetched(path: &str, sent: &[u8], summed: Option<&[u8]>, unpack: bool) -> Result<Vec<u8>, String> {
    let digest = |bytes| ring::digest::digest(&ring::digest::SHA256, bytes);
    let checksum = summed.map(|bytes| format!("sha256:{}", hex::encode(digest(bytes))));
    let url = serve(sent.into()).await + path;
    let destination = if unpack { "local" } else { "local/out" }.into();
    let artifact = Artifact {
        url,
        checksum: checksum.unwrap_or_default(),
        destination,
        unpack,
        ..Artifact::default()
    };
    let (root, folder) = sandbox();
    fetch(artifact, folder, root.path().join("mark"), SMALL)
        .await
        .map_err(|error| chain(&error))?;
    Ok(std::fs::read(root.path().join("task/local/out")).unwrap())
}

#[tokio::test]
async fn only_a_compression_that_was_added_for_the_way_is_undone() {
    let plain = &b"hello"[..];
    let level = flate2::Compression::default();
    let once = &gzip(plain)[..];
    let twice = &gzip(&gzip(plain))[..];
    let zlib = &compressed(flate2::read::ZlibEncoder::new(plain, level))[..];
    let bare = &compressed(flate2::read::DeflateEncoder::new(plain, level))[..];
    for (path, sent, summed, wanted) in [
        ("/a/b/up", plain, None, plain),
        ("/encoded/gzip/a.txt", once, None, plain),
        ("/encoded/gzip/a.txt", once, Some(plain), plain),
        ("/encoded/gzip/a.txt", once, Some(once), once),
        ("/encoded/X-GZIP,aws-chunked/a.txt", once, None, plain),
        ("/encoded/gzip/a.tar.gz", once, None, once),
        ("/encoded/gzip/a.tar.gz", once, Some(once), once),
        ("/encoded/gzip/a.tar.gz", twice, None, once),
        ("/encoded/gzip/a.tar.gz", twice, Some(once), once),
        ("/encoded/deflate/a.txt", zlib, None, plain),
        ("/encoded/deflate/a.txt", bare, None, plain),
        ("/encoded/gzip/a.txt", plain, None, plain),
        ("/encoded/utf-8/a.txt", plain, None, plain),
        ("/encoded/zstd/a.tar.zst", plain, None, plain),
    ] {
        assert_eq!(
            fetched(path, sent, summed, false).await.as_deref(),
            Ok(wanted),
            "{path} {sent:?} {summed:?}"
        );
    }
    let archive = &tar_gz(&[("out", EntryType::Regular, "hello")])[..];
    let wrapped = &gzip(archive)[..];
    for (sent, summed) in [
        (archive, None),
        (archive, Some(archive)),
        (wrapped, Some(archive)),
        (wrapped, Some(wrapped)),
    ] {
        assert_eq!(
            fetched("/encoded/gzip/latest", sent, summed, true).await.as_deref(),
            Ok(plain)
        );
    }
}

#[tokio::test]
async fn an_encoded_download_keeps_to_its_checksum_and_its_limit() {
    let whole = gzip(b"hello");
    for (path, sent, summed, cause) in [
        (
            "/encoded/gzip/a",
            &gzip(&[0; 9000])[..],
            None,
            "larger than the limit of 8Ki",
        ),
        ("/encoded/gzip/a", &whole, Some(&b"other"[..]), HELLO_SHA256),
        ("/encoded/gzip/a.gz", &whole, Some(b"other"), "its checksum is"),
        ("/encoded/gzip/a", b"hello", Some(b"other"), HELLO_SHA256),
        (
            "/encoded/gzip/a",
            &whole[..whole.len() - 4],
            None,
            "not in the Content-Encoding",
        ),
        ("/encoded/br/a", b"hello", None, "cannot decode: br"),
        ("/encoded/gzip,gzip/a", &whole, None, "several layers"),
    ] {
        let error = fetched(path, sent, summed, false).await.unwrap_err();
        assert!(error.contains(cause), "{path}: {error}");
    }
}

#[tokio::test]
async fn archives_are_unpacked_with_their_links_and_without_setuid() {
    let file = ("./lib/tool", EntryType::Regular, "hello");
    let links = [
        ("bin/soft", EntryType::Symlink, "../lib/tool"),
        ("bin/hard", EntryType::Link, "lib/tool"),
    ];
    let root = unpacked(tar_gz(&[file, links[0], links[1]])).await.unwrap();
    for (name, ..) in links {
        let path = root.path().join("task/local").join(name);
        assert_eq!(read_to_string(&path).unwrap(), "hello");
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o7777, 0o755);
    }
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    zip.start_file("a/b", zip::write::SimpleFileOptions::default()).unwrap();
    zip.write_all(b"hello").unwrap();
    let root = unpacked(zip.finish().unwrap().into_inner()).await.unwrap();
    assert_eq!(read_to_string(root.path().join("task/local/a/b")).unwrap(), "hello");
}

#[tokio::test]
async fn an_archive_stays_within_its_folder_and_its_limits() {
    use EntryType::{Link, Regular, Symlink};
    for (archive, cause) in [
        (tar_gz(&[("../../x", Regular, "")]), "leads outside"),
        (tar_gz(&[("up", Symlink, "../..")]), "leads outside"),
        (tar_gz(&[("x", Link, "../../mark")]), "leads outside"),
        (
            tar_gz(&[("here", Symlink, "."), ("here/up", Symlink, "..")]),
            "through a link",
        ),
        (
            tar_gz(&[("a/up", Symlink, ".."), ("up", Link, "a/up")]),
            "not a plain file",
        ),
        (
            tar_gz(&[("x", Regular, &"0".repeat(20_000))]),
            "unpacks to more than 16Ki",
        ),
        (tar_gz(&[("x", Regular, ""); 5]), "more than 4 entries"),
        ("hello".into(), "not a tar"),
    ] {
        let error = unpacked(archive).await.unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}
