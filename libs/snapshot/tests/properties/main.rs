//! Seeded properties of snapshots.

mod any_input;

use std::collections::BTreeMap;
use std::time::Duration;

use any_input::{Content, LONGEST_FRAME, MOST_FOLDERS, decode, encode};
use orch_api::{Time, V0_1, V0_2};
use orch_seeded::{Rng, awkward_text, for_each_seed, for_good_and_bad, pick};
use orch_snapshot::{Decoder, Header, SnapshotError};

/// A tag, a length and a checksum.
const END_BYTES: usize = 5 + 32;

fn bytes(random: &mut Rng, most: usize) -> Vec<u8> {
    // Tags and small lengths, so that a value can pass for frames.
    let length = random.usize(..=most);
    (0..length).map(|_| pick(random, b"\0\0\0\x01\x20HRE\xff")).collect()
}

fn content(random: &mut Rng) -> Content {
    let mut records = BTreeMap::new();
    for _ in 0..random.usize(..8) {
        let folder = pick(random, &["jobs/", "nodes/", "/", "x"]);
        records.insert(folder.to_owned() + &awkward_text(random), bytes(random, 60));
    }
    Content {
        header: Header {
            taken_at: Time::default() + Duration::from_millis(random.u64(..1 << 44)),
            region: awkward_text(random),
            cluster_version: pick(random, &[None, Some(&V0_1), Some(&V0_2)]).cloned(),
            root_key_fingerprint: awkward_text(random),
            ..Header::default()
        },
        records: records.into_iter().collect(),
        signature: bytes(random, 40),
    }
}

/// Changes a byte, or drops, repeats or inserts some.
fn damage(random: &mut Rng, mut file: Vec<u8>) -> Vec<u8> {
    let start = random.usize(..file.len());
    let end = random.usize(start + 1..=file.len().min(start + 80));
    match random.u8(..4) {
        0 => file[start] ^= random.u8(1..),
        1 => drop(file.drain(start..end)),
        2 => file = [&file[..end], &file[start..]].concat(),
        _ => file.insert(start, random.u8(..)),
    }
    file
}

#[test]
fn what_is_written_reads_back_in_chunks_of_any_size() {
    let generate = |random: &mut Rng| (content(random), random.usize(1..200));
    for_each_seed(2000, generate, |(content, chunk_size)| {
        assert_eq!(decode(&encode(content), *chunk_size).as_ref(), Ok(content));
    });
}

#[test]
fn a_file_that_is_cut_anywhere_is_refused_as_cut() {
    for_each_seed(20, content, |content| {
        let file = encode(content);
        for length in 0..file.len() {
            assert_eq!(
                decode(&file[..length], 64),
                Err(SnapshotError::Truncated(length as u64))
            );
        }
    });
}

#[test]
fn a_damaged_file_is_never_read_as_other_content() {
    let generate = |random: &mut Rng| {
        let content = content(random);
        (damage(random, encode(&content)), content)
    };
    for_each_seed(4000, generate, |(damaged, content)| {
        // Only the root key can judge the signature.
        if let Ok(read) = decode(damaged, 64) {
            assert_eq!((&read.header, &read.records), (&content.header, &content.records));
            assert_ne!(read.signature, content.signature);
        }
    });
}

#[test]
fn damage_under_a_good_checksum_is_judged_as_the_model_judges_it() {
    let generate = |random: &mut Rng| {
        let content = content(random);
        let mut file = encode(&content);
        file.truncate(file.len() - END_BYTES - content.signature.len());
        damage(random, file)
    };
    for_good_and_bad(1500, generate, |file| any_input::check(file));
}

#[test]
fn a_frame_past_the_limit_is_refused_before_its_body_comes() {
    let generate = |random: &mut Rng| {
        let any = random.u32(..) >> random.u8(..16);
        (
            content(random),
            pick(random, &[any, LONGEST_FRAME as u32, LONGEST_FRAME as u32 + 1]),
        )
    };
    for_each_seed(300, generate, |(content, length)| {
        let file = encode(content);
        let start = &file[..file.len() - END_BYTES - content.signature.len()];
        let outcome = Decoder::default().push(&[start, b"R", &length.to_be_bytes()].concat());
        assert_eq!(outcome.is_err(), *length as usize > LONGEST_FRAME);
    });
}

#[test]
fn the_kinds_of_record_are_limited() {
    for (folders, is_read) in [(MOST_FOLDERS, true), (MOST_FOLDERS + 1, false)] {
        let file = encode(&Content {
            header: Header::default(),
            records: (0..folders)
                .map(|index| (format!("{index:04}/a"), Vec::new()))
                .collect(),
            signature: Vec::new(),
        });
        assert_eq!(any_input::check(&file), is_read);
    }
}
