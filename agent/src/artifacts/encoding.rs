//! Tells what the artifact is, when a server has sent it with a `Content-Encoding`. Everything here blocks.
//!
//! Object stores send what was stored compressed whatever was asked for, and that must be undone. Other servers put the
//! same header on a `.tar.gz` that they send as it is, and that must not. A checksum settles it; else the name does.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, Write};
use std::path::Path;

use flate2::bufread::{DeflateDecoder, MultiGzDecoder, ZlibDecoder};
use http::HeaderMap;
use http::header::CONTENT_ENCODING;
use orch_api::Bytes;
use tokio_util::sync::CancellationToken;

use super::checksum::Checksum;
use super::error::Failure;
use super::limits::Limits;

const GZIP: [u8; 2] = [0x1f, 0x8b];
const ZIP: [u8; 2] = *b"PK";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Encoding {
    Gzip,
    Deflate,
    Unsupported {
        name: &'static str,
        /// Of files that are meant to be so.
        extensions: &'static [&'static str],
    },
}

/// As it was sent.
pub(super) struct Download {
    pub file: File,
    pub checksum: Checksum,
    pub encoding: Option<Encoding>,
}

pub(super) struct Purpose<'a> {
    /// The artifact's path in its URL, and its destination.
    pub names: [&'a Path; 2],
    pub unpack: bool,
    /// A folder for a file without a name.
    pub scratch: &'a Path,
    pub limits: Limits,
    pub abandoned: &'a CancellationToken,
}

impl Encoding {
    /// Words that name no compression, such as `utf-8` or `aws-chunked`, are common and mean nothing.
    pub(super) fn of(headers: &HeaderMap) -> Option<Self> {
        let words = headers
            .get_all(CONTENT_ENCODING)
            .iter()
            .filter_map(|list| list.to_str().ok());
        let mut encodings =
            words
                .flat_map(|list| list.split(','))
                .filter_map(|word| match &*word.trim().to_lowercase() {
                    "gzip" | "x-gzip" => Some(Self::Gzip),
                    "deflate" => Some(Self::Deflate),
                    "br" => Some(Self::Unsupported {
                        name: "br",
                        extensions: &["br"],
                    }),
                    "zstd" => Some(Self::Unsupported {
                        name: "zstd",
                        extensions: &["zst", "tzst"],
                    }),
                    "compress" | "x-compress" => Some(Self::Unsupported {
                        name: "compress",
                        extensions: &["z"],
                    }),
                    _ => None,
                });
        let first = encodings.next()?;
        Some(if encodings.next().is_some() {
            Self::Unsupported {
                name: "of several layers",
                extensions: &[],
            }
        } else {
            first
        })
    }

    fn is_named_in(self, names: &[&Path]) -> bool {
        let extensions = match self {
            Self::Gzip => &["gz", "tgz"][..],
            Self::Deflate => &[],
            Self::Unsupported { extensions, .. } => extensions,
        };
        let mut found = names.iter().filter_map(|name| name.extension());
        found.any(|extension| extensions.iter().any(|own| extension.eq_ignore_ascii_case(own)))
    }

    /// None if the bytes are plainly not what the header says.
    fn decoder(self, mut file: &File) -> Result<Option<Box<dyn Read + '_>>, Failure> {
        file.rewind()?;
        let mut file = BufReader::new(file);
        Ok(match (self, file.fill_buf()?) {
            (Self::Unsupported { name, .. }, _) => return Err(Failure::Encoding(name)),
            (Self::Gzip, start) if start.starts_with(&GZIP) => Some(Box::new(MultiGzDecoder::new(file))),
            (Self::Gzip, _) | (_, []) => None,
            // The standard asks for zlib's header, which some servers leave out.
            (_, &[method, flags, ..])
                if method & 0x0f == 8 && u16::from_be_bytes([method, flags]).is_multiple_of(31) =>
            {
                Some(Box::new(ZlibDecoder::new(file)))
            }
            (Self::Deflate, _) => Some(Box::new(DeflateDecoder::new(file))),
        })
    }

    /// Whether the compression is the artifact's own, and not one that was added for the way.
    fn is_part_of(self, file: &File, purpose: &Purpose) -> bool {
        let is_named = self.is_named_in(&purpose.names);
        if self != Self::Gzip {
            return is_named;
        }
        let mut inside = [0; 2];
        let is_read = self
            .decoder(file)
            .ok()
            .flatten()
            .is_some_and(|mut decoder| decoder.read_exact(&mut inside).is_ok());
        let wraps_an_archive = is_read && (inside == GZIP || (inside == ZIP && purpose.unpack));
        (is_named || purpose.unpack) && !wraps_an_archive
    }
}

impl Download {
    /// The artifact itself, which has passed its checksum.
    pub(super) fn settle(self, purpose: &Purpose) -> Result<File, Failure> {
        let Self {
            file,
            checksum,
            encoding,
        } = self;
        let expected = checksum.expected.clone();
        let as_sent = checksum.verify();
        let Some(encoding) = encoding else {
            return as_sent.map(|()| file);
        };
        let is_own = encoding.is_part_of(&file, purpose);
        if as_sent.is_ok() && (is_own || (!expected.is_empty() && !purpose.unpack)) {
            return Ok(file);
        }
        let mut checksum = Checksum::new(if as_sent.is_ok() { "" } else { &expected });
        let decoded = decode(&file, encoding, &mut checksum, purpose);
        match decoded.and_then(|decoded| decoded.map(|decoded| checksum.verify().map(|()| decoded)).transpose()) {
            Ok(Some(decoded)) => Ok(decoded),
            Err(failure) if !is_own => Err(failure),
            _ => as_sent.map(|()| file),
        }
    }
}

fn decode(
    file: &File,
    encoding: Encoding,
    checksum: &mut Checksum,
    purpose: &Purpose,
) -> Result<Option<File>, Failure> {
    let Some(mut decoder) = encoding.decoder(file)? else {
        return Ok(None);
    };
    let mut decoded = tempfile::tempfile_in(purpose.scratch)?;
    let mut chunk = vec![0; 64 << 10];
    let mut size = 0;
    loop {
        let count = decoder.read(&mut chunk).map_err(Failure::Decoding)?;
        size += count as u64;
        if count == 0 {
            return Ok(Some(decoded));
        } else if size > purpose.limits.size {
            return Err(Failure::TooLarge(Bytes(purpose.limits.size)));
        } else if purpose.abandoned.is_cancelled() {
            return Err(io::Error::other("it is no longer wanted").into());
        }
        checksum.update(&chunk[..count]);
        decoded.write_all(&chunk[..count])?;
    }
}
