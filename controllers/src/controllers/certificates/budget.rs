//! Keeps the whole cluster's orders below Let's Encrypt's 300 in three hours.

use std::time::Duration;

use orch_api::{OrderCount, Time};

const WINDOW: Duration = Duration::from_secs(3 * 3600);
/// Orders this close share an entry, so that the list stays short.
const SLOT_SECONDS: u64 = 600;
const MOST: u32 = 250;
/// The rest is kept for renewals, so that one namespace's new hosts cannot make another's certificates expire.
const MOST_FOR_A_NEW_HOST: u32 = 200;

/// The list with one order more, or else when there may be room.
pub(super) fn charge(recent: &[OrderCount], is_renewal: bool, now: Time) -> Result<Vec<OrderCount>, Time> {
    let mut recent = Vec::from_iter(recent.iter().filter(|it| now < it.until + WINDOW).cloned());
    let count = recent.iter().fold(0, |sum: u32, it| sum.saturating_add(it.count));
    if count >= if is_renewal { MOST } else { MOST_FOR_A_NEW_HOST } {
        return Err(recent.iter().map(|it| it.until).min().unwrap_or(now) + WINDOW);
    }
    let slot = |time: Time| time.since(Time::default()).as_secs() / SLOT_SECONDS;
    match recent.last_mut().filter(|last| slot(last.until) == slot(now)) {
        Some(last) => {
            last.count += 1;
            last.until = last.until.max(now);
        }
        None => recent.push(OrderCount { count: 1, until: now }),
    }
    Ok(recent)
}
