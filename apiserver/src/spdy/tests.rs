use std::io::Write;

use bytes::Bytes;
use flate2::Compression;
use flate2::write::DeflateEncoder;

use super::error::SpdyError;
use super::frames::{LONGEST_FRAME, control};
use super::headers::{LONGEST_BLOCK, stored};
use super::*;

/// As zlib compresses them. The first refers to the dictionary, and the second to the first.
const FIRST_HEADERS: &[u8] = b"\
    \x78\xf9\xe3\xc6\xa7\xc2\x02\x25\x3a\x70\x3a\x2b\x29\x4a\x4d\xcc\x85\x16\x25\xac\xa9\xa0\x80\x86\x14\xcb\x45\xa0\
    \x24\xcc\x64\x61\x80\x91\x2b\xb8\x10\x0e\x05\x00\x00\x00\xff\xff";
const SECOND_HEADERS: &[u8] = b"\
    \x02\xa9\xc0\x30\x04\x54\x1e\x25\xa2\x9a\x01\x00\x00\x00\xff\xff";

fn open(stream: u32, headers: &[u8]) -> Bytes {
    control(1, &[&stream.to_be_bytes()[..], &[0; 6], headers].concat())
}

/// The first frame of a session, with this after the header of zlib.
fn open_with(deflated: &[u8]) -> Vec<u8> {
    open(1, &[&FIRST_HEADERS[..6], deflated].concat()).into()
}

fn session() -> Vec<u8> {
    let stream = StreamId(3);
    let settings = control(4, &[0; 4]);
    let opening = [open(1, FIRST_HEADERS), open(3, SECOND_HEADERS)];
    let rest = [
        data(stream, b"hello"),
        end(stream),
        ping(7),
        settings,
        refuse(stream),
        control(7, &[0; 8]),
    ];
    [opening.concat(), rest.concat()].concat()
}

fn decode(bytes: &[u8], chunk_size: usize) -> Result<Vec<Frame>, SpdyError> {
    let mut decoder = Decoder::default();
    let mut frames = Vec::new();
    for chunk in bytes.chunks(chunk_size) {
        decoder.push(chunk);
        while let Some(frame) = decoder.pop()? {
            frames.push(frame);
        }
    }
    Ok(frames)
}

#[test]
fn the_dictionary_has_the_checksum_that_names_it() {
    let (mut low, mut high) = (1, 0);
    for byte in dictionary::bytes() {
        low = (low + u32::from(byte)) % 65_521;
        high = (high + low) % 65_521;
    }
    assert_eq!((high << 16 | low).to_be_bytes(), dictionary::ID);
}

#[test]
fn frames_survive_any_cutting() {
    let stream = StreamId(3);
    let piece = |data: &'static str, is_last| Frame::Data {
        stream,
        data: data.into(),
        is_last,
    };
    for size in [1, 2, 7, 4096] {
        let frames = decode(&session(), size).unwrap();
        let [
            Frame::Open { headers: first, .. },
            Frame::Open { headers: second, .. },
            rest @ ..,
        ] = &frames[..]
        else {
            panic!("{frames:?}");
        };
        let names = ["streamtype", "port", "user-agent"];
        assert_eq!(names.map(|name| first.get(name)), ["error", "80", "text/plain"]);
        assert_eq!(names.map(|name| second.get(name)), ["data", "80", ""]);
        let expected = [
            piece("hello", false),
            piece("", true),
            Frame::Ping(7),
            Frame::Other,
            Frame::Reset(stream),
            Frame::GoAway,
        ];
        assert_eq!(rest, expected);
    }
}

#[test]
fn replies_form_one_zlib_stream() {
    let mut encoder = Encoder::default();
    let replies = [1, 3].map(|stream| encoder.accept(StreamId(stream))).concat();
    assert_eq!(decode(&replies, 1), Ok(vec![Frame::Other, Frame::Other]));
}

#[test]
fn bad_frames_are_errors() {
    use SpdyError::{TooLong, Truncated, Version};
    let mut swelling = DeflateEncoder::new(Vec::new(), Compression::best());
    swelling.write_all(&vec![0; 64 * LONGEST_BLOCK]).unwrap();
    swelling.flush().unwrap();
    let long_head = data(StreamId(1), &vec![0; LONGEST_FRAME + 1])[..8].to_vec();
    for (case, bytes, error) in [
        ("another version", vec![0x80, 2, 0, 6, 0, 0, 0, 0], Version(2)),
        ("a long frame, by its head alone", long_head, TooLong),
        ("headers that swell", open_with(swelling.get_ref()), TooLong),
        ("a short ping", control(6, &[0; 3]).into(), Truncated),
        ("a short reset", control(3, &[]).into(), Truncated),
        ("a short opening", control(1, &[0; 9]).into(), Truncated),
        ("more headers than bytes", open_with(&stored(&[255; 4])), Truncated),
        (
            "a name past the end",
            open_with(&stored(&[0, 0, 0, 1, 255, 255, 255, 255])),
            Truncated,
        ),
        ("no header of zlib", open(1, &[0x78]).into(), SpdyError::Compression),
        (
            "another dictionary",
            open(1, &[0x78, 0x20, 1, 2, 3, 4]).into(),
            SpdyError::Compression,
        ),
        ("not deflate", open_with(&[255; 16]), SpdyError::Compression),
    ] {
        assert_eq!(decode(&bytes, 4096), Err(error), "{case}");
    }
}

#[test]
fn damage_causes_no_panic() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..2000 {
        let mut bytes = session();
        for _ in 0..random.usize(1..4) {
            let index = random.usize(..bytes.len());
            bytes[index] = random.u8(..);
        }
        let _ = decode(&bytes, random.usize(1..64));
    }
}
