//! What is said of a job's routes, their certificates, and the requests that its canaries get.

use orch_api::wire::ingress::{Overview, RouteStatus, Tally, TrialResult};
use orch_api::{Job, RolloutState, Time, age};

use crate::job_state::JobState;
use crate::why::DETAIL;

pub const PARTIAL: &str = "Not every proxy has answered or is up to date, so traffic and problems may be missing.";
const MOST_SHOWN: usize = 20;

/// The most pressing first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum RouteState {
    Broken,
    /// It will break, unless someone acts.
    AtRisk,
    /// No proxy has answered, though there may be some.
    Unknown,
    NoInstance,
    Serving,
}

impl RouteState {
    pub fn of(status: &RouteStatus, overview: &Overview) -> Self {
        if !status.problems.is_empty() {
            Self::Broken
        } else if !status.warnings.is_empty() {
            Self::AtRisk
        } else if overview.proxies.is_empty() {
            Self::Unknown
        } else if status.instances == 0 {
            Self::NoInstance
        } else {
            Self::Serving
        }
    }
}

pub fn has_any(job: &Job) -> bool {
    job.spec.groups.iter().any(|group| group.has_routes())
}

/// Its problems, and then its warnings.
pub fn remarks(status: &RouteStatus) -> impl Iterator<Item = &str> {
    status.problems.iter().chain(&status.warnings).map(String::as_str)
}

/// Such as `in 89d` or `2h ago`.
pub fn expiry(at: Time, now: Time) -> String {
    if at > now {
        format!("in {}", age(Some(now), at))
    } else {
        format!("{} ago", age(Some(at), now))
    }
}

/// `lines` are what [`crate::why::explain`] says, and `overview` is about this job alone. A job that nobody can reach
/// is not called ready.
pub fn added_to(mut lines: Vec<String>, job: &Job, overview: &Overview, now: Time) -> Vec<String> {
    if job.spec.stopped {
        return lines;
    }
    let mut routes = Vec::from_iter(&overview.routes);
    routes.sort_by_key(|status| RouteState::of(status, overview));
    if matches!(JobState::of(job), JobState::Settled(_))
        && !job.spec.r#type.is_batch()
        && let (Some(verdict), Some(worst)) = (lines.first_mut(), routes.first())
    {
        let name = &job.metadata.name;
        let route = &worst.route;
        match RouteState::of(worst, overview) {
            RouteState::Broken => *verdict = format!("{name} runs, but {route} does not work."),
            RouteState::AtRisk => *verdict = format!("{name} is ready, but {route} needs attention."),
            RouteState::Unknown => *verdict = format!("{name} runs, but no proxy says whether {route} works."),
            RouteState::NoInstance | RouteState::Serving => {}
        }
    }
    let trials = overview.trials.iter().filter(|trial| is_under_way(trial, job));
    lines.extend(trials.map(|trial| {
        format!(
            "The canaries of {} have had {}, and the other instances {}.",
            trial.group,
            requests(trial.canaries),
            requests(trial.others)
        )
    }));
    for status in routes.iter().take(MOST_SHOWN) {
        lines.push(summary(status, now));
        lines.extend(remarks(status).map(|remark| format!("{DETAIL}{remark}")));
    }
    if routes.len() > MOST_SHOWN {
        let describe = crate::command("describe job", job);
        lines.push(format!("{describe} lists all its {} routes.", routes.len()));
    }
    lines.extend(overview.is_partial.then(|| PARTIAL.into()));
    lines
}

/// A rollout that has failed gives its own figures, which later requests must not contradict.
fn is_under_way(trial: &TrialResult, job: &Job) -> bool {
    let rollout = job.status.group(&trial.group).and_then(|group| group.rollout.as_ref());
    rollout.is_some_and(|rollout| {
        rollout.canaries > 0
            && (rollout.version, rollout.run) == (trial.version, trial.run)
            && !matches!(rollout.state, RolloutState::Failed | RolloutState::Reverted)
    })
}

fn summary(status: &RouteStatus, now: Time) -> String {
    let instances = counted(status.instances.into(), "instance");
    let traffic = requests(status.traffic);
    let mut line = format!("Route {}: {instances}, {traffic} in the last minute", status.route);
    if let Some(at) = status.expires_at.filter(|at| *at > now) {
        line += &format!("; its certificate expires {}", expiry(at, now));
    }
    line
}

fn requests(Tally { requests, errors }: Tally) -> String {
    match errors {
        0 => counted(requests, "request"),
        _ => format!("{} with {}", counted(requests, "request"), counted(errors, "error")),
    }
}

fn counted(count: u64, noun: &str) -> String {
    match count {
        0 => format!("no {noun}"),
        1 => format!("1 {noun}"),
        _ => format!("{count} {noun}s"),
    }
}

#[cfg(test)]
mod tests {
    use orch_api::ConditionType;
    use serde_json::{Value, json};

    use super::*;

    fn ready_job(rollout: Value) -> Job {
        let job = json!({
            "metadata": {"name": "shop", "namespace": "default"},
            "status": {"groups": [{"name": "web", "rollout": rollout}]},
        });
        let mut job: Job = serde_json::from_value(job).unwrap();
        let conditions = &mut job.status.conditions;
        conditions.set(ConditionType::Ready, true, "", "", Time::default());
        job
    }

    fn said(job: &Job, overview: Value) -> Vec<String> {
        let overview = serde_json::from_value(overview).unwrap();
        added_to(vec!["shop is ready.".into()], job, &overview, Time::default())
    }

    #[test]
    fn the_worst_route_decides_the_verdict() {
        let job = ready_job(Value::Null);
        let good = json!({
            "route": {"host": "a.example", "tls": "auto"}, "instances": 2, "traffic": {"requests": 9, "errors": 1},
            "expiresAt": "1970-03-01T00:00:00Z",
        });
        let other = |field: &str| json!({"route": {"host": "b.example"}, field: ["it is so"]});
        let behind_proxy = |routes: Value| said(&job, json!({"proxies": [{}], "routes": routes}));
        let of_good = "Route https://a.example: 2 instances, 9 requests with 1 error in the last minute; \
            its certificate expires in 59d";
        assert_eq!(behind_proxy(json!([good])), ["shop is ready.", of_good]);
        assert_eq!(
            behind_proxy(json!([good, other("problems")])),
            [
                "shop runs, but http://b.example does not work.",
                "Route http://b.example: no instance, no request in the last minute",
                "  - it is so",
                of_good,
            ]
        );
        assert_eq!(
            behind_proxy(json!([good, other("warnings")]))[0],
            "shop is ready, but http://b.example needs attention."
        );
        assert_eq!(
            said(&job, json!({"isPartial": true, "routes": [good]})),
            [
                "shop runs, but no proxy says whether https://a.example works.",
                of_good,
                PARTIAL
            ]
        );

        let mut many = vec![good; 30];
        many.push(other("problems"));
        let lines = behind_proxy(json!(many));
        assert_eq!((lines.len(), lines[2].as_str()), (MOST_SHOWN + 3, "  - it is so"));
        let mut stopped = job.clone();
        stopped.spec.stopped = true;
        assert_eq!(said(&stopped, json!({"routes": many})).len(), 1);
    }

    #[test]
    fn only_the_canaries_that_are_being_tried_show_their_traffic() {
        let trial = json!({
            "group": "web", "version": 2, "canaries": {"requests": 40, "errors": 2}, "others": {"requests": 400},
        });
        let figures = "The canaries of web have had 40 requests with 2 errors, and the other instances 400 requests.";
        for (version, canaries, state, expected) in [
            (2, 1, "Progressing", Some(figures)),
            (2, 1, "AwaitingPromotion", Some(figures)),
            (2, 0, "Progressing", None),
            (2, 1, "Failed", None),
            (3, 1, "Progressing", None),
        ] {
            let job = ready_job(json!({"version": version, "canaries": canaries, "state": state}));
            let lines = said(&job, json!({"trials": [trial]}));
            assert_eq!(
                lines.get(1).map(String::as_str),
                expected,
                "{version} {canaries} {state}"
            );
        }
    }
}
