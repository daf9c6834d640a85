//! Each host that asks for a certificate gets one, and the authority gets few orders whatever crashes.

use std::time::Duration;

use orch_api::wire::ingress::{Record, Subject};
use orch_api::{Certificate, CertificateIssuer, ObjectKey, Tls};

use super::facts::{Check, Scene};
use crate::clock::{WallClock, seconds};
use crate::host::Instance;
use crate::ingress::{Order, Stage};
use crate::situation::{Coverage, Situation};
use crate::violation::{Invariant, Verdict};

/// The shortest pause after a host's second order, less the longest that an order is held up on its way.
const PAUSE: Duration = seconds(60 - 10);

#[derive(Default)]
pub(super) struct Certificates {
    pub(super) coverage: Coverage,
}

impl Check for Certificates {
    fn look(&mut self, _: &[Instance], scene: &Scene) -> Verdict {
        let world = scene.world;
        let orders = &world.ingress.authority.orders;
        // What was ordered is forgotten with a snapshot, and pauses go by the wall clock.
        let keeps_count = !world.plane.store.has_lost_writes && !world.causes.has_clock_stepped;
        let is_faultless = world.causes.faults_end.is_zero();
        for (place, Order { host, at, stage }) in orders.iter().enumerate() {
            let earlier = Vec::from_iter(orders[..place].iter().filter(|order| order.host == *host));
            let is_allowed = match earlier[..] {
                [] => true,
                [_] => !is_faultless,
                [.., before_last, _] => *at >= before_last.at + PAUSE,
            };
            Invariant::OrdersAreFew.require(is_allowed || !keeps_count, || {
                let times = Vec::from_iter(earlier.iter().map(|order| order.at));
                format!("{host} is ordered at {at:?}, and was at {times:?}")
            })?;
            Invariant::HostsGetCertificates.require(!(is_faultless && matches!(stage, Stage::Invalid)), || {
                format!("the authority checks {host} before every proxy has the answer")
            })?;
            if matches!(stage, Stage::Signed(..)) {
                self.coverage.reach(Situation::CertificateIsIssued);
                if !earlier.is_empty() {
                    self.coverage.reach(Situation::CertificateTakesAnotherOrder);
                }
            }
        }
        Ok(())
    }
}

/// Call this only once the proxies have what they are due.
pub(super) fn check_settled_certificates(scene: &Scene) -> Verdict {
    let (ingress, store) = (&scene.world.ingress, &scene.world.plane.store);
    let has_issuer = store.all::<CertificateIssuer>().next().is_some();
    let Some(proxy) = ingress.proxies.first().filter(|_| has_issuer) else {
        return Ok(());
    };
    let routes = proxy.jobs().flat_map(|(_, job)| &job.routes);
    for declared in routes.filter(|declared| declared.is_standing && declared.route.tls == Tls::Auto) {
        let host = &declared.route.host;
        let has_one = matches!(
            proxy.records.get(&Subject::Secret(Certificate::secret_of(host))),
            Some(Record::KeyPair(pair)) if ingress.authority.examine(host, pair).is_some()
        );
        let status = store.get::<Certificate>(&ObjectKey::global(host)).map(|it| &it.status);
        // The pause after a second failure outlasts a history, and so may one that was timed by a wrong clock.
        let wall = WallClock::default().at(scene.now);
        let is_stepped = scene.world.causes.has_clock_stepped;
        let pauses = status.is_some_and(|it| it.retry_at > Some(wall) && (it.orders >= 2 || is_stepped));
        let lacks_account = is_stepped
            && store
                .all::<CertificateIssuer>()
                .any(|it| it.status.retry_at > Some(wall));
        Invariant::HostsGetCertificates.require(has_one || pauses || lacks_account, || {
            format!("{host} has no certificate: {status:?}")
        })?;
    }
    Ok(())
}
