use std::collections::BTreeMap;

use bytes::{Buf, Bytes, BytesMut};
use ring::digest::{Context, SHA256};

use crate::{Checksum, END, FORMAT, HEADER, Header, MAGIC, MAX_FRAME_BYTES, RECORD, checksum_of};

/// A tag and a length.
const FRAME_HEAD_BYTES: usize = 5;
/// Far more than there are kinds.
const MAX_FOLDERS: usize = 1000;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum SnapshotError {
    #[error("it is not an orch snapshot")]
    NotASnapshot,
    #[error("it has format {0}, and this release reads up to {FORMAT}; use a newer orch")]
    NewerFormat(u32),
    #[error("it is cut short, after {0} bytes")]
    Truncated(u64),
    #[error("it is damaged: {0}")]
    Damaged(&'static str),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    pub key: String,
    pub value: Bytes,
}

/// What is known of a file that is whole.
#[derive(Clone, Debug, PartialEq)]
pub struct Summary {
    pub header: Header,
    pub bytes: u64,
    /// The number of records, by the first part of their keys.
    pub counts: BTreeMap<String, u64>,
    pub checksum: Checksum,
    pub signature: Bytes,
}

/// Holds one record at most. Nothing that it gives can be trusted until `finish` has succeeded.
pub struct Decoder {
    unread: BytesMut,
    digest: Context,
    bytes: u64,
    is_recognized: bool,
    header: Option<Header>,
    last_key: String,
    counts: BTreeMap<String, u64>,
    signature: Option<Bytes>,
}

impl Default for Decoder {
    fn default() -> Self {
        let (unread, header, last_key, counts, signature) = Default::default();
        Self {
            unread,
            digest: Context::new(&SHA256),
            bytes: 0,
            is_recognized: false,
            header,
            last_key,
            counts,
            signature,
        }
    }
}

impl Decoder {
    /// Takes the next bytes of the file, and returns the records that they complete.
    pub fn push(&mut self, chunk: &[u8]) -> Result<Vec<Record>, SnapshotError> {
        self.unread.extend_from_slice(chunk);
        self.bytes += chunk.len() as u64;
        let mut records = Vec::new();
        while self.recognize()?
            && let Some((tag, body)) = self.frame()?
        {
            match (tag, &self.header) {
                (HEADER, None) => {
                    let unreadable = |_| SnapshotError::Damaged("its header cannot be read");
                    self.header = Some(serde_json::from_slice(&body).map_err(unreadable)?);
                }
                (RECORD, Some(_)) => records.push(self.record(body)?),
                (END, Some(_)) if body.starts_with(&checksum_of(&self.digest)) => {
                    self.signature = Some(body.slice(size_of::<Checksum>()..));
                }
                (END, Some(_)) => return Err(SnapshotError::Damaged("its checksum does not match")),
                _ => return Err(SnapshotError::Damaged("a part is out of place")),
            }
        }
        Ok(records)
    }

    /// How much it has been given.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    pub fn finish(self) -> Result<Summary, SnapshotError> {
        let Self { bytes, counts, .. } = self;
        let (header, signature) = self.header.zip(self.signature).ok_or(SnapshotError::Truncated(bytes))?;
        Ok(Summary {
            header,
            bytes,
            counts,
            checksum: checksum_of(&self.digest),
            signature,
        })
    }

    /// Returns whether the first bytes have come, and are right.
    fn recognize(&mut self) -> Result<bool, SnapshotError> {
        let length = MAGIC.len() + size_of_val(&FORMAT);
        if self.is_recognized {
            return Ok(true);
        } else if self.unread.iter().zip(MAGIC).any(|(found, expected)| found != expected) {
            return Err(SnapshotError::NotASnapshot);
        } else if self.unread.len() < length {
            return Ok(false);
        }
        let start = self.unread.split_to(length);
        self.digest.update(&start);
        match (&start[MAGIC.len()..]).get_u32() {
            0 => return Err(SnapshotError::NotASnapshot),
            FORMAT => self.is_recognized = true,
            newer => return Err(SnapshotError::NewerFormat(newer)),
        }
        Ok(true)
    }

    fn frame(&mut self) -> Result<Option<(u8, Bytes)>, SnapshotError> {
        if self.signature.is_some() && !self.unread.is_empty() {
            return Err(SnapshotError::Damaged("something follows its end"));
        }
        let Some(&[tag, ref length @ ..]) = self.unread.first_chunk::<FRAME_HEAD_BYTES>() else {
            return Ok(None);
        };
        let length = u32::from_be_bytes(*length) as usize;
        if length > MAX_FRAME_BYTES {
            return Err(SnapshotError::Damaged("a part is longer than any can be"));
        } else if self.unread.len() < FRAME_HEAD_BYTES + length {
            return Ok(None);
        }
        let frame = self.unread.split_to(FRAME_HEAD_BYTES + length).freeze();
        if tag != END {
            self.digest.update(&frame);
        }
        Ok(Some((tag, frame.slice(FRAME_HEAD_BYTES..))))
    }

    fn record(&mut self, mut body: Bytes) -> Result<Record, SnapshotError> {
        let length = body
            .try_get_u16()
            .ok()
            .map(usize::from)
            .filter(|length| *length <= body.len());
        let key = length.and_then(|length| String::from_utf8(body.split_to(length).into()).ok());
        let key = key
            .filter(|key| *key > self.last_key)
            .ok_or(SnapshotError::Damaged("a record has a bad key"))?;
        let folder = key.split_once('/').map_or(key.as_str(), |(folder, _)| folder);
        *self.counts.entry(folder.to_owned()).or_default() += 1;
        if self.counts.len() > MAX_FOLDERS {
            return Err(SnapshotError::Damaged("it has too many kinds of record"));
        }
        self.last_key.clone_from(&key);
        Ok(Record { key, value: body })
    }
}
