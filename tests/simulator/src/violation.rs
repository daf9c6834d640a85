//! How a check says that an invariant is broken.

pub(crate) type Violation = String;

pub(crate) fn require(is_true: bool, violation: impl FnOnce() -> Violation) -> Result<(), Violation> {
    if is_true { Ok(()) } else { Err(violation()) }
}
