//! How a handler tells the audit log what only the request's body says.

use std::sync::Weak;

use orch_api::Status;
use orch_api::wire::Write;
use parking_lot::Mutex;

use crate::audit::{Line, Operation};

/// Does nothing for a request that is not audited, or once its line has been written.
#[derive(Clone, Default)]
pub(crate) struct AuditNotes(pub(crate) Weak<Mutex<Line>>);

impl AuditNotes {
    pub(crate) fn write(&self, name: &str, dry_run: bool) {
        self.change(|line| {
            line.operation.name = Line::clip(name);
            line.dry_run = dry_run;
        });
    }

    pub(crate) fn batch(&self, transactions: &[Vec<Write>], dry_run: bool) {
        self.change(|line| {
            line.writes = transactions.iter().flatten().map(Operation::of).collect();
            line.dry_run = dry_run;
        });
    }

    pub(crate) fn batch_results<T>(&self, transactions: &[Vec<Write>], results: &[Result<T, Status>]) {
        let codes = transactions.iter().zip(results).flat_map(|(writes, result)| {
            std::iter::repeat_n(result.as_ref().map_or_else(Status::http_code, |_| 200), writes.len())
        });
        self.change(|line| {
            for (write, code) in line.writes.iter_mut().zip(codes) {
                write.code = Some(code);
            }
        });
    }

    fn change(&self, change: impl FnOnce(&mut Line)) {
        if let Some(line) = self.0.upgrade() {
            change(&mut line.lock());
        }
    }
}
