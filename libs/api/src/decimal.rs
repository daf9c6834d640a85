//! The number in front of a unit, read exactly.

/// `digits` divided by `scale`.
#[derive(Clone, Copy)]
pub(crate) struct Decimal {
    digits: u128,
    scale: u128,
}

impl Decimal {
    /// Reads the number that `text` starts with, and returns what follows it.
    pub(crate) fn read(text: &str) -> Option<(Self, &str)> {
        let end = text.find(|c: char| !c.is_ascii_digit() && c != '.');
        let (number, rest) = text.split_at(end.unwrap_or(text.len()));
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let digits = [whole, fraction].concat().parse().ok()?;
        let scale = 10_u128.checked_pow(fraction.len().try_into().ok()?)?;
        Some((Self { digits, scale }, rest))
    }

    /// That many of a unit of this size, rounded up. None if it overflows.
    pub(crate) fn times(self, size: u64) -> Option<u128> {
        Some(self.digits.checked_mul(size.into())?.div_ceil(self.scale))
    }
}
