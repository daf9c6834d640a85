//! A count that has a limit for each key, and one for all together.

use std::collections::HashMap;
use std::sync::Arc;

use orch_api::Text;
use parking_lot::Mutex;

#[derive(Clone, Copy)]
pub(crate) struct Limit {
    /// For one key.
    pub(crate) each: usize,
    pub(crate) all: usize,
}

pub(crate) struct Quota {
    limit: Limit,
    used: Arc<Mutex<Used>>,
}

#[derive(Default)]
struct Used {
    by_key: HashMap<Text, usize>,
    total: usize,
}

/// Goes back to the quota when it is dropped.
pub(crate) struct Reservation {
    used: Arc<Mutex<Used>>,
    key: Text,
    amount: usize,
}

impl Quota {
    pub(crate) fn new(limit: Limit) -> Self {
        Self {
            limit,
            used: Arc::default(),
        }
    }

    pub(crate) fn take(&self, key: &str, amount: usize) -> Option<Reservation> {
        let mut used = self.used.lock();
        let own = used.by_key.get(key).copied().unwrap_or_default() + amount;
        if own > self.limit.each || used.total + amount > self.limit.all {
            return None;
        }
        used.by_key.insert(key.into(), own);
        used.total += amount;
        Some(Reservation {
            used: self.used.clone(),
            key: key.into(),
            amount,
        })
    }

    pub(crate) fn used(&self) -> usize {
        self.used.lock().total
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        let mut used = self.used.lock();
        used.total -= self.amount;
        match used.by_key.get_mut(&self.key) {
            Some(own) if *own > self.amount => *own -= self.amount,
            _ => drop(used.by_key.remove(&self.key)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_limits_hold_and_nothing_is_remembered_of_an_idle_key() {
        let quota = Quota::new(Limit { each: 2, all: 3 });
        let held = [quota.take("a", 2).unwrap(), quota.take("b", 1).unwrap()];
        assert!(quota.take("a", 1).is_none() && quota.take("c", 1).is_none());
        drop(held);
        assert_eq!((quota.used(), quota.used.lock().by_key.len()), (0, 0));
    }
}
