//! A volume as a tar file, which can be taken up again after any entry. Everything here blocks.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::FileTypeExt;
use std::path::{Component, Path};

use rustix::fs::{CWD, FileType, Mode, XattrFlags};
use tar::{Archive, Builder, Entry, EntryType, Header};

use super::store::DATA;
use super::tree::{self, Attributes, Item, about};

/// Holds them as JSON, since the tar crate cannot read a value that has a line break.
const ATTRIBUTES_KEY: &str = "ORCH.xattrs";
/// The name of a last entry that says why the rest is missing.
const FAILURE: &str = "failure";

pub(super) fn write(folder: &Path, skip: u64, output: impl Write) -> io::Result<()> {
    let mut builder = Builder::new(output);
    let mut items = (0..)
        .zip(tree::items(folder))
        .filter(|(position, item)| *position >= skip || item.is_err());
    let written =
        items.try_for_each(|(_, item)| item.and_then(|item| append(&mut builder, &item).map_err(about(&item.name))));
    if let Err(error) = written {
        let mut header = Header::new_gnu();
        let message = format!("cannot read the source: {error}");
        header.set_size(message.len() as u64);
        builder.append_data(&mut header, FAILURE, message.as_bytes())?;
    }
    builder.into_inner()?.flush()
}

fn append(
    builder: &mut Builder<impl Write>,
    Item {
        path,
        name,
        metadata,
        same_as,
    }: &Item,
) -> io::Result<()> {
    let attributes = tree::attributes(path)?;
    if !attributes.is_empty() {
        builder.append_pax_extensions([(ATTRIBUTES_KEY, &*serde_json::to_vec(&attributes)?)])?;
    }
    let mut header = Header::new_gnu();
    header.set_metadata(metadata);
    header.set_size(0);
    match same_as {
        Some(first) => {
            header.set_entry_type(EntryType::Link);
            builder.append_link(&mut header, name, first)
        }
        None if metadata.is_file() => builder.append_file(name, &mut File::open(path)?),
        None if metadata.is_symlink() => {
            // In the header itself, the target would lose a doubled slash or a dot.
            let target = fs::read_link(path)?.into_os_string().into_encoded_bytes();
            let mut long = Header::new_gnu();
            long.set_entry_type(EntryType::GNULongLink);
            long.set_size(target.len() as u64);
            long.set_cksum();
            builder.append(&long, &*target)?;
            builder.append_link(&mut header, name, "see-long-link")
        }
        None if metadata.is_dir() || metadata.file_type().is_fifo() => {
            builder.append_data(&mut header, name, io::empty())
        }
        None => Err(io::Error::other("a device cannot be copied")),
    }
}

/// Calls `written` after each entry. Owners are kept if this is root.
pub(super) fn unpack(folder: &Path, input: impl Read, mut written: impl FnMut() -> io::Result<()>) -> io::Result<()> {
    let folder = folder.canonicalize()?;
    let mut archive = Archive::new(input);
    archive.set_preserve_permissions(true);
    archive.set_preserve_ownerships(rustix::process::geteuid().is_root());
    for entry in archive.entries()? {
        let mut entry = entry?;
        let name = entry.path()?.into_owned();
        if name == Path::new(FAILURE) {
            return Err(io::Error::other(io::read_to_string(entry.take(1000))?));
        }
        place(&folder, &name, &mut entry).map_err(about(&name))?;
        written()?;
    }
    Ok(())
}

fn place(folder: &Path, name: &Path, entry: &mut Entry<impl Read>) -> io::Result<()> {
    let path = folder.join(name);
    let data = folder.join(DATA);
    let header = entry.header().clone();
    let is_inside = match path.parent() {
        _ if !name.components().all(|part| matches!(part, Component::Normal(_))) => false,
        _ if path == data => header.entry_type().is_dir(),
        Some(parent) => parent.canonicalize()?.starts_with(&data),
        None => false,
    };
    if !is_inside {
        return Err(io::Error::other("it leads outside the volume"));
    }
    // An earlier attempt may have got this far.
    if path.symlink_metadata().is_ok_and(|there| !there.is_dir()) {
        fs::remove_file(&path)?;
    }
    let mut extensions = entry.pax_extensions()?.into_iter().flatten().flatten();
    let listed = extensions
        .find(|one| one.key() == Ok(ATTRIBUTES_KEY))
        .map(|one| serde_json::from_slice(one.value_bytes()));
    let attributes: Attributes = listed.transpose()?.unwrap_or_default();
    if header.entry_type().is_fifo() {
        let mode = Mode::from_raw_mode(header.mode()?);
        rustix::fs::mknodat(CWD, &path, FileType::Fifo, mode, 0).and_then(|()| rustix::fs::chmod(&path, mode))?;
        if rustix::process::geteuid().is_root() {
            std::os::unix::fs::lchown(&path, header.uid()?.try_into().ok(), header.gid()?.try_into().ok())?;
        }
    } else {
        entry.unpack_in(folder)?;
    }
    // A folder's default access list gives one to all that is made in it.
    for inherited in tree::attributes(&path)?
        .into_keys()
        .filter(|name| !attributes.contains_key(name))
    {
        rustix::fs::lremovexattr(&path, inherited)?;
    }
    attributes
        .iter()
        .try_for_each(|(name, value)| Ok(rustix::fs::lsetxattr(&path, name, value, XattrFlags::empty())?))
}

#[cfg(test)]
mod tests {
    use std::io::{Seek, SeekFrom};
    use std::os::unix::ffi::OsStrExt;
    use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};

    use super::*;

    fn volume() -> tempfile::TempDir {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir(folder.path().join(DATA)).unwrap();
        folder
    }

    fn varied() -> tempfile::TempDir {
        let folder = volume();
        let at = |name: &str| folder.path().join(DATA).join(name);
        let deep = "a long name ".repeat(15);
        fs::create_dir_all(at(&format!("{deep}/empty"))).unwrap();
        fs::write(at(&format!("{deep}/rows")), "x".repeat(3000)).unwrap();
        fs::write(at("").join(std::ffi::OsStr::from_bytes(b"not\xfftext")), "").unwrap();
        fs::hard_link(at(&format!("{deep}/rows")), at("same")).unwrap();
        fs::set_permissions(at("same"), fs::Permissions::from_mode(0o2640)).unwrap();
        symlink("/nowhere//at/./all/", at("link")).unwrap();
        rustix::fs::mknodat(CWD, at("pipe"), FileType::Fifo, Mode::RUSR, 0).unwrap();
        drop(std::os::unix::net::UnixListener::bind(at("socket")).unwrap());
        // Not every file system has them, and only root can give a file away.
        let _ = rustix::fs::lsetxattr(at("same"), "user.note", b"two\nlines\0", XattrFlags::empty());
        for name in ["", "link", "pipe"] {
            let _ = std::os::unix::fs::lchown(at(name), Some(0x7000_0001), Some(999));
        }
        let mut sparse = File::create(at("sparse")).unwrap();
        sparse
            .seek(SeekFrom::Start(2 << 20))
            .and_then(|_| sparse.write_all(b"end"))
            .unwrap();
        folder
    }

    fn digest(folder: &tempfile::TempDir) -> tree::Digest {
        tree::digest(folder.path(), || true).unwrap()
    }

    #[test]
    fn a_copy_that_is_cut_anywhere_goes_on_to_the_same_files() {
        let source = varied();
        let mut whole = Vec::new();
        write(source.path(), 0, &mut whole).unwrap();
        for cut in (0..whole.len().min(20_000)).step_by(1700) {
            let copy = volume();
            let mut done = 0_u64;
            let mut rest = Vec::new();
            let _ = unpack(copy.path(), &whole[..cut], || {
                done += 1;
                Ok(())
            });
            // The record of the progress may lag.
            write(source.path(), done.saturating_sub(2), &mut rest).unwrap();
            unpack(copy.path(), &*rest, || Ok(())).unwrap();
            assert_eq!(digest(&copy), digest(&source), "cut at {cut}");
            let blocks = |folder: &Path| folder.join("data/sparse").metadata().unwrap().blocks();
            assert!(blocks(copy.path()) <= blocks(source.path()) + 64);
        }
    }

    #[test]
    fn the_digest_tells_any_difference() {
        let changes: [fn(&Path) -> io::Result<()>; 5] = [
            |data| fs::write(data.join("same"), "x".repeat(2999) + "y"),
            |data| fs::rename(data.join("sparse"), data.join("sparser")),
            |data| fs::set_permissions(data.join("same"), fs::Permissions::from_mode(0o600)),
            |data| fs::remove_file(data.join("link")).and_then(|()| symlink("elsewhere", data.join("link"))),
            |data| fs::create_dir(data.join("more")),
        ];
        for (index, change) in changes.into_iter().enumerate() {
            let folder = varied();
            let before = digest(&folder);
            change(&folder.path().join(DATA)).unwrap();
            assert_ne!(digest(&folder).contents, before.contents, "change {index}");
        }
    }

    #[test]
    fn no_entry_leads_outside_the_volume() {
        let copy = volume();
        let outside = tempfile::tempdir().unwrap();
        symlink(outside.path(), copy.path().join("data/out")).unwrap();
        for name in ["data/out/file", "record.json", "data"] {
            let mut builder = Builder::new(Vec::new());
            let mut header = Header::new_gnu();
            header.set_size(0);
            builder.append_data(&mut header, name, io::empty()).unwrap();
            let refusal = unpack(copy.path(), &*builder.into_inner().unwrap(), || Ok(())).unwrap_err();
            assert!(refusal.to_string().contains("outside the volume"), "{name}: {refusal}");
        }
    }
}
