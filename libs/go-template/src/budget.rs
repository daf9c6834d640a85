//! Bounds the time and memory of one rendering.

/// The longest output, and the longest text that a function makes.
pub(crate) const LONGEST_TEXT: usize = 4 << 20;
/// The most that one call may make text of. Escapes make it several times as long before it can be paid for.
pub(crate) const HEAVIEST_PRINTED: usize = 16 << 20;

pub(crate) fn within_limit(length: usize) -> Result<(), String> {
    if length > LONGEST_TEXT {
        Err(format!("the result is longer than {}Mi", LONGEST_TEXT >> 20))
    } else {
        Ok(())
    }
}

/// What is left to spend, counted in bytes that are made or read.
pub struct Budget(usize);

impl Default for Budget {
    fn default() -> Self {
        Self(128 << 20)
    }
}

impl Budget {
    pub fn spend(&mut self, cost: usize) -> Result<(), String> {
        self.0 = self.0.checked_sub(cost).ok_or("it takes too much work")?;
        Ok(())
    }

    pub fn left(&self) -> usize {
        self.0
    }
}
