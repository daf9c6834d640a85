//! Does the errands of the controllers. Each takes a while, and its answer may be held up or lost.

use orch_api::wire::ingress::{KeyPair, Overview};
use orch_api::{Binary, Certificate, Cluster, Identity, Kind, ObjectKey, Route, Secret, Verb};
use orch_authorization::{Access, authorize};
use orch_controllers::acme::{Answer, Failure, Fault, NEXT_KEY, Request};
use orch_controllers::{Errand, ErrandOutcome};

use super::proxies::Ingress;
use crate::clock::{milliseconds, seconds};
use crate::control_plane::ControlPlane;
use crate::environment::Environment;

pub(crate) fn run_errands(ingress: &mut Ingress, plane: &mut ControlPlane, environment: &mut Environment) {
    let now = environment.now;
    for index in 0..plane.processes.len() {
        let mut errands = std::mem::take(&mut plane.processes[index].errands);
        for running in errands.iter_mut().filter(|one| one.outcome.is_none()) {
            if now < running.due_at || (asks_proxies(&running.errand) && !ingress.has_heard(running.commits)) {
                continue;
            }
            let is_lost = now < plane.processes[index].faults.deaf
                || (now < plane.network.lossy_until && environment.random.u8(..4) == 0);
            let is_slow = is_lost || now < plane.network.slow_until;
            running.due_at = environment.within(if is_slow { seconds(10) } else { milliseconds(200) });
            let mut runner = Runner {
                caller: Identity::Controller(running.name),
                server: running.server,
                ingress,
                plane,
                environment,
            };
            running.outcome = Some(match &running.errand {
                Errand::Traffic(job) => ErrandOutcome::Traffic(runner.overview(Some(job)).ok().filter(|_| !is_lost)),
                Errand::Acme(request) => {
                    let answer = runner.answer(request);
                    ErrandOutcome::Acme(if is_lost { Err(no_answer()) } else { answer })
                }
            });
        }
        plane.processes[index].errands = errands;
    }
}

fn asks_proxies(errand: &Errand) -> bool {
    match errand {
        Errand::Traffic(_) => true,
        Errand::Acme(request) => matches!(**request, Request::Routes(_) | Request::Proxies),
    }
}

fn no_answer() -> Failure {
    Failure::new(Fault::Passing, "there was no answer")
}

struct Runner<'a> {
    caller: Identity,
    server: Option<usize>,
    ingress: &'a mut Ingress,
    plane: &'a mut ControlPlane,
    environment: &'a mut Environment,
}

impl Runner<'_> {
    /// Returns the server that answers.
    fn get(&self, kind: Kind, key: &ObjectKey, subresource: &'static str) -> Result<usize, Failure> {
        let store = &self.plane.store;
        let access = Access {
            verb: Verb::Get,
            kind,
            subresource,
            key,
        };
        authorize(&store.state, &self.caller, access).map_err(|it| Failure::new(Fault::Passing, it.to_string()))?;
        let is_current = |server: &usize| self.plane.servers[*server].is_current(store, self.environment.now);
        self.server.filter(is_current).ok_or_else(no_answer)
    }

    /// Of a job's routes, or else of the proxies alone.
    fn overview(&mut self, job: Option<&ObjectKey>) -> Result<Overview, Failure> {
        let server = match job {
            Some(job) => self.get(Kind::Job, job, "routes")?,
            None => self.get(Kind::Cluster, &Cluster::key(), "proxies")?,
        };
        Ok(self.ingress.overview(job, server, self.plane, self.environment.now))
    }

    fn secret(&self, key: &ObjectKey) -> Result<Secret, Failure> {
        self.get(Kind::Secret, key, "")?;
        let secret = self.plane.store.state.object(key);
        secret.ok_or_else(|| Failure::new(Fault::Passing, "there is no such secret"))
    }

    fn new_key(&mut self) -> Binary {
        Binary(self.environment.new_uid().to_string().into())
    }

    fn reach_authority(&self, authority: &orch_controllers::acme::Authority) -> Result<(), Failure> {
        self.secret(&authority.secret())?;
        let is_up = self.environment.now >= self.ingress.authority.down_until;
        is_up.then_some(()).ok_or_else(no_answer)
    }

    fn answer(&mut self, request: &Request) -> Result<Answer, Failure> {
        let now = self.environment.now;
        Ok(match request {
            Request::NewKey => Answer::Key(self.new_key()),
            Request::Register(authority, _) => {
                self.reach_authority(authority)?;
                Answer::Account("account".into())
            }
            Request::Read(host) => {
                let Secret { metadata, mut data, .. } = self.secret(&Certificate::secret_of(host))?;
                let pair = data.remove(Route::CHAIN_KEY).zip(data.remove(Route::PRIVATE_KEY));
                let leaf = pair.and_then(|(chain, key)| self.ingress.authority.examine(host, &KeyPair { chain, key }));
                Answer::Held(metadata.resource_version, leaf)
            }
            Request::Routes(job) => Answer::Overview(self.overview(Some(job))?),
            Request::Proxies => Answer::Overview(self.overview(None)?),
            Request::Order { account, host, .. } => {
                self.reach_authority(&account.authority)?;
                Answer::Ordered {
                    url: self.ingress.authority.order(host, now),
                    key: self.new_key(),
                }
            }
            Request::Step {
                account,
                host,
                url,
                step,
            } => {
                self.reach_authority(&account.authority)?;
                let secret = self.secret(&Certificate::secret_of(host)).ok();
                let key = secret.and_then(|mut secret| secret.data.remove(NEXT_KEY));
                let Ingress { authority, proxies, .. } = self.ingress;
                Answer::Progress(authority.advance(url, *step, key, proxies, now)?)
            }
            Request::Advise(..) => Answer::Advice(None),
        })
    }
}
