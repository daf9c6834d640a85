//! A service's instances, for the templates that restart their task.
//!
//! A restart takes an instance out of its service for a while. If that restarted its readers, instances that read each
//! other would never come to rest. So one that leaves stays listed for a moment, and for longer once it has been seen to
//! come back.

use std::collections::BTreeMap;
use std::time::Duration;

use orch_api::Text;

/// Outlasts a plain restart.
const FIRST_PATIENCE: Duration = Duration::from_secs(2);
const MARGIN: Duration = Duration::from_secs(10);
/// What is learnt beyond this holds only for one instance, and only until a newcomer may have replaced it.
const LONGEST_RESTART: Duration = Duration::from_secs(30);
/// One that is away for longer is forgotten.
const LONGEST_ABSENCE: Duration = Duration::from_secs(600);

/// By allocation. Times are monotonic.
pub struct SteadyInstances<Instance>(BTreeMap<Text, Member<Instance>>);

struct Member<Instance> {
    instances: Vec<Instance>,
    left_at: Option<Duration>,
    patience: Duration,
}

impl<Instance> Default for SteadyInstances<Instance> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<Instance> SteadyInstances<Instance> {
    pub fn update(&mut self, healthy: BTreeMap<Text, Vec<Instance>>, now: Duration) {
        // A newcomer may have taken the place of one that is gone, or is about to go. They stay known, or two that
        // restart by turns would each pass for a newcomer.
        if healthy.keys().any(|name| !self.0.contains_key(name)) {
            for (name, member) in &mut self.0 {
                member.patience = member.patience.min(if healthy.contains_key(name) {
                    LONGEST_RESTART
                } else {
                    Duration::ZERO
                });
            }
        }
        // What a restart takes is much the same for all.
        let usual = self
            .0
            .values()
            .map(|member| member.patience.min(LONGEST_RESTART))
            .fold(FIRST_PATIENCE, Duration::max);
        for (_, member) in self.0.iter_mut().filter(|(name, _)| !healthy.contains_key(*name)) {
            member.left_at.get_or_insert(now);
        }
        for (name, instances) in healthy {
            let known = self.0.get(&name);
            let learnt = known.and_then(|member| Some((now - member.left_at?) * 3 + MARGIN));
            let patience = known
                .map_or(usual, |member| member.patience)
                .max(learnt.unwrap_or_default());
            self.0.insert(
                name,
                Member {
                    instances,
                    left_at: None,
                    patience: patience.min(LONGEST_ABSENCE),
                },
            );
        }
        self.0
            .retain(|_, member| member.left_at.is_none_or(|at| now - at < LONGEST_ABSENCE));
    }

    pub fn instances(&self, now: Duration) -> impl Iterator<Item = &Instance> {
        self.0
            .values()
            .filter(move |member| member.goes_at().is_none_or(|at| at > now))
            .flat_map(|one| &one.instances)
    }

    /// When the list next changes by itself.
    pub fn changes_at(&self, now: Duration) -> Option<Duration> {
        self.0.values().filter_map(Member::goes_at).filter(|at| *at > now).min()
    }
}

impl<Instance> Member<Instance> {
    fn goes_at(&self) -> Option<Duration> {
        Some(self.left_at? + self.patience)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_instance_that_leaves_stays_listed_while_it_may_be_restarting() {
        let mut steady_instances = SteadyInstances::default();
        for (case, second, healthy, listed) in [
            ("at first", 0, "ab", "ab"),
            ("one leaves", 10, "a", "ab"),
            ("and stays away", 12, "a", "a"),
            ("it returns after 5 s", 15, "ab", "ab"),
            ("it leaves again", 20, "a", "ab"),
            ("and is waited for", 44, "a", "ab"),
            ("but not for ever", 45, "a", "a"),
            ("another leaves", 50, "", "a"),
            ("and is replaced", 51, "c", "c"),
            ("but returns, while the newcomer restarts", 52, "a", "ac"),
            ("which returns in its turn", 55, "c", "ac"),
        ] {
            let now = Duration::from_secs(second);
            let names = healthy.split_inclusive(|_| true);
            steady_instances.update(names.map(|name| (name.into(), vec![name])).collect(), now);
            assert_eq!(
                String::from_iter(steady_instances.instances(now).copied()),
                listed,
                "{case}"
            );
        }
    }
}
