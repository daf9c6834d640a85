//! What to wait for, and whether an object is there.

use std::str::FromStr;

use orch_api::Kind;
use serde_json::Value;

use super::json_path::JsonPath;
use crate::{CliError, text};

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Goal {
    Deleted,
    Condition {
        name: String,
        status: &'static str,
    },
    /// Without a value, that the field exists.
    Field {
        path: JsonPath,
        value: Option<String>,
    },
}

/// With the state that the object is in instead.
#[derive(Debug, PartialEq)]
pub(super) enum Verdict {
    Met,
    NotYet(String),
    Never(String),
}

impl FromStr for Goal {
    type Err = String;

    fn from_str(typed: &str) -> Result<Self, String> {
        let (word, rest) = typed.split_once('=').unwrap_or((typed, ""));
        match word.to_lowercase().as_str() {
            "delete" if rest.is_empty() => Ok(Self::Deleted),
            "condition" if !rest.is_empty() => {
                let (name, status) = rest.split_once('=').unwrap_or((rest, "True"));
                let status = ["True", "False"]
                    .into_iter()
                    .find(|known| known.eq_ignore_ascii_case(status));
                Ok(Self::Condition {
                    name: name.into(),
                    status: status.ok_or("a condition is either True or False")?,
                })
            }
            "jsonpath" => {
                let quotes = ['\'', '"'];
                let (path, value) = match rest.split_once('}') {
                    Some((path, after)) => (path, after.trim_start_matches(quotes)),
                    None => rest.split_at(rest.find('=').unwrap_or(rest.len())),
                };
                let path = path.trim_start_matches(quotes).trim_start_matches('{').parse()?;
                match value.strip_prefix('=') {
                    None if !value.is_empty() => Err("write =VALUE after the path, or nothing".into()),
                    value => Ok(Self::Field {
                        path,
                        value: value.map(|value| value.trim_matches(quotes).into()),
                    }),
                }
            }
            _ => Err("write condition=Ready, delete, or jsonpath='{.status.phase}'=Running".into()),
        }
    }
}

impl Goal {
    /// Refuses a wait that could only time out.
    pub(super) fn check_possible(&self, kind: Kind) -> Result<(), CliError> {
        let has_conditions = || {
            kind.schema()
                .pointer("/properties/status/properties/conditions")
                .is_some()
        };
        if matches!(self, Self::Condition { .. }) && !has_conditions() {
            let advice = "wait for a field, as in --for=jsonpath='{.status.phase}'=VALUE";
            return Err(CliError::Usage(format!(
                "{} have no conditions; {advice}",
                kind.info().plural
            )));
        }
        Ok(())
    }

    pub(super) fn judge(&self, object: &Value) -> Verdict {
        match self {
            Self::Deleted if object["metadata"]["deletionTimestamp"].is_string() => {
                Verdict::NotYet("it is marked for deletion, and goes when its work has stopped".into())
            }
            Self::Deleted => Verdict::NotYet("it still exists".into()),
            Self::Condition { name, status } => judge_condition(object, name, status),
            Self::Field { path, value } => {
                let found: Vec<_> = path.find(object).into_iter().map(text::of_value).collect();
                if found.is_empty() {
                    Verdict::NotYet(format!("{path} is not set"))
                } else if value
                    .as_ref()
                    .is_none_or(|wanted| found.iter().all(|value| value == wanted))
                {
                    Verdict::Met
                } else {
                    Verdict::NotYet(format!("{path} is {}", found.join(", ")))
                }
            }
        }
    }
}

fn judge_condition(object: &Value, name: &str, status: &str) -> Verdict {
    let generations = object["status"]["observedGeneration"]
        .as_u64()
        .zip(object["metadata"]["generation"].as_u64());
    if let Some((observed, latest)) = generations.filter(|(observed, latest)| observed < latest) {
        return Verdict::NotYet(format!(
            "the scheduler has seen generation {observed}, not yet {latest}"
        ));
    }
    let conditions = object["status"]["conditions"].as_array().map_or(&[][..], Vec::as_slice);
    let find = |name: &str| {
        conditions
            .iter()
            .find(|one| text::of_value(&one["type"]).eq_ignore_ascii_case(name))
    };
    let failed = find("Failed").filter(|failed| failed["status"] == "True");
    match (find(name), failed) {
        (Some(condition), _) if condition["status"] == status => Verdict::Met,
        (_, Some(failed)) if name.eq_ignore_ascii_case("Complete") && status == "True" => {
            Verdict::Never(describe(failed))
        }
        (Some(condition), _) => Verdict::NotYet(describe(condition)),
        (None, _) => {
            let others = conditions
                .iter()
                .map(|condition| format!(", and {}", describe(condition)));
            Verdict::NotYet(format!("it has no condition {name}{}", others.collect::<String>()))
        }
    }
}

fn describe(condition: &Value) -> String {
    let part = |name: &str| condition[name].as_str().unwrap_or_default();
    let why: Vec<_> = [part("reason"), part("message")]
        .into_iter()
        .filter(|part| !part.is_empty())
        .collect();
    let why = if why.is_empty() {
        String::new()
    } else {
        format!(" ({})", why.join(": "))
    };
    format!("{} is {}{why}", part("type"), part("status"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn job(generation: u64) -> Value {
        let conditions = json!([
            {"type": "Ready", "status": "False", "reason": "Failed", "message": "no luck"},
            {"type": "Failed", "status": "True"},
        ]);
        json!({
            "metadata": {"generation": generation, "labels": {"orch.dev/job": "a"}},
            "status": {"observedGeneration": 2, "running": 3, "conditions": conditions},
        })
    }

    #[test]
    fn goals_are_judged_and_say_what_the_state_was() {
        let not_yet = |state: &str| Verdict::NotYet(state.into());
        for (goal, generation, verdict) in [
            ("condition=failed", 2, Verdict::Met),
            ("condition=Ready=false", 2, Verdict::Met),
            (
                "condition=Failed",
                3,
                not_yet("the scheduler has seen generation 2, not yet 3"),
            ),
            ("condition=Ready", 2, not_yet("Ready is False (Failed: no luck)")),
            ("condition=Complete", 2, Verdict::Never("Failed is True".into())),
            ("jsonpath={.status.running}=3", 2, Verdict::Met),
            ("jsonpath='{.status.running}'=4", 2, not_yet(".status.running is 3")),
            ("jsonpath=.status.running=3", 2, Verdict::Met),
            ("jsonpath={.status.placed}", 2, not_yet(".status.placed is not set")),
            ("jsonpath={.status.conditions[-1].type}=Failed", 2, Verdict::Met),
            (
                "jsonpath={.status.conditions[*].status}=True",
                2,
                not_yet(".status.conditions[*].status is False, True"),
            ),
            (
                "jsonpath={.status.conditions[?(@.type==\"Ready\")].reason}=Failed",
                2,
                Verdict::Met,
            ),
            ("jsonpath={.metadata.labels.orch\\.dev/job}=a", 2, Verdict::Met),
            ("jsonpath={.metadata.labels['orch.dev/job']}=a", 2, Verdict::Met),
        ] {
            assert_eq!(goal.parse::<Goal>().unwrap().judge(&job(generation)), verdict, "{goal}");
        }
    }

    #[test]
    fn malformed_goals_are_refused() {
        for goal in [
            "",
            "Ready",
            "condition=",
            "condition=A=maybe",
            "jsonpath=",
            "jsonpath={.a[}",
            "jsonpath={..a}",
        ] {
            assert!(goal.parse::<Goal>().is_err(), "{goal}");
        }
        assert!(
            "condition=Ready"
                .parse::<Goal>()
                .unwrap()
                .check_possible(Kind::Allocation)
                .is_err()
        );
        assert!(
            "condition=Ready"
                .parse::<Goal>()
                .unwrap()
                .check_possible(Kind::Node)
                .is_ok()
        );
    }
}
