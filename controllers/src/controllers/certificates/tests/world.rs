//! The controller, with an authority and proxies that answer at once.

use std::time::Duration;

use orch_api::wire::ingress::{KeyPair, Overview, Proxy, RouteStatus};
use orch_api::{
    Binary, Certificate, CertificateIssuer, CertificateStatus, ControllerName, Job, Kind, ObjectKey, ObjectMeta, Route,
    Secret, Service, Time, Tls,
};

use crate::errand::acme::{Advice, Answer, Failure, Leaf, NEXT_KEY, Progress, Request, Step};
use crate::errand::{Errand, ErrandOutcome};
use crate::testing::{Harness, job};

pub(super) const HOST: &str = "shop.example";
pub(super) const DAY: u64 = 86_400;

pub(super) fn at(second: u64) -> Time {
    Time::default() + Duration::from_secs(second)
}

pub(super) struct Order {
    pub(super) second: u64,
    pub(super) replaces: Option<String>,
    is_valid: bool,
    signed_key: Option<Binary>,
}

pub(super) struct World {
    pub(super) harness: Harness,
    pub(super) second: u64,
    pub(super) orders: Vec<Order>,
    pub(super) validations: usize,
    /// What the API says, but for the routes.
    pub(super) overview: Overview,
    pub(super) owns_hosts: bool,
    pub(super) life: u64,
    /// By how much the authority's clock is behind.
    pub(super) lag: u64,
    pub(super) advice: Option<Advice>,
    /// Comes in place of an answer, after the request has had its effect.
    pub(super) fault: fn(&Request) -> Option<Failure>,
    /// The controller is killed before it hears the outcome of each request for which this holds.
    pub(super) kills: Box<dyn FnMut(&Request) -> bool>,
}

impl World {
    /// With an issuer, a proxy, and a route for [`HOST`].
    pub(super) fn new() -> Self {
        let proxy = Proxy {
            http: "127.0.0.1:80".parse().ok(),
            ..Proxy::default()
        };
        let mut world = Self {
            harness: Harness::new(ControllerName::Certificates),
            second: 0,
            orders: Vec::new(),
            validations: 0,
            overview: Overview {
                proxies: vec![proxy],
                ..Overview::default()
            },
            owns_hosts: true,
            life: 90 * DAY,
            lag: 0,
            advice: None,
            fault: |_| None,
            kills: Box::new(|_| false),
        };
        world.use_authority("https://one.example");
        world.route([HOST.into()]);
        world
    }

    pub(super) fn use_authority(&mut self, directory: &str) {
        let stored = self.harness.cache.all::<CertificateIssuer>().next().cloned();
        let mut issuer = stored.unwrap_or_default();
        issuer.metadata.name = "default".into();
        issuer.metadata.generation += 1;
        issuer.spec.directory = directory.into();
        self.harness.put(issuer);
    }

    pub(super) fn route(&mut self, hosts: impl IntoIterator<Item = String>) {
        let route = |host| Route {
            host,
            tls: Tls::Auto,
            ..Route::default()
        };
        self.harness.put(job(|group| {
            group.services = vec![Service {
                routes: hosts.into_iter().map(route).collect(),
                ..Service::default()
            }];
        }));
    }

    /// Stores what an administrator would.
    pub(super) fn import(&mut self, not_after: u64) {
        self.harness.put(Secret {
            metadata: ObjectMeta::named(Certificate::secret_of(HOST)),
            data: [(Route::CHAIN_KEY.into(), Binary(format!("0 {not_after}").into()))].into(),
            ..Secret::default()
        });
    }

    pub(super) fn certificate(&self) -> Option<&Certificate> {
        self.harness.cache.get(&ObjectKey::global(HOST))
    }

    pub(super) fn status(&self) -> &CertificateStatus {
        &self.certificate().unwrap().status
    }

    pub(super) fn secret(&self) -> Option<&Secret> {
        self.harness.cache.get(&Certificate::secret_of(HOST))
    }

    pub(super) fn delete(&mut self, kind: Kind, key: &ObjectKey) {
        self.harness.remove(kind, key);
    }

    pub(super) fn ordered_at(&self) -> Vec<u64> {
        self.orders.iter().map(|order| order.second).collect()
    }

    pub(super) fn restart(&mut self) {
        let old = std::mem::replace(&mut self.harness, Harness::new(ControllerName::Certificates));
        for object in old.cache.everything() {
            self.harness.put(object.clone());
        }
    }

    /// Goes by the controller's own timers, rounded up to seconds.
    pub(super) fn run_until(&mut self, end: u64) {
        for _ in 0..100_000 {
            self.harness.run_at(self.second);
            if !self.harness.errands.is_empty() {
                self.run_errands();
            } else if self.second < end {
                let due = self
                    .harness
                    .next_due()
                    .map_or(end, |due| due.as_secs_f64().ceil() as u64);
                self.second = due.min(end);
            } else {
                return;
            }
        }
        panic!("the controller never rests");
    }

    fn run_errands(&mut self) {
        let mut outcomes = Vec::new();
        for errand in self.harness.errands.clone().into_values() {
            let Errand::Acme(request) = errand else { panic!() };
            let answer = self.answer(&request);
            if (self.kills)(&request) {
                return self.restart();
            }
            outcomes.push((self.fault)(&request).map_or(Ok(answer), Err));
        }
        let mut outcomes = outcomes.into_iter();
        self.harness
            .end_errands(|_| ErrandOutcome::Acme(outcomes.next().unwrap()));
    }

    fn answer(&mut self, request: &Request) -> Answer {
        let cache = &self.harness.cache;
        match request {
            Request::NewKey => Answer::Key(Binary::default()),
            Request::Register(authority, _) => {
                assert!(cache.get::<Secret>(&authority.secret()).is_some());
                Answer::Account(format!("{}/account", authority.directory))
            }
            Request::Read(host) => {
                let secret: &Secret = cache.get(&Certificate::secret_of(host)).unwrap();
                Answer::Held(
                    secret.metadata.resource_version,
                    secret.data.get(Route::CHAIN_KEY).map(leaf_of),
                )
            }
            Request::Routes(key) => {
                let routes = cache.get::<Job>(key).unwrap().spec.groups[0].routes(key);
                let routes = routes.filter(|_| self.owns_hosts).map(|(_, route)| RouteStatus {
                    route,
                    ..RouteStatus::default()
                });
                Answer::Overview(Overview {
                    routes: routes.collect(),
                    ..self.overview.clone()
                })
            }
            Request::Proxies => Answer::Overview(self.overview.clone()),
            Request::Order { replaces, .. } => {
                let url = self.orders.len().to_string();
                self.orders.push(Order {
                    second: self.second,
                    replaces: replaces.clone(),
                    is_valid: false,
                    signed_key: None,
                });
                let key = Binary(url.clone().into());
                Answer::Ordered { url, key }
            }
            Request::Step {
                account,
                host,
                url,
                step,
            } => Answer::Progress(self.step(&account.authority.directory, host, url, *step)),
            Request::Advise(..) => Answer::Advice(self.advice.clone()),
        }
    }

    fn step(&mut self, directory: &str, host: &str, url: &str, step: Step) -> Progress {
        let cache = &self.harness.cache;
        let order = &mut self.orders[url.parse::<usize>().unwrap()];
        let key = cache.get::<Secret>(&Certificate::secret_of(host)).unwrap().data[NEXT_KEY].clone();
        let answer = format!("{url}.thumbprint");
        match (step, &order.signed_key) {
            (Step::Validate, _) => {
                let stored = &cache.get::<Certificate>(&ObjectKey::global(host)).unwrap().status;
                assert_eq!(stored.order.as_ref().unwrap().key_authorization, answer);
                self.validations += 1;
                order.is_valid = true;
                Progress::Busy(None)
            }
            (Step::Finalize, _) => {
                order.signed_key = Some(key);
                Progress::Busy(None)
            }
            (Step::Look, Some(signed)) => {
                assert_eq!(*signed, key);
                let from = order.second - self.lag;
                let chain = Binary(format!("{from} {} {directory}", from + self.life).into());
                let leaf = leaf_of(&chain);
                Progress::Issued(KeyPair { chain, key }, leaf)
            }
            (Step::Look, None) if order.is_valid => Progress::Ready,
            (Step::Look, None) => Progress::Challenged(answer),
        }
    }
}

/// A chain here is `NOT_BEFORE NOT_AFTER DIRECTORY`.
fn leaf_of(chain: &Binary) -> Leaf {
    let words = Vec::from_iter(str::from_utf8(&chain.0).unwrap().split(' '));
    Leaf {
        directory: words.get(2).copied().unwrap_or_default().into(),
        id: format!("issuer.{}", words[0]),
        not_before: at(words[0].parse().unwrap()),
        not_after: at(words[1].parse().unwrap()),
    }
}
