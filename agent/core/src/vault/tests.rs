//! A wallet against a model of Vault, on a clock that the test sets.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde_json::json;

use super::*;

const TTL: u64 = 60;

fn at(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

fn login_query() -> Query {
    Query {
        path: "database/creds/shop".into(),
        parameters: Vec::new(),
    }
}

struct Issued {
    ends: Duration,
    latest_end: Duration,
    token: Option<String>,
}

struct Bench {
    wallet: Wallet,
    offer: Offer,
    now: Duration,
    random: u64,
    issued: BTreeMap<String, Issued>,
    token_max_ttl: u64,
    lease_max_ttl: u64,
    failure: Option<Failure>,
    refuses: fn(&Errand) -> bool,
    calls: Vec<(Duration, Errand)>,
}

impl Bench {
    fn new(seed: u64, token_max_ttl: u64, lease_max_ttl: u64) -> Self {
        let mut wallet = Wallet::default();
        wallet.want([login_query()].into(), true);
        Self {
            wallet,
            offer: Offer::default(),
            now: Duration::ZERO,
            random: seed,
            issued: BTreeMap::new(),
            token_max_ttl,
            lease_max_ttl,
            failure: None,
            refuses: |_| false,
            calls: Vec::new(),
        }
    }

    fn works(&self, handle: &str) -> bool {
        let issued = self.issued.get(handle);
        issued.is_some_and(|one| self.now < one.ends && one.token.iter().all(|token| self.works(token)))
    }

    fn answer(&mut self, errand: &Errand) -> Result<Success, Failure> {
        self.failure.clone().map_or(Ok(()), Err)?;
        if (self.refuses)(errand) {
            return Err(Failure::new(Fault::Refused, "no"));
        }
        let token = self.wallet.token_for(errand).to_owned();
        if *errand != Errand::LogIn && !self.works(&token) {
            return Err(Failure::new(Fault::TokenGone, "denied"));
        }
        let (max_ttl, token) = match errand {
            Errand::LogIn => (self.token_max_ttl, None),
            Errand::Read(_) => (self.lease_max_ttl, Some(token)),
            Errand::Revoke(_) => {
                self.issued.remove(&token);
                return Ok(Success::Revoked);
            }
            Errand::RenewToken(serial) | Errand::RenewLease(serial) => {
                let (handle, ttl) = self.wallet.renewal_of(*serial).unwrap();
                if !self.works(handle) {
                    return Err(Failure::new(Fault::LeaseGone, "gone"));
                }
                let issued = self.issued.get_mut(handle).unwrap();
                issued.ends = issued.latest_end.min(self.now + ttl);
                return Ok(Success::Renewed(issued.ends - self.now));
            }
        };
        let handle = self.calls.len().to_string();
        let issued = Issued {
            ends: self.now + at(TTL),
            latest_end: self.now + at(max_ttl),
            token,
        };
        self.issued.insert(handle.clone(), issued);
        Ok(Success::Granted(Grant {
            handle,
            data: json!({}),
            life: Life::Renewable(at(TTL)),
        }))
    }

    /// `look` sees each offer.
    fn run_until(&mut self, end: u64, mut look: impl FnMut(&Self)) {
        loop {
            let step = self.wallet.next(self.now);
            if let Some(offer) = self.wallet.offer(self.now) {
                self.offer = offer;
                look(self);
            }
            match step {
                Step::Do(errand) => {
                    self.calls.push((self.now, errand.clone()));
                    let outcome = self.answer(&errand);
                    self.random = self.random.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
                    self.wallet.done(errand, outcome, self.now, self.now, self.random);
                }
                Step::Wait(Some(time)) if time <= at(end) => self.now = time,
                _ => return self.now = at(end),
            }
        }
    }

    fn run(&mut self, end: u64) {
        self.run_until(end, |_| {});
    }

    fn latest(&self, query: Option<&Query>) -> Credential {
        self.offer.get(query).unwrap().clone().unwrap()
    }

    fn fetches(&self) -> usize {
        let is_fetch = |(_, errand): &&(_, Errand)| matches!(errand, Errand::LogIn | Errand::Read(_));
        self.calls.iter().filter(is_fetch).count()
    }

    fn restart_agent(&mut self) {
        self.wallet = serde_json::from_value(json!(self.wallet)).unwrap();
        self.wallet.want([login_query()].into(), false);
    }
}

#[test]
fn one_login_and_one_read_last_through_outages_and_restarts() {
    for seed in 0..200 {
        let mut bench = Bench::new(seed, 9999, 9999);
        bench.run(100 + seed);
        let first = bench.latest(Some(&login_query()));
        bench.restart_agent();
        bench.failure = Some(Failure::new(Fault::Away, "sealed"));
        bench.run(100 + seed + TTL * 2 / 3 - 1);
        assert!(bench.wallet.trouble().is_some());
        bench.failure = None;
        bench.run(1000);
        assert!(bench.works(&first.handle) && bench.fetches() == 2, "seed {seed}");
        assert!(bench.wallet.trouble().is_none());
    }
}

#[test]
fn a_task_whose_turn_never_comes_always_has_a_login_that_works() {
    for (token_max_ttl, lease_max_ttl) in [(9999, 200), (200, 9999), (200, 130), (9999, TTL), (TTL, TTL)] {
        for seed in 0..50 {
            let mut bench = Bench::new(seed, token_max_ttl, lease_max_ttl);
            bench.run(1);
            let query = login_query();
            let mut kept = bench.latest(Some(&query));
            let mut offered_at = None;
            let mut changes = 0;
            bench.run_until(2000, |bench| {
                assert!(bench.works(&kept.handle), "{token_max_ttl} {lease_max_ttl} {seed}");
                if bench.latest(Some(&query)) != kept {
                    offered_at.get_or_insert(bench.now);
                }
                let next = bench.offer.in_place_of(&kept, Some(&query)).clone();
                if next != kept {
                    assert!(
                        bench.now - offered_at.take().unwrap() >= at(TTL / 4),
                        "a rollout had no time"
                    );
                    (kept, changes) = (next, changes + 1);
                }
            });
            assert!((8..80).contains(&changes), "{changes}");
        }
    }
}

#[test]
fn a_new_token_and_its_leases_are_offered_together() {
    let mut bench = Bench::new(1, 9999, 9999);
    bench.run(10);
    let first = bench.latest(None);
    bench.issued.remove(&first.handle);
    let mut pairs = BTreeSet::new();
    bench.run_until(100, |bench| {
        if let Some(Ok(token)) = &bench.offer.token {
            pairs.insert((token.handle.clone(), bench.latest(Some(&login_query())).handle));
        }
    });
    assert_eq!(pairs.len(), 2, "{pairs:?}");
    assert!(
        *bench.offer.in_place_of(&first, None) == bench.latest(None),
        "a dead one waits for no turn"
    );
}

#[test]
fn a_lease_outlasts_its_database_s_outage_and_is_replaced_only_if_it_alone_is_refused() {
    for seed in 0..200 {
        let mut bench = Bench::new(seed, 9999, 9999);
        bench.run(1);
        let first = bench.latest(Some(&login_query()));
        bench.refuses = |errand| matches!(errand, Errand::RenewLease(_) | Errand::Read(_));
        bench.run(TTL - 5);
        bench.refuses = |_| false;
        bench.run(2 * TTL);
        assert!(bench.latest(Some(&login_query())) == first, "seed {seed}");
        assert!(bench.works(&first.handle) && bench.wallet.trouble().is_none());

        bench.refuses = |errand| matches!(errand, Errand::RenewLease(_));
        bench.run_until(4 * TTL, |bench| {
            assert!(bench.works(&bench.latest(Some(&login_query())).handle))
        });
    }
}

#[test]
fn a_token_that_the_wrong_vault_did_not_know_is_kept() {
    let mut bench = Bench::new(1, 9999, 9999);
    bench.run(1);
    let first = bench.latest(None);
    bench.failure = Some(Failure::new(Fault::TokenGone, "denied"));
    bench.run(30);
    bench.failure = None;
    bench.wallet.try_again();
    bench.run(300);
    assert!(bench.latest(None) == first && bench.works(&first.handle));
}

#[test]
fn the_end_revokes_all_however_long_vault_is_away() {
    for (back_at, is_revoked) in [(20, true), (500, false)] {
        let mut bench = Bench::new(1, 9999, 9999);
        bench.run(10);
        let token = bench.latest(None).handle;
        bench.failure = Some(Failure::new(Fault::Away, "sealed"));
        bench.wallet.close();
        let before = bench.calls.len();
        bench.restart_agent();
        bench.run(back_at);
        bench.failure = None;
        bench.run(back_at + 21);
        assert_eq!(bench.wallet.next(bench.now), Step::Done);
        assert_eq!(!bench.issued.contains_key(&token), is_revoked);
        assert!(
            bench.calls[before..]
                .iter()
                .all(|(_, errand)| matches!(errand, Errand::Revoke(_)))
        );
    }
}

#[test]
fn nothing_new_is_fetched_for_a_task_that_has_ended() {
    let mut bench = Bench::new(1, 9999, 200);
    bench.run(1);
    bench.wallet.want_nothing();
    bench.run(1000);
    assert_eq!(bench.fetches(), 2);
    assert!(
        bench.offer.get(Some(&login_query())).is_none(),
        "what has run out is not offered"
    );
}

#[test]
fn the_retries_of_a_thousand_tasks_do_not_arrive_together() {
    for (retry_after, most) in [(None, 130), (Some(at(10)), 130)] {
        let mut each_second = BTreeMap::<u64, u32>::new();
        for seed in 0..1000 {
            let mut bench = Bench::new(seed, 9999, 9999);
            bench.failure = Some(Failure {
                retry_after,
                ..Failure::new(Fault::Away, "busy")
            });
            bench.run(300);
            assert!(bench.calls[1].0 >= retry_after.unwrap_or_default());
            assert!(bench.offer.token == Some(Err("busy".into())));
            for (time, _) in &bench.calls {
                *each_second.entry(time.as_secs()).or_default() += 1;
            }
        }
        // All began in the same instant, so the first few waits are too short to part them.
        let busiest = each_second.range(30..).map(|(_, count)| *count).max().unwrap();
        assert!(busiest <= most, "{busiest}");
    }
}
