//! An ACME authority, as the certificates controller's errands see it. It limits nothing, and remembers every order.

use std::time::Duration;

use orch_api::wire::ingress::{KeyPair, Record, Subject};
use orch_api::{Binary, Time};
use orch_controllers::acme::{Failure, Fault, Leaf, Progress, Step};

use super::proxy::Proxy;
use crate::clock::{WallClock, milliseconds, seconds};

/// No history lasts until a renewal.
const LIFE: Duration = seconds(90 * 86_400);
const SIGNING: Duration = milliseconds(600);

#[derive(Default)]
pub(crate) struct Authority {
    /// An order's URL is its place here.
    pub(crate) orders: Vec<Order>,
    pub(crate) down_until: Duration,
}

pub(crate) struct Order {
    pub(crate) host: String,
    pub(crate) at: Duration,
    pub(crate) stage: Stage,
}

pub(crate) enum Stage {
    Pending,
    /// Some proxy did not have the answer to its challenge.
    Invalid,
    Ready,
    /// From this time, for this private key.
    Signed(Duration, Binary),
}

impl Authority {
    pub(crate) const DIRECTORY: &str = "https://authority.example/directory";

    /// Returns its URL.
    pub(super) fn order(&mut self, host: &str, now: Duration) -> String {
        self.orders.push(Order {
            host: host.into(),
            at: now,
            stage: Stage::Pending,
        });
        (self.orders.len() - 1).to_string()
    }

    /// `key` is the one that is stored for the host's order.
    pub(super) fn advance(
        &mut self,
        url: &str,
        step: Step,
        key: Option<Binary>,
        proxies: &[Proxy],
        now: Duration,
    ) -> Result<Progress, Failure> {
        let order = &mut self.orders[url.parse::<usize>().expect("it came from here")];
        let answer = format!("token-{url}.thumbprint");
        let lasting = |message| Failure::new(Fault::Lasting, message);
        order.stage = match (&order.stage, step) {
            (Stage::Pending, Step::Validate) => {
                let (subject, record) = (Subject::Challenge(order.host.clone()), Record::Challenge(answer));
                let is_met = proxies.iter().all(|proxy| proxy.records.get(&subject) == Some(&record));
                if is_met { Stage::Ready } else { Stage::Invalid }
            }
            (Stage::Pending, _) => return Ok(Progress::Challenged(answer)),
            (Stage::Invalid, _) => return Err(lasting("the check failed")),
            (Stage::Ready, Step::Finalize) => Stage::Signed(now + SIGNING, key.ok_or(lasting("there is no key"))?),
            (Stage::Ready, _) => return Ok(Progress::Ready),
            (Stage::Signed(at, _), _) if now < *at => return Ok(Progress::Busy(None)),
            (Stage::Signed(..), _) => {
                let pair = KeyPair {
                    chain: Binary(url.into()),
                    key: key.unwrap_or_default(),
                };
                let host = order.host.clone();
                let leaf = self.examine(&host, &pair).ok_or(lasting("it is for another key"))?;
                return Ok(Progress::Issued(pair, leaf));
            }
        };
        Ok(Progress::Busy(None))
    }

    /// None unless that is a certificate for the host, with its key. A chain is the URL of its order.
    pub(crate) fn examine(&self, host: &str, pair: &KeyPair) -> Option<Leaf> {
        let url = str::from_utf8(&pair.chain.0).ok()?;
        let order = self.orders.get(url.parse::<usize>().ok()?)?;
        let Stage::Signed(at, key) = &order.stage else {
            return None;
        };
        let not_before: Time = WallClock::default().at(*at);
        (order.host == host && *key == pair.key).then(|| Leaf {
            directory: Self::DIRECTORY.into(),
            id: url.into(),
            not_before,
            not_after: not_before + LIFE,
        })
    }
}
