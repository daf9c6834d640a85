//! Reads a client's frames, and writes a server's.

use bytes::{Buf, Bytes, BytesMut};

use super::error::SpdyError;
use super::headers::{HeaderReader, HeaderWriter, Headers};

/// The protocol allows 16 MiB, and kubectl sends 32 KiB.
pub(super) const LONGEST_FRAME: usize = 1 << 20;
const HEAD_BYTES: usize = 8;
const CONTROL_BIT: u32 = 1 << 31;
const VERSION: u16 = 3;
const FIN: u8 = 1;
const REFUSED_STREAM: u32 = 3;

const SYN_STREAM: u16 = 1;
const SYN_REPLY: u16 = 2;
const RST_STREAM: u16 = 3;
const PING: u16 = 6;
const GOAWAY: u16 = 7;
const HEADERS: u16 = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct StreamId(pub(super) u32);

#[derive(Debug, PartialEq)]
pub(crate) enum Frame {
    Open {
        stream: StreamId,
        headers: Headers,
        is_last: bool,
    },
    Data {
        stream: StreamId,
        data: Bytes,
        is_last: bool,
    },
    Reset(StreamId),
    Ping(u32),
    GoAway,
    /// Such as settings, which change nothing here.
    Other,
}

/// Finds the frames in a stream of bytes, however it was cut into chunks.
#[derive(Default)]
pub(crate) struct Decoder {
    buffer: BytesMut,
    headers: HeaderReader,
}

impl Decoder {
    pub(crate) fn push(&mut self, chunk: &[u8]) {
        self.buffer.extend_from_slice(chunk);
    }

    /// None until a whole frame has come.
    pub(crate) fn pop(&mut self) -> Result<Option<Frame>, SpdyError> {
        let Some(mut head) = self.buffer.get(..HEAD_BYTES) else {
            return Ok(None);
        };
        let word = head.get_u32();
        let is_last = head.get_u8() & FIN != 0;
        let length = head.get_uint(3) as usize;
        if length > LONGEST_FRAME {
            return Err(SpdyError::TooLong);
        }
        if self.buffer.len() < HEAD_BYTES + length {
            return Ok(None);
        }
        self.buffer.advance(HEAD_BYTES);
        let data = self.buffer.split_to(length).freeze();
        if word & CONTROL_BIT == 0 {
            let stream = StreamId(word);
            return Ok(Some(Frame::Data { stream, data, is_last }));
        }
        match ((word & !CONTROL_BIT) >> 16) as u16 {
            VERSION => self.control(word as u16, is_last, &data).map(Some),
            other => Err(SpdyError::Version(other)),
        }
    }

    fn control(&mut self, r#type: u16, is_last: bool, body: &[u8]) -> Result<Frame, SpdyError> {
        let first_word = || {
            body.first_chunk()
                .copied()
                .map(u32::from_be_bytes)
                .ok_or(SpdyError::Truncated)
        };
        let stream = || first_word().map(|word| StreamId(word & !CONTROL_BIT));
        let mut headers_from = |offset| self.headers.read(body.get(offset..).ok_or(SpdyError::Truncated)?);
        Ok(match r#type {
            SYN_STREAM => Frame::Open {
                stream: stream()?,
                headers: headers_from(10)?,
                is_last,
            },
            // Later headers may refer back to these.
            SYN_REPLY | HEADERS => headers_from(4).map(|_| Frame::Other)?,
            RST_STREAM => Frame::Reset(stream()?),
            PING => Frame::Ping(first_word()?),
            GOAWAY => Frame::GoAway,
            _ => Frame::Other,
        })
    }
}

/// Writes the frames that have headers. They must be sent in the order in which they were made.
#[derive(Default)]
pub(crate) struct Encoder(HeaderWriter);

impl Encoder {
    pub(crate) fn accept(&mut self, stream: StreamId) -> Bytes {
        control(
            SYN_REPLY,
            &[&stream.0.to_be_bytes()[..], &self.0.empty_block()].concat(),
        )
    }
}

pub(crate) fn refuse(stream: StreamId) -> Bytes {
    control(RST_STREAM, &[stream.0, REFUSED_STREAM].map(u32::to_be_bytes).concat())
}

pub(crate) fn ping(id: u32) -> Bytes {
    control(PING, &id.to_be_bytes())
}

/// `bytes` must be shorter than 16 MiB.
pub(crate) fn data(stream: StreamId, bytes: &[u8]) -> Bytes {
    frame(stream.0, 0, bytes)
}

/// Closes the server's half of a stream.
pub(crate) fn end(stream: StreamId) -> Bytes {
    frame(stream.0, FIN, &[])
}

pub(super) fn control(r#type: u16, body: &[u8]) -> Bytes {
    frame(CONTROL_BIT | u32::from(VERSION) << 16 | u32::from(r#type), 0, body)
}

fn frame(word: u32, flags: u8, body: &[u8]) -> Bytes {
    let length = (body.len() as u32).to_be_bytes();
    [&word.to_be_bytes()[..], &[flags], &length[1..], body].concat().into()
}
