//! Puts what the proxies say together with what is stored.

use std::collections::BTreeMap;

use orch_api::wire::ingress::{Answers, Overview, RouteStatus, Tally, TrialResult};
use orch_api::{ObjectKey, Time};
use orch_state::State;

use crate::problems::Examination;
use crate::routing::Routing;

/// Of all routes, or of one job's.
pub fn overview(routing: &Routing, state: &State, job: Option<&ObjectKey>, answers: Answers, now: Time) -> Overview {
    let mut traffic = BTreeMap::<_, Tally>::new();
    let mut trials = BTreeMap::<_, TrialResult>::new();
    for answer in &answers.answers {
        for (job, route, tally) in &answer.traffic {
            *traffic.entry((job, route)).or_default() += *tally;
        }
        for trial in &answer.trials {
            let sum = trials.entry((&trial.job, &trial.group, trial.version, trial.run));
            sum.and_modify(|sum| {
                sum.canaries += trial.canaries;
                sum.others += trial.others;
                sum.sent = sum.sent.saturating_add(trial.sent);
            })
            .or_insert_with(|| trial.clone());
        }
    }
    let examination = Examination::new(routing, state, &answers, now);
    let mut routes = Vec::new();
    for (key, job) in routing.jobs(job) {
        let mut instances = BTreeMap::<_, u32>::new();
        for route in routing
            .instances_of(key)
            .flat_map(|it| &it.offers)
            .flat_map(|it| &it.routes)
        {
            *instances.entry(route).or_default() += 1;
        }
        for declared in job
            .routes
            .iter()
            .filter(|it| it.is_standing || instances.contains_key(&it.route))
        {
            let route = &declared.route;
            let mut status = RouteStatus {
                job: key.clone(),
                service: declared.service.clone(),
                route: route.clone(),
                instances: instances.get(route).copied().unwrap_or_default(),
                traffic: traffic.get(&(key, &route.to_string())).copied().unwrap_or_default(),
                ..RouteStatus::default()
            };
            examination.examine(&mut status);
            routes.push(status);
        }
    }
    Overview {
        proxies: answers.answers.iter().map(|answer| answer.proxy.clone()).collect(),
        is_partial: answers.is_partial,
        routes,
        trials: trials.into_values().collect(),
    }
}
