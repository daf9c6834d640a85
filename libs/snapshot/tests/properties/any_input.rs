//! What holds for any bytes as a snapshot: the decoder agrees with a reader that has the whole file before it. The
//! fuzz target shares it.

use std::collections::{BTreeMap, BTreeSet};

use orch_snapshot::{Decoder, Encoder, Header, SnapshotError};
use ring::digest::{SHA256, digest};

pub(crate) const LONGEST_FRAME: usize = 2 << 20;
pub(crate) const MOST_FOLDERS: usize = 1000;

#[derive(Debug, PartialEq)]
pub(crate) struct Content {
    pub header: Header,
    pub records: Vec<(String, Vec<u8>)>,
    pub signature: Vec<u8>,
}

/// Returns whether the input is a snapshot, as it is or once it is given an end.
pub(crate) fn check(input: &[u8]) -> bool {
    // Chance would never make a checksum.
    let ended = [input, b"E\0\0\0\x20", digest(&SHA256, input).as_ref()].concat();
    check_file(input) | check_file(&ended)
}

fn check_file(file: &[u8]) -> bool {
    let outcome = decode(file, usize::MAX);
    assert_eq!(decode(file, 1 + file.len() % 23), outcome, "the size of chunks matters");
    assert_eq!(outcome.as_ref().ok(), model(file).as_ref());
    if let Ok(content) = &outcome {
        assert_eq!(decode(&encode(content), usize::MAX), outcome);
    }
    outcome.is_ok()
}

pub(crate) fn encode(content: &Content) -> Vec<u8> {
    let mut encoder = Encoder::new(&content.header);
    let mut file = Vec::new();
    for (key, value) in &content.records {
        encoder.record(key, value);
        if value.len() % 2 == 0 {
            file.extend(encoder.take());
        }
    }
    file.extend(encoder.finish(|_| content.signature.clone()));
    file
}

pub(crate) fn decode(file: &[u8], chunk_size: usize) -> Result<Content, SnapshotError> {
    let mut decoder = Decoder::default();
    let mut records = Vec::new();
    let mut counts = BTreeMap::new();
    for chunk in file.chunks(chunk_size) {
        for record in decoder.push(chunk)? {
            *counts.entry(folder(&record.key).to_owned()).or_default() += 1;
            records.push((record.key, record.value.into()));
        }
    }
    let summary = decoder.finish()?;
    assert_eq!((summary.bytes, summary.counts), (file.len() as u64, counts));
    Ok(Content {
        header: summary.header,
        records,
        signature: summary.signature.into(),
    })
}

fn folder(key: &str) -> &str {
    key.split('/').next().unwrap_or_default()
}

fn model(file: &[u8]) -> Option<Content> {
    let mut rest = file.strip_prefix(b"orch-snapshot\n\0\0\0\x01")?;
    let header = serde_json::from_slice(frame(b'H', &mut rest)?).ok()?;
    let mut records = Vec::new();
    while let Some(body) = frame(b'R', &mut rest) {
        let (length, body) = body.split_first_chunk()?;
        let (key, value) = body.split_at_checked(u16::from_be_bytes(*length).into())?;
        records.push((str::from_utf8(key).ok()?.to_owned(), value.to_vec()));
    }
    let checksum = digest(&SHA256, &file[..file.len() - rest.len()]);
    let signature = frame(b'E', &mut rest)?.strip_prefix(checksum.as_ref())?.to_vec();
    let keys = || records.iter().map(|(key, _)| key.as_str());
    let keys_rise = [""].into_iter().chain(keys()).is_sorted_by(|one, next| one < next);
    let folders: BTreeSet<_> = keys().map(folder).collect();
    (rest.is_empty() && keys_rise && folders.len() <= MOST_FOLDERS).then_some(Content {
        header,
        records,
        signature,
    })
}

/// Takes the next frame if it is whole and has this tag.
fn frame<'a>(tag: u8, rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let (length, after) = rest.strip_prefix(&[tag])?.split_first_chunk()?;
    let (body, after) = after.split_at_checked(u32::from_be_bytes(*length) as usize)?;
    if body.len() > LONGEST_FRAME {
        return None;
    }
    *rest = after;
    Some(body)
}
