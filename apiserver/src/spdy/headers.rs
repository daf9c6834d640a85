//! Blocks of headers. Those of one direction form a single zlib stream, with a preset dictionary.

use bytes::Buf;
use flate2::{Decompress, FlushDecompress};

use super::dictionary;
use super::error::SpdyError;

/// Once decompressed. kubectl's are below 100 bytes.
pub(super) const LONGEST_BLOCK: usize = 16 << 10;
/// Deflate with a preset dictionary, whose id follows.
const ZLIB_HEADER: [u8; 2] = [0x78, 0x20];

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Headers(Vec<(String, String)>);

impl Headers {
    /// Empty if absent. Names are in lower case.
    pub(crate) fn get(&self, name: &str) -> &str {
        let found = self.0.iter().find(|(own, _)| own == name);
        found.map_or("", |(_, value)| value)
    }

    fn parse(mut block: &[u8]) -> Option<Self> {
        let mut pairs = Vec::new();
        for _ in 0..block.try_get_u32().ok()? {
            pairs.push((take_text(&mut block)?, take_text(&mut block)?));
        }
        Some(Self(pairs))
    }
}

fn take_text(block: &mut &[u8]) -> Option<String> {
    let length = block.try_get_u32().ok()?;
    let text = block.split_off(..length as usize)?;
    Some(String::from_utf8_lossy(text).into())
}

#[derive(Default)]
pub(super) struct HeaderReader {
    /// None before the first block.
    stream: Option<Decompress>,
}

impl HeaderReader {
    pub(super) fn read(&mut self, mut compressed: &[u8]) -> Result<Headers, SpdyError> {
        let stream = match &mut self.stream {
            Some(stream) => stream,
            unopened => {
                if compressed
                    .split_off(..6)
                    .is_none_or(|header| header[2..] != dictionary::ID)
                {
                    return Err(SpdyError::Compression);
                }
                // flate2's default backend takes no dictionary. To have just decompressed it comes to the same.
                let mut stream = Decompress::new(false);
                inflate(&mut stream, &stored(&dictionary::bytes()))?;
                unopened.insert(stream)
            }
        };
        Headers::parse(&inflate(stream, compressed)?).ok_or(SpdyError::Truncated)
    }
}

fn inflate(stream: &mut Decompress, compressed: &[u8]) -> Result<Vec<u8>, SpdyError> {
    let mut block = Vec::with_capacity(LONGEST_BLOCK + 1);
    let before = stream.total_in();
    let outcome = stream.decompress_vec(compressed, &mut block, FlushDecompress::Sync);
    if block.len() > LONGEST_BLOCK {
        Err(SpdyError::TooLong)
    } else if outcome.is_err() || stream.total_in() - before != compressed.len() as u64 {
        Err(SpdyError::Compression)
    } else {
        Ok(block)
    }
}

#[derive(Default)]
pub(super) struct HeaderWriter {
    has_begun: bool,
}

impl HeaderWriter {
    /// A block without headers, which is all that a server has to say. So it needs no compressor.
    pub(super) fn empty_block(&mut self) -> Vec<u8> {
        let mut bytes = Vec::new();
        if !std::mem::replace(&mut self.has_begun, true) {
            bytes.extend(ZLIB_HEADER);
            bytes.extend(dictionary::ID);
        }
        bytes.extend(stored(&0_u32.to_be_bytes()));
        // An empty one is deflate's flush.
        bytes.extend(stored(&[]));
        bytes
    }
}

/// A block of deflate that holds up to 65,535 bytes as they are, and is not the last.
pub(super) fn stored(bytes: &[u8]) -> Vec<u8> {
    let length = bytes.len() as u16;
    [&[0][..], &length.to_le_bytes(), &(!length).to_le_bytes(), bytes].concat()
}
