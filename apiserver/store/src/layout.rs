//! Where a region's keys lie.

use crate::StoreError;

const MAX_REGION_BYTES: usize = 63;

/// The prefix of the keys of all regions.
pub(crate) const PREFIX: &str = "/orch/";

#[derive(Clone)]
pub(crate) struct Layout {
    /// The prefix of every key of the region.
    pub(crate) root: String,
    pub(crate) pointer: String,
    /// Sorts between the data and the pointer, so that one range holds just the head and the pointer.
    pub(crate) head: String,
    /// Held while a generation is being staged.
    pub(crate) claim: String,
}

impl Layout {
    pub(crate) fn new(region: &str) -> Result<Self, StoreError> {
        let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
        if region.is_empty() || region.len() > MAX_REGION_BYTES || !region.bytes().all(allowed) {
            return Err(StoreError::Invalid(format!(
                "the region {region:?} must be 1 to {MAX_REGION_BYTES} letters, digits, '-', '_' or '.'"
            )));
        }
        let root = format!("{PREFIX}{region}/");
        Ok(Self {
            pointer: format!("{root}pointer"),
            head: format!("{root}head"),
            claim: format!("{root}staging"),
            root,
        })
    }

    pub(crate) fn data(&self, generation: u64) -> String {
        format!("{}data/{generation}/", self.root)
    }

    /// Marks a generation that has keys and is not live.
    pub(crate) fn unused(&self, generation: u64) -> String {
        format!("{}{generation}", self.unused_prefix())
    }

    pub(crate) fn unused_prefix(&self) -> String {
        format!("{}unused/", self.root)
    }
}
