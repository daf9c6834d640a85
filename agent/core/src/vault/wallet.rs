//! Decides the next errand for one task.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::errand::{Errand, Failure, Fault, Grant, Life, Query, Success};
use super::offer::{Credential, Offer, Serial};
use super::setback::Setback;
use super::term::Term;

/// Store it after each [`Wallet::done`], and before its offer is taken up.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Wallet {
    /// Oldest first. One that has a successor is kept going until its end, as the task may still be waiting for its turn.
    held: Vec<Held>,
    /// The allocation has ended.
    is_closed: bool,
    /// None while nothing prepares or follows the task. What it holds is then renewed, and nothing new is fetched.
    #[serde(skip)]
    wanted: Option<BTreeSet<Query>>,
    #[serde(skip)]
    setbacks: BTreeMap<Errand, Setback>,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Held {
    serial: Serial,
    /// None for a token.
    query: Option<Query>,
    handle: String,
    data: serde_json::Value,
    /// The token whose end is also that of this lease.
    parent: Option<Serial>,
    term: Option<Term>,
    rereads_at: Option<Duration>,
}

#[derive(Debug, PartialEq)]
pub enum Step {
    Do(Errand),
    /// Until then at the latest.
    Wait(Option<Duration>),
    /// Nothing is left to revoke.
    Done,
}

impl Held {
    fn renewal(&self) -> Errand {
        match self.query {
            None => Errand::RenewToken(self.serial),
            Some(_) => Errand::RenewLease(self.serial),
        }
    }
}

impl Wallet {
    /// With `is_whole`, the task reads nothing else.
    pub fn want(&mut self, queries: BTreeSet<Query>, is_whole: bool) {
        let wanted = self.wanted.get_or_insert_default();
        if is_whole {
            wanted.clear();
        }
        wanted.extend(queries);
        if is_whole {
            let is_wanted = |query: &Query| wanted.contains(query);
            // What has a term may be in use all the same, and goes at its end.
            self.held
                .retain(|held| held.term.is_some() || held.query.as_ref().is_none_or(is_wanted));
            self.setbacks
                .retain(|errand, _| !matches!(errand, Errand::Read(query) if !is_wanted(query)));
        }
    }

    pub fn want_nothing(&mut self) {
        self.wanted = None;
        self.setbacks
            .retain(|errand, _| !matches!(errand, Errand::LogIn | Errand::Read(_)));
    }

    pub fn close(&mut self) {
        self.is_closed = true;
        self.held.retain(|held| held.query.is_none());
        self.setbacks.clear();
    }

    pub fn is_closed(&self) -> bool {
        self.is_closed
    }

    /// For when the settings have changed, which may be the cure.
    pub fn try_again(&mut self) {
        self.setbacks.clear();
    }

    /// When the last of its tokens runs out, unless it is renewed.
    pub fn ends(&self) -> Duration {
        let tokens = self.held.iter().filter(|held| held.query.is_none());
        tokens
            .filter_map(|token| Some(token.term.as_ref()?.ends))
            .max()
            .unwrap_or_default()
    }

    pub fn next(&mut self, now: Duration) -> Step {
        self.forget_ended(now);
        if self.is_closed && self.held.is_empty() {
            return Step::Done;
        }
        let agenda = self.agenda(now);
        if let Some((errand, _)) = agenda.iter().find(|(_, due)| **due <= now) {
            return Step::Do(errand.clone());
        }
        // The offer changes at these.
        let terms = self.held.iter().filter_map(|held| held.term.as_ref());
        let turns = terms
            .flat_map(|term| [term.lapses_at(), term.ends])
            .filter(|time| *time > now);
        Step::Wait(agenda.into_values().chain(turns).min())
    }

    /// The token to send with an errand. It is empty for a login.
    pub fn token_for(&self, errand: &Errand) -> &str {
        self.token_of(errand).map_or("", |token| &token.handle)
    }

    /// The handle of what is to be renewed, and how long to ask for.
    pub fn renewal_of(&self, serial: Serial) -> Option<(&str, Duration)> {
        let held = self.find(serial)?;
        Some((&held.handle, held.term.as_ref()?.ttl))
    }

    /// The errand was begun at `began`. `random` is a fresh random number.
    pub fn done(
        &mut self,
        errand: Errand,
        outcome: Result<Success, Failure>,
        began: Duration,
        now: Duration,
        random: u64,
    ) {
        let chance = random as f64 / u64::MAX as f64;
        let token = self.token_of(&errand).map(|token| token.serial);
        let subject = self.subject_of(&errand).map(|held| held.serial);
        let earlier = self.setbacks.remove(&errand);
        match outcome {
            Ok(Success::Granted(grant)) => {
                let query = if let Errand::Read(query) = errand {
                    Some(query)
                } else {
                    None
                };
                self.take(query, grant, token, began, Serial(random), chance);
            }
            Ok(Success::Renewed(granted)) => {
                if let Some(term) = self.term_mut(subject) {
                    term.renewed(began, granted, chance);
                }
                if let Some(replacement) = self.replacement_of(subject) {
                    self.setbacks.remove(&replacement);
                }
            }
            Ok(Success::Revoked) => self.held.retain(|held| Some(held.serial) != subject),
            Err(failure) => {
                let gone = match failure.fault {
                    Fault::TokenGone => token,
                    Fault::LeaseGone => subject,
                    Fault::Away | Fault::Refused => None,
                };
                if let Some(term) = self.term_mut(gone) {
                    term.is_gone = true;
                }
                let is_renewal = matches!(errand, Errand::RenewToken(_) | Errand::RenewLease(_));
                let mut ends = None;
                if let Some(term) = self.term_mut(subject) {
                    term.is_given_up = is_renewal && failure.fault == Fault::Refused && now + term.ttl / 3 >= term.ends;
                    ends = Some(term.ends);
                    if term.is_given_up
                        && let Some(replacement) = self.replacement_of(subject)
                    {
                        self.setbacks
                            .entry(replacement)
                            .and_modify(|setback| setback.retries_at = now);
                    }
                }
                let setback = Setback::after(earlier.as_ref(), failure, ends, now, chance);
                self.setbacks.insert(errand, setback);
            }
        }
    }

    /// None in the middle of a change of token, so that the task gets the new one and its leases in one turn.
    pub fn offer(&self, now: Duration) -> Option<Offer> {
        let token = self.newest(None).map(|token| token.serial);
        let is_following = |query: &Query| {
            let is_behind = |held: &Held| held.parent.is_some() && held.parent != token;
            self.newest(Some(query)).is_none_or(is_behind) && !self.setbacks.contains_key(&Errand::Read(query.clone()))
        };
        if self.can_read(now) && self.wanted.iter().flatten().any(is_following) {
            return None;
        }
        let cause = |errand| Some(self.setbacks.get(&errand)?.failure.cause.clone());
        let entry = |query: Option<&Query>| match self.newest(query).filter(|held| !self.is_over(held, now)) {
            Some(held) => Some(Ok(Credential {
                serial: held.term.is_some().then_some(held.serial),
                handle: held.handle.clone(),
                data: held.data.clone(),
            })),
            None => {
                let of_read = query.and_then(|query| cause(Errand::Read(query.clone())));
                let of_renewal = || cause(self.newest(query)?.renewal());
                let cause = cause(Errand::LogIn).or(of_read).or_else(of_renewal)?;
                Some(Err(match self.newest(query) {
                    Some(_) => format!("{cause}; what the task had has run out"),
                    None => cause,
                }))
            }
        };
        let queries = self.held.iter().filter_map(|held| held.query.as_ref());
        let queries = queries.chain(self.wanted.iter().flatten());
        let is_sound = |held: &&Held| self.is_newest(held) || self.terms(held).all(|term| now < term.lapses_at());
        Some(Offer {
            token: entry(None),
            answers: queries
                .filter_map(|query| Some((query.clone(), entry(Some(query))?)))
                .collect(),
            sound: self.held.iter().filter(is_sound).map(|held| held.serial).collect(),
        })
    }

    /// What keeps failing for something that the task has. The start of a task shows the rest.
    pub fn trouble(&self) -> Option<(&Errand, &Failure)> {
        let is_trouble =
            |(errand, setback): &(&Errand, &Setback)| setback.failures > 1 && self.subject_of(errand).is_some();
        let (errand, setback) = self.setbacks.iter().find(is_trouble)?;
        Some((errand, &setback.failure))
    }

    /// Each errand that is foreseen, and when it is due.
    fn agenda(&self, now: Duration) -> BTreeMap<Errand, Duration> {
        let mut agenda = BTreeMap::new();
        if self.is_closed {
            agenda.extend(
                self.held
                    .iter()
                    .map(|token| (Errand::Revoke(token.serial), Duration::ZERO)),
            );
        } else {
            let is_lost = |held: &Held| self.terms(held).any(|term| term.is_gone && now >= term.ends);
            for held in self.held.iter().filter(|held| !is_lost(held)) {
                agenda.extend(
                    held.term
                        .iter()
                        .filter_map(|term| Some((held.renewal(), term.renews_at?))),
                );
            }
            if let Some(wanted) = &self.wanted {
                agenda.extend(self.replaced_at(None).map(|due| (Errand::LogIn, due)));
                for query in wanted.iter().filter(|_| self.can_read(now)) {
                    agenda.extend(
                        self.replaced_at(Some(query))
                            .map(|due| (Errand::Read(query.clone()), due)),
                    );
                }
            }
        }
        for (errand, due) in &mut agenda {
            *due = self
                .setbacks
                .get(errand)
                .map_or(*due, |setback| setback.retries_at.max(*due));
        }
        agenda
    }

    fn replaced_at(&self, query: Option<&Query>) -> Option<Duration> {
        let Some(held) = self.newest(query) else {
            return Some(Duration::ZERO);
        };
        if held.parent.is_some() && held.parent != self.newest(None).map(|token| token.serial) {
            return Some(Duration::ZERO);
        }
        held.term.as_ref().map_or(held.rereads_at, Term::replaced_at)
    }

    /// None if it has a successor already.
    fn replacement_of(&self, serial: Option<Serial>) -> Option<Errand> {
        let held = self.find(serial?).filter(|held| self.is_newest(held))?;
        Some(held.query.clone().map_or(Errand::LogIn, Errand::Read))
    }

    fn take(
        &mut self,
        query: Option<Query>,
        grant: Grant,
        token: Option<Serial>,
        now: Duration,
        serial: Serial,
        chance: f64,
    ) {
        let (term, rereads_at) = match grant.life {
            Life::Renewable(ttl) => (Some(Term::new(now, ttl, true, chance)), None),
            Life::Fixed(ttl) => (Some(Term::new(now, ttl, false, chance)), None),
            Life::Changeable(after) => (None, Some(now + after.mul_f64(1.0 + chance / 10.0))),
            Life::Endless => (None, None),
        };
        if query.is_none() {
            // Whatever the old token was refused, the new one may get.
            self.setbacks.retain(|errand, _| !matches!(errand, Errand::Read(_)));
        }
        self.held.push(Held {
            serial,
            parent: token.filter(|_| !grant.handle.is_empty()),
            query,
            handle: grant.handle,
            data: grant.data,
            term,
            rereads_at,
        });
    }

    fn forget_ended(&mut self, now: Duration) {
        let is_unwanted = |held: &Held| {
            let both = held.query.as_ref().zip(self.wanted.as_ref());
            self.is_closed || both.is_some_and(|(query, wanted)| !wanted.contains(query))
        };
        let is_spent = |held: &&Held| match (self.is_newest(held), self.is_over(held, now)) {
            (true, is_over) => is_over && is_unwanted(held),
            (false, is_over) => is_over || held.term.is_none(),
        };
        let spent = BTreeSet::from_iter(self.held.iter().filter(is_spent).map(|held| held.serial));
        // A lease goes with its token.
        let goes =
            |held: &Held| spent.contains(&held.serial) || held.parent.is_some_and(|token| spent.contains(&token));
        for held in self.held.extract_if(.., |held| goes(held)) {
            self.setbacks.remove(&held.renewal());
        }
    }

    fn can_read(&self, now: Duration) -> bool {
        self.newest(None).is_some_and(|token| !self.is_over(token, now))
    }

    /// Its own, and that of its token.
    fn terms<'a>(&'a self, held: &'a Held) -> impl Iterator<Item = &'a Term> {
        let parent = held.parent.and_then(|serial| self.find(serial));
        held.term.iter().chain(parent.and_then(|token| token.term.as_ref()))
    }

    fn is_over(&self, held: &Held, now: Duration) -> bool {
        self.terms(held).any(|term| term.is_over(now))
    }

    /// What the errand extends, replaces or ends.
    fn subject_of(&self, errand: &Errand) -> Option<&Held> {
        match errand {
            Errand::RenewToken(serial) | Errand::RenewLease(serial) | Errand::Revoke(serial) => self.find(*serial),
            Errand::LogIn => self.newest(None),
            Errand::Read(query) => self.newest(Some(query)),
        }
    }

    fn token_of(&self, errand: &Errand) -> Option<&Held> {
        match errand {
            Errand::RenewToken(serial) | Errand::Revoke(serial) => self.find(*serial),
            Errand::RenewLease(serial) => self.find(self.find(*serial)?.parent?),
            Errand::LogIn => None,
            Errand::Read(_) => self.newest(None),
        }
    }

    fn find(&self, serial: Serial) -> Option<&Held> {
        self.held.iter().find(|held| held.serial == serial)
    }

    fn term_mut(&mut self, serial: Option<Serial>) -> Option<&mut Term> {
        self.held
            .iter_mut()
            .find(|held| Some(held.serial) == serial)?
            .term
            .as_mut()
    }

    fn newest(&self, query: Option<&Query>) -> Option<&Held> {
        self.held.iter().rfind(|held| held.query.as_ref() == query)
    }

    fn is_newest(&self, held: &Held) -> bool {
        self.newest(held.query.as_ref())
            .is_some_and(|newest| newest.serial == held.serial)
    }
}
