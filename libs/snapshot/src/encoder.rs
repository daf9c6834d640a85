use bytes::{BufMut, Bytes, BytesMut};
use ring::digest::{Context, SHA256};

use crate::{Checksum, END, FORMAT, HEADER, Header, MAGIC, RECORD, checksum_of};

/// The file is all that `take` and `finish` return, in order.
pub struct Encoder {
    pending: BytesMut,
    digest: Context,
}

impl Encoder {
    pub fn new(header: &Header) -> Self {
        let mut encoder = Self {
            pending: MAGIC.into(),
            digest: Context::new(&SHA256),
        };
        encoder.pending.put_u32(FORMAT);
        encoder.frame(HEADER, &[serde_json::json!(header).to_string().as_bytes()]);
        encoder
    }

    /// Takes what a store's scan gives, in that order.
    pub fn record(&mut self, key: &str, value: &[u8]) {
        self.frame(RECORD, &[&(key.len() as u16).to_be_bytes(), key.as_bytes(), value]);
    }

    pub fn take(&mut self) -> Bytes {
        self.digest.update(&self.pending);
        self.pending.split().freeze()
    }

    pub fn finish(mut self, sign: impl FnOnce(&Checksum) -> Vec<u8>) -> Bytes {
        self.digest.update(&self.pending);
        let checksum = checksum_of(&self.digest);
        self.frame(END, &[&checksum, &sign(&checksum)]);
        self.pending.freeze()
    }

    fn frame(&mut self, tag: u8, parts: &[&[u8]]) {
        self.pending.put_u8(tag);
        self.pending.put_u32(parts.iter().map(|part| part.len() as u32).sum());
        for part in parts {
            self.pending.put_slice(part);
        }
    }
}
