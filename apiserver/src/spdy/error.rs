//! Why a client's frames cannot be read. Nothing that follows them can be.

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum SpdyError {
    #[error("a frame is of SPDY version {0}")]
    Version(u16),
    #[error("a frame or its headers are too long")]
    TooLong,
    #[error("a frame or its headers end too soon")]
    Truncated,
    #[error("a frame's headers cannot be decompressed")]
    Compression,
}
