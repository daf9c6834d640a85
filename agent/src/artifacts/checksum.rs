//! Checks bytes against an artifact's `checksum`.

use ring::digest::{Context, SHA256, SHA512};

use super::error::Failure;

pub(super) struct Checksum {
    /// Empty if anything will do.
    pub expected: String,
    hash: Context,
}

impl Checksum {
    pub(super) fn new(expected: &str) -> Self {
        Self {
            expected: expected.into(),
            hash: Context::new(if expected.starts_with("sha512:") {
                &SHA512
            } else {
                &SHA256
            }),
        }
    }

    pub(super) fn update(&mut self, bytes: &[u8]) {
        self.hash.update(bytes);
    }

    pub(super) fn verify(self) -> Result<(), Failure> {
        let Self { expected, hash } = self;
        let Some((algorithm, _)) = expected.split_once(':') else {
            return Ok(());
        };
        let found = format!("{algorithm}:{}", hex::encode(hash.finish()));
        if found.eq_ignore_ascii_case(&expected) {
            Ok(())
        } else {
            Err(Failure::Checksum { found, expected })
        }
    }
}
