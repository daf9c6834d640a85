//! Who trims the store's history. etcd has one for all its keys, so to trim it is to trim that of other programs too,
//! and to leave it to nobody is to fill etcd.

use std::str::FromStr;
use std::time::{Duration, Instant};

use crate::backend::{Neighbours, Tenancy};
use crate::version::Revision;
use crate::{Store, StoreError, Version};

/// How long those who share an etcd have to show that they compact it.
const PATIENCE: Duration = Duration::from_secs(3600);
/// How long one compaction of theirs counts. It can be a whole retention until the next is seen.
const CREDIT: Duration = Duration::from_secs(24 * 3600);
const ADVICE: &str = "run etcd with --auto-compaction-retention, and orch with --etcd-compaction=never";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Compaction {
    /// Unless other programs use the etcd, and it has room to spare.
    #[default]
    Auto,
    Always,
    Never,
}

impl FromStr for Compaction {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "auto" => Ok(Self::Auto),
            "always" => Ok(Self::Always),
            "never" => Ok(Self::Never),
            _ => Err("must be auto, always or never"),
        }
    }
}

impl Compaction {
    fn applies_to(self, tenancy: Tenancy) -> bool {
        match self {
            // A full etcd would harm the others more than a short history does.
            Self::Auto => tenancy.neighbours == Neighbours::Absent || tenancy.is_crowded,
            Self::Always => true,
            Self::Never => false,
        }
    }
}

#[derive(Debug, PartialEq)]
enum Outcome {
    Done,
    Refused(String),
    LeftTo(Neighbours),
}

impl Outcome {
    /// What an operator must mend. `tended` is how long ago anyone was seen to compact.
    fn failure(&self, running: Duration, tended: Option<Duration>) -> Option<String> {
        let cause = match self {
            _ if tended.is_some_and(|since| since < CREDIT) => return None,
            Self::Done | Self::LeftTo(Neighbours::Absent) => return None,
            Self::LeftTo(Neighbours::Present) if running < PATIENCE => return None,
            Self::LeftTo(Neighbours::Present) => "other programs have keys in it".to_owned(),
            Self::LeftTo(Neighbours::Hidden) => "its user lacks etcd's role root".to_owned(),
            Self::Refused(reason) => format!("its user needs etcd's role root for that ({reason})"),
        };
        Some(format!(
            "etcd will fill up, as nobody is seen to compact it; orch does not, since {cause}; {ADVICE}"
        ))
    }
}

pub struct Compactor {
    store: Store,
    policy: Compaction,
    began: Instant,
    /// Where the store was at the last round, and so what the next gives up.
    due: Option<Version>,
    /// A revision whose loss shows a compaction, or 0.
    mark: Revision,
    tended_at: Option<Instant>,
    neighbours: Neighbours,
}

impl Compactor {
    pub fn new(store: Store, policy: Compaction) -> Self {
        let neighbours = Neighbours::Absent;
        Self {
            store,
            policy,
            began: Instant::now(),
            due: None,
            mark: 0,
            tended_at: None,
            neighbours,
        }
    }

    /// Gives up the history from before the last round, if that is orch's to do. Returns what an operator must mend.
    pub async fn round(&mut self) -> Result<Option<String>, StoreError> {
        if self.policy == Compaction::Never {
            return Ok(None);
        }
        let (epoch, head) = self.store.tracker.read().await?;
        let tenancy = self.store.tracker.backend.tenancy(self.mark).await?;
        if tenancy.has_passed_mark {
            self.tended_at = Some(Instant::now());
        }
        if tenancy.has_passed_mark || !(1..=head).contains(&self.mark) {
            self.mark = head;
        }
        let was_alone = std::mem::replace(&mut self.neighbours, tenancy.neighbours) == Neighbours::Absent;
        let outcome = match self.due.replace(epoch.end_of(head)) {
            _ if !self.policy.applies_to(tenancy) => {
                if was_alone {
                    tracing::warn!("other programs may use this etcd, so orch leaves its compaction to them; {ADVICE}");
                }
                Outcome::LeftTo(tenancy.neighbours)
            }
            None => Outcome::Done,
            Some(due) => match self.store.compact(due).await {
                Err(StoreError::Invalid(reason)) => Outcome::Refused(reason),
                compacted => compacted.map(|()| Outcome::Done)?,
            },
        };
        // A compaction of our own says nothing of the next, which may be refused.
        if outcome == Outcome::Done {
            self.mark = head;
            self.tended_at = None;
        }
        Ok(outcome.failure(self.began.elapsed(), self.tended_at.map(|at| at.elapsed())))
    }
}

#[cfg(test)]
mod tests {
    use super::Neighbours::{Absent, Hidden, Present};
    use super::*;

    #[test]
    fn by_default_the_history_of_others_is_trimmed_only_to_keep_etcd_from_filling() {
        for (neighbours, is_crowded, applies) in [
            (Absent, false, true),
            (Present, false, false),
            (Hidden, false, false),
            (Present, true, true),
        ] {
            let tenancy = Tenancy {
                neighbours,
                is_crowded,
                ..Tenancy::default()
            };
            assert_eq!(
                Compaction::Auto.applies_to(tenancy),
                applies,
                "{neighbours:?} {is_crowded}"
            );
            assert!(Compaction::Always.applies_to(tenancy) && !Compaction::Never.applies_to(tenancy));
        }
    }

    #[test]
    fn an_etcd_that_nobody_compacts_is_a_failure() {
        let now = Duration::ZERO;
        let refused = || Outcome::Refused("permission denied".into());
        for (outcome, running, tended, fails) in [
            (Outcome::Done, CREDIT, None, false),
            (refused(), now, None, true),
            (refused(), CREDIT, Some(PATIENCE), false),
            (refused(), CREDIT, Some(CREDIT), true),
            (Outcome::LeftTo(Hidden), now, None, true),
            (Outcome::LeftTo(Present), now, None, false),
            (Outcome::LeftTo(Present), PATIENCE, None, true),
            (Outcome::LeftTo(Present), PATIENCE, Some(now), false),
        ] {
            assert_eq!(
                outcome.failure(running, tended).is_some(),
                fails,
                "{outcome:?} {running:?} {tended:?}"
            );
        }
    }
}
