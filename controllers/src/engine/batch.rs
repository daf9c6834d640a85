//! Collects the writes of one round, up to what one request takes.

use orch_api::wire::Write;

/// Enough to fill the store's commits, and little enough that nothing else waits long behind one batch.
const WRITES_PER_BATCH: usize = 2000;
const BYTES_PER_BATCH: usize = 4 << 20;

#[derive(Default)]
pub(super) struct BatchBuilder {
    pub(super) transactions: Vec<Vec<Write>>,
    writes: usize,
    bytes: usize,
}

impl BatchBuilder {
    pub(super) fn writes_left(&self) -> usize {
        WRITES_PER_BATCH.saturating_sub(self.writes)
    }

    pub(super) fn is_full(&self) -> bool {
        self.writes >= WRITES_PER_BATCH || self.bytes >= BYTES_PER_BATCH
    }

    pub(super) fn push(&mut self, writes: Vec<Write>) {
        self.writes += writes.len();
        self.bytes += writes
            .iter()
            .flat_map(|write| &write.body)
            .map(|body| body.get().len())
            .sum::<usize>();
        self.transactions.push(writes);
    }
}
