//! The header in front of every stored value. It lets a scan report the same version as the watch did.

use bytes::Bytes;

use crate::StoreError;
use crate::version::{END_OF_COMMIT, Position};

const KIND: u8 = 1;
const HEADER_BYTES: usize = 3;

pub(crate) fn wrap(position: Position, value: &[u8]) -> Bytes {
    let [high, low] = position.to_be_bytes();
    [&[KIND, high, low], value].concat().into()
}

pub(crate) fn open(key: &str, stored: &Bytes) -> Result<(Position, Bytes), StoreError> {
    match **stored {
        [KIND, high, low, ..] if Position::from_be_bytes([high, low]) < END_OF_COMMIT => {
            Ok((Position::from_be_bytes([high, low]), stored.slice(HEADER_BYTES..)))
        }
        _ => Err(StoreError::Corrupt(format!(
            "the value of {key} was not written by orch"
        ))),
    }
}
