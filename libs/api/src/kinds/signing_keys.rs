//! The keys that sign workload identities, and when each is published and signs. Tokens carry times of day, so this goes
//! by the wall clock.

use std::time::Duration;

use crate::Binary;
use crate::kinds::prelude::*;

fields! {
    /// Only API servers change these.
    pub struct SigningKeys {
        /// Oldest first. There is none until one is needed.
        pub keys: Vec<SigningKey>,
        /// The ids of the keys that were last withdrawn. A restore brings none of them back.
        pub withdrawn: Vec<String>,
    }

    /// An RSA key, for RS256.
    pub struct SigningKey {
        /// The `kid` of its tokens.
        pub id: String,
        pub created_at: Time,
        /// It is published before this, and signs until the next key does.
        pub signs_from: Time,
        /// No token that it has signed lasts longer.
        pub longest_lifetime: Span,
        /// The public key, whose exponent is 65537.
        pub modulus: Binary,
        /// The private key, encrypted with the wrapping key `wrappedBy`.
        pub wrapped: Binary,
        pub wrapped_by: String,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SigningState {
    /// Published, so that verifiers have it by the time that it signs.
    Waiting,
    Active,
    /// Published until the last of its tokens has expired.
    Retiring {
        until: Time,
    },
}

impl SigningKeys {
    /// By how much the clocks of servers and verifiers may differ.
    pub const CLOCK_TOLERANCE: Duration = Duration::from_secs(60);
    /// Some verifiers refuse a long list.
    pub const MOST_KEYS: usize = 10;
    const MOST_WITHDRAWN: usize = 256;

    /// A clock that is before all of them must still find one.
    fn active_index(&self, now: Time) -> usize {
        self.keys.iter().rposition(|key| key.signs_from <= now).unwrap_or(0)
    }

    pub fn active(&self, now: Time) -> Option<&SigningKey> {
        self.keys.get(self.active_index(now))
    }

    pub fn waiting(&self, now: Time) -> Option<&SigningKey> {
        self.keys.get(self.active_index(now) + 1)
    }

    pub fn get(&self, id: &str) -> Option<&SigningKey> {
        self.keys.iter().find(|key| key.id == id)
    }

    pub fn is_withdrawn(&self, id: &str) -> bool {
        self.withdrawn.iter().any(|withdrawn| withdrawn == id)
    }

    /// The keys that verifiers are to have.
    pub fn published(&self, now: Time) -> impl Iterator<Item = (&SigningKey, SigningState)> {
        let active = self.active_index(now);
        self.keys.iter().enumerate().filter_map(move |(index, key)| {
            if index >= active {
                let state = if index == active {
                    SigningState::Active
                } else {
                    SigningState::Waiting
                };
                return Some((key, state));
            }
            let until = self.keys[index + 1].signs_from + key.longest_lifetime.0 + Self::CLOCK_TOLERANCE;
            (now < until).then_some((key, SigningState::Retiring { until }))
        })
    }

    /// Drops the keys that are no longer published. Only from the front, since a key's end is reckoned from the next.
    pub fn retire(&mut self, now: Time) {
        let oldest = self.published(now).next().map(|(key, _)| &key.id);
        let count = self.keys.iter().take_while(|key| Some(&key.id) != oldest).count();
        self.keys.drain(..count);
    }

    /// If it was active, a waiting key signs from now. Returns whether another key is needed for that.
    pub fn withdraw(&mut self, id: &str, now: Time) -> bool {
        let index = self.active_index(now);
        let was_active = self.keys.get(index).is_some_and(|key| key.id == id);
        self.keys.retain(|key| key.id != id);
        self.note_withdrawn(id);
        match self.keys.get_mut(index) {
            Some(next) if was_active => {
                next.signs_from = now;
                false
            }
            _ => was_active,
        }
    }

    fn note_withdrawn(&mut self, id: &str) {
        if !self.is_withdrawn(id) {
            self.withdrawn.push(id.into());
        }
        let excess = self.withdrawn.len().saturating_sub(Self::MOST_WITHDRAWN);
        self.withdrawn.drain(..excess);
    }

    /// What a restore makes of a snapshot's. Running tasks hold tokens of their own cluster's latest keys, so those
    /// stay. No key that either side has withdrawn is kept.
    pub fn restored_over(self, live: &Self, is_same_cluster: bool) -> Self {
        let mut restored = Self::default();
        for id in self.withdrawn.iter().chain(&live.withdrawn) {
            restored.note_withdrawn(id);
        }
        let is_good = |key: &&SigningKey| !self.is_withdrawn(&key.id) && !live.is_withdrawn(&key.id);
        if is_same_cluster {
            restored.keys = live.keys.iter().filter(is_good).cloned().collect();
        }
        if restored.keys.is_empty() {
            restored.keys = self.keys.iter().filter(is_good).cloned().collect();
        }
        restored
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(second: u64) -> Time {
        Time::default() + Duration::from_secs(second)
    }

    /// Each is an id, when it signs from, and its longest lifetime.
    fn keys(keys: &[(&str, u64, u64)]) -> SigningKeys {
        let key = |(id, from, lifetime): &(&str, u64, u64)| SigningKey {
            id: (*id).into(),
            signs_from: at(*from),
            longest_lifetime: Span::seconds(*lifetime),
            ..SigningKey::default()
        };
        SigningKeys {
            keys: keys.iter().map(key).collect(),
            withdrawn: Vec::new(),
        }
    }

    fn ids<'a>(keys: impl IntoIterator<Item = &'a SigningKey>) -> String {
        keys.into_iter().map(|key| key.id.as_str()).collect()
    }

    #[test]
    fn a_key_is_published_before_it_signs_and_until_its_last_token_has_expired() {
        for (case, now, active, published, stored) in [
            ("the clock was set back", 0, "a", "abc", "abc"),
            ("the next is only published", 999, "a", "abc", "abc"),
            ("the next signs", 1000, "b", "abc", "abc"),
            ("a short-lived one goes before an older one", 2070, "c", "ac", "abc"),
            ("the last token has only just expired", 4659, "c", "ac", "abc"),
            ("by every clock", 4660, "c", "c", "c"),
        ] {
            let mut keys = keys(&[("a", 100, 3600), ("b", 1000, 10), ("c", 2000, 0)]);
            keys.retire(at(now));
            assert_eq!(ids(keys.active(at(now))), active, "{case}");
            assert_eq!(ids(keys.published(at(now)).map(|(key, _)| key)), published, "{case}");
            assert_eq!(ids(&keys.keys), stored, "{case}");
        }
    }

    #[test]
    fn an_older_key_never_takes_over_from_a_withdrawn_one() {
        for (case, now, id, needs_another, active) in [
            ("a retiring key", 250, "a", false, "b"),
            ("a waiting key", 250, "c", false, "b"),
            ("the active key, while one waits", 250, "b", false, "c"),
            ("the active key", 350, "c", true, ""),
        ] {
            let mut keys = keys(&[("a", 100, 3600), ("b", 200, 3600), ("c", 300, 0)]);
            assert_eq!(keys.withdraw(id, at(now)), needs_another, "{case}");
            assert!(keys.is_withdrawn(id) && keys.get(id).is_none(), "{case}");
            assert!(needs_another || ids(keys.active(at(now))) == active, "{case}");
        }
    }

    #[test]
    fn a_restore_keeps_the_keys_in_use_and_revives_no_withdrawn_one() {
        for (case, is_same_cluster, live, withdrawn, restored) in [
            ("rotated since", true, &[("c", 0, 0)][..], "", "c"),
            ("none made yet", true, &[], "", "ab"),
            ("another cluster's snapshot", false, &[("c", 0, 0)], "", "ab"),
            ("of which one is known to have leaked", false, &[("c", 0, 0)], "a", "b"),
            ("the snapshot knows better", true, &[("z", 0, 0)], "", "ab"),
        ] {
            let snapshot = SigningKeys {
                withdrawn: vec!["z".into()],
                ..keys(&[("a", 0, 0), ("b", 0, 0)])
            };
            let live = SigningKeys {
                withdrawn: withdrawn.chars().map(String::from).collect(),
                ..keys(live)
            };
            let outcome = snapshot.restored_over(&live, is_same_cluster);
            assert_eq!(ids(&outcome.keys), restored, "{case}");
            assert_eq!(outcome.withdrawn.concat(), format!("z{withdrawn}"), "{case}");
        }
    }
}
