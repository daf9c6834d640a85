//! Unpacks tar, tar.gz and zip archives, which are told apart by their first bytes. Everything here blocks.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use flate2::bufread::MultiGzDecoder;
use orch_api::Bytes;
use tar::EntryType;
use tokio_util::sync::CancellationToken;

use super::error::Failure;
use super::limits::Limits;
use crate::confined::{Confined, names};

/// Both libraries hold an archive's names in memory, so these bound what they may read of them.
const LONGEST_TAR_HEADER: u64 = 1 << 20;
const LONGEST_ZIP_INDEX: u64 = 32 << 20;
const LONGEST_LINK: u64 = 4096;

enum Content<'a> {
    Folder,
    File { mode: u32, bytes: &'a mut dyn Read },
    Symlink(PathBuf),
    HardLink(PathBuf),
}

struct Unpacker<'a> {
    folder: &'a Confined,
    destination: &'a Path,
    limits: Limits,
    entries: usize,
    bytes_left: Cell<u64>,
    abandoned: &'a CancellationToken,
}

/// Fails once more than `left` has been read.
struct Metered<'a, R> {
    inner: R,
    left: &'a Cell<u64>,
    excess_message: String,
    abandoned: &'a CancellationToken,
}

pub(super) fn unpack(
    file: File,
    folder: &Confined,
    destination: &Path,
    limits: Limits,
    abandoned: &CancellationToken,
) -> Result<(), Failure> {
    let bytes_left = Cell::new(limits.unpacked_size);
    let mut unpacker = Unpacker {
        folder,
        destination,
        limits,
        entries: 0,
        bytes_left,
        abandoned,
    };
    let mut file = BufReader::new(file);
    match file.fill_buf()? {
        [0x1f, 0x8b, ..] => unpacker.tar(MultiGzDecoder::new(file)),
        [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => unpacker.zip(file),
        start if start.get(257..262) == Some(b"ustar") => unpacker.tar(file),
        _ => Err(Failure::Refused("it is not a tar, tar.gz or zip archive")),
    }
}

impl Unpacker<'_> {
    fn tar(&mut self, inner: impl Read) -> Result<(), Failure> {
        let left = Cell::new(LONGEST_TAR_HEADER);
        let excess_message = "an entry's header is longer than 1Mi".into();
        let mut archive = tar::Archive::new(Metered {
            inner,
            left: &left,
            excess_message,
            abandoned: self.abandoned,
        });
        for entry in archive.entries()? {
            let mut entry = entry?;
            left.set(u64::MAX);
            let name = entry.path()?.into_owned();
            let link = entry.link_name()?.unwrap_or_default().into_owned();
            let content = match entry.header().entry_type() {
                EntryType::Directory => Some(Content::Folder),
                EntryType::Symlink => Some(Content::Symlink(link)),
                EntryType::Link => Some(Content::HardLink(link)),
                EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => Some(Content::File {
                    mode: entry.header().mode()?,
                    bytes: &mut entry,
                }),
                // Devices, pipes and notes on the whole archive.
                _ => None,
            };
            self.place(name, content)?;
            left.set(LONGEST_TAR_HEADER);
        }
        Ok(())
    }

    fn zip(&mut self, inner: impl Read + Seek) -> Result<(), Failure> {
        let left = Cell::new(LONGEST_ZIP_INDEX);
        let excess_message = "its index is longer than 32Mi".into();
        let file = Metered {
            inner,
            left: &left,
            excess_message,
            abandoned: self.abandoned,
        };
        let mut archive = zip::ZipArchive::new(file).map_err(io::Error::other)?;
        left.set(u64::MAX);
        for index in 0..archive.len() {
            let mut entry = archive.by_index(index).map_err(io::Error::other)?;
            let name = PathBuf::from(&*entry.name().map_err(io::Error::other)?);
            let content = if entry.is_dir() {
                Content::Folder
            } else if entry.is_symlink() {
                Content::Symlink(io::read_to_string((&mut entry).take(LONGEST_LINK))?.into())
            } else {
                Content::File {
                    mode: entry.unix_mode().unwrap_or(0o644),
                    bytes: &mut entry,
                }
            };
            self.place(name, Some(content))?;
        }
        Ok(())
    }

    fn place(&mut self, name: PathBuf, content: Option<Content>) -> Result<(), Failure> {
        self.entries += 1;
        if self.entries > self.limits.entries {
            return Err(io::Error::other(format!("it has more than {} entries", self.limits.entries)).into());
        }
        let Some(content) = content else { return Ok(()) };
        self.make(&name, content)
            .map_err(|source| Failure::Entry { name, source })
    }

    fn make(&self, name: &Path, content: Content) -> io::Result<()> {
        let inside = |name: &Path| names(name).map(|_| self.destination.join(name));
        let path = inside(name)?;
        match content {
            Content::Folder => self.folder.folder(&path).map(drop),
            Content::Symlink(target) => self.folder.symlink(self.destination, name, &target),
            Content::HardLink(original) => self.folder.hard_link(&path, &inside(&original)?),
            Content::File { mode, bytes } => {
                let excess_message = format!("the archive unpacks to more than {}", Bytes(self.limits.unpacked_size));
                let bytes = Metered {
                    inner: bytes,
                    left: &self.bytes_left,
                    excess_message,
                    abandoned: self.abandoned,
                };
                self.folder.write(&path, mode, bytes)
            }
        }
    }
}

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.abandoned.is_cancelled() {
            return Err(io::Error::other("it is no longer wanted"));
        }
        let count = self.inner.read(buffer)?;
        let left = self.left.get().checked_sub(count as u64);
        self.left
            .set(left.ok_or_else(|| io::Error::other(self.excess_message.clone()))?);
        Ok(count)
    }
}

impl<R: Seek> Seek for Metered<'_, R> {
    fn seek(&mut self, position: SeekFrom) -> io::Result<u64> {
        self.inner.seek(position)
    }
}
