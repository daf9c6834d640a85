//! Says what keeps a route from working, or soon will.

use std::collections::BTreeMap;

use orch_api::wire::ingress::{Answer, Answers, RouteStatus, Validity};
use orch_api::{Certificate, CertificateIssuer, Job, ObjectKey, Time, Tls};
use orch_state::State;

use crate::routing::Routing;

const NO_PROXY: &str =
    "no proxy is running, or the API refuses their token; an administrator can install or mend the ingress";

pub(crate) struct Examination<'a> {
    routing: &'a Routing,
    state: &'a State,
    answers: &'a Answers,
    issuer: Option<CertificateIssuer>,
    validities: BTreeMap<&'a ObjectKey, &'a Validity>,
    now: Time,
}

impl<'a> Examination<'a> {
    pub(crate) fn new(routing: &'a Routing, state: &'a State, answers: &'a Answers, now: Time) -> Self {
        let certificates = answers.answers.iter().flat_map(|answer| &answer.certificates);
        Self {
            routing,
            state,
            answers,
            issuer: CertificateIssuer::in_use(&state.objects()).cloned(),
            validities: certificates.map(|(secret, validity)| (secret, validity)).collect(),
            now,
        }
    }

    pub(crate) fn examine(&self, status: &mut RouteStatus) {
        self.examine_proxies(status);
        let answers = &self.answers.answers;
        let needs_none = !answers.is_empty() && answers.iter().all(|answer| answer.proxy.is_local);
        if let Some(secret) = status.route.secret(&status.job.namespace).filter(|_| !needs_none) {
            self.examine_certificate(status, &secret);
        }
        if status.instances == 0 && status.problems.is_empty() && self.should_have_instances(status) {
            status
                .problems
                .push("no instance is ready and listens on the service's port".into());
        }
    }

    fn should_have_instances(&self, status: &RouteStatus) -> bool {
        let job = self.state.object::<Job>(&status.job);
        let job = job.filter(|job| !job.spec.stopped && !job.spec.r#type.is_batch());
        let mut groups = job.iter().flat_map(|job| &job.spec.groups);
        groups.any(|group| group.count > 0 && group.routes(&status.job).any(|(_, route)| route == status.route))
    }

    fn examine_proxies(&self, RouteStatus { route, problems, .. }: &mut RouteStatus) {
        let answers = &self.answers.answers;
        let listens = |Answer { proxy, .. }: &Answer| match route.port {
            Some(port) => proxy.tcp.iter().any(|address| address.port() == port),
            None if route.tls == Tls::None || proxy.is_local => proxy.http.is_some(),
            None => proxy.https.is_some(),
        };
        if !answers.iter().any(listens) && !self.answers.is_partial {
            problems.push(match route.port {
                _ if answers.is_empty() => NO_PROXY.into(),
                Some(port) => format!("no proxy listens on the port {port}; an administrator can add it with --tcp"),
                None if route.tls == Tls::None => "no proxy has --http, so it needs tls".into(),
                None => "no proxy has --https".into(),
            });
        }
        let shown = route.to_string();
        if let Some(answer) = answers.iter().find(|it| listens(it) && it.unreachable.contains(&shown)) {
            problems.push(format!(
                "the proxy {} is not on a node of the service network, and the port has publish: false",
                answer.proxy.name
            ));
        }
    }

    fn examine_certificate(&self, status: &mut RouteStatus, secret: &ObjectKey) {
        let is_auto = status.route.tls == Tls::Auto;
        let certificate = self.state.object::<Certificate>(&ObjectKey::global(&status.route.host));
        let certificate = certificate.filter(|_| is_auto).map(|it| it.status).unwrap_or_default();
        let obstacle = match &self.issuer {
            _ if !is_auto => None,
            None => Some("there is no CertificateIssuer".into()),
            Some(issuer) if !issuer.status.message.is_empty() => Some(format!(
                "the CertificateIssuer {} says: {}",
                issuer.metadata.name, issuer.status.message
            )),
            Some(_) if certificate.message.is_empty() => None,
            Some(_) => Some(
                match certificate
                    .retry_at
                    .filter(|at| *at > self.now && certificate.order.is_none())
                {
                    Some(at) => format!("{}; the next try is at {}", certificate.message, at.whole_seconds()),
                    None => certificate.message.clone(),
                },
            ),
        };
        let validity = self.validities.get(secret);
        let served = validity.and_then(|it| it.not_before.zip(it.not_after));
        let life = served.or(certificate.issued.as_ref().map(|it| (it.not_before, it.not_after)));
        status.expires_at = life.map(|(_, not_after)| not_after);

        let fault = match validity {
            _ if !self.routing.has_key_pair(secret) && is_auto => {
                let progress = match certificate.order {
                    Some(_) => "an order is under way",
                    None => "the certificates controller has yet to order it",
                };
                Some(format!(
                    "it waits for its certificate: {}",
                    obstacle.as_deref().unwrap_or(progress)
                ))
            }
            _ if !self.routing.has_key_pair(secret) => {
                Some(format!("there is no Secret {} with tls.crt and tls.key", secret.name))
            }
            Some(it) if !it.problem.is_empty() => Some(format!("the Secret {}: {}", secret.name, it.problem)),
            _ => None,
        };
        match fault {
            Some(fault) if served.is_none() => return status.problems.push(fault),
            Some(fault) => status
                .warnings
                .push(format!("the proxies keep an earlier certificate, as {fault}")),
            None => {}
        }
        if validity.is_some_and(|it| it.uncovered.contains(&status.route.host)) {
            status.problems.push(format!(
                "the certificate in the Secret {} is for other hosts",
                secret.name
            ));
        }
        let Some((not_before, not_after)) = life else { return };
        let cause = obstacle.as_ref().map(|cause| format!("; {cause}")).unwrap_or_default();
        if not_after <= self.now {
            status
                .problems
                .push(format!("its certificate expired at {not_after}{cause}"));
        } else if Certificate::is_running_out(not_before, not_after, self.now) || obstacle.is_some() {
            status
                .warnings
                .push(format!("its certificate expires at {not_after}{cause}"));
        }
    }
}
