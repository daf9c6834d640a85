use std::fmt;

/// A point in the store's history. Every change has its own, later changes have greater ones, and all are below 2^63.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Version(pub u64);

impl fmt::Display for Version {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

/// A back end's count of commits.
pub(crate) type Revision = u64;

/// The place of a change within its commit.
pub(crate) type Position = u16;

pub(crate) const POSITION_BITS: u32 = 12;

/// No change has this position: it stands for the commit as a whole.
pub(crate) const END_OF_COMMIT: Position = (1 << POSITION_BITS) - 1;

/// Numbers the changes of one commit, in order, in the same way for its writer and for its watchers.
#[derive(Default)]
pub(crate) struct Positions {
    next: Position,
}

impl Positions {
    pub(crate) fn put(&mut self, stored: Position) -> Position {
        self.next = stored + 1;
        stored
    }

    /// A deletion leaves no value to carry a position, so it takes the one after the change before it.
    pub(crate) fn delete(&mut self) -> Position {
        self.put(self.next.min(END_OF_COMMIT))
    }
}
