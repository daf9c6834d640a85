//! What a write does with its object.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Disposition {
    Store,
    Remove,
}
