//! Jobs from a seed.

use orch_api::{JobSpec, JobType, ObjectKey};
use serde_json::{Value, json};

use super::group::{GroupBuilder, PLUGIN};
use crate::feature::{Dice, Feature, Features, pick};

#[derive(Clone, Debug)]
pub(crate) struct JobPlan {
    /// Its name has no hyphen, by which a launch is told from its job.
    pub(crate) key: ObjectKey,
    pub(crate) seed: u64,
    /// A job that it may depend on, or avoid.
    pub(crate) other: Option<&'static str>,
}

impl JobPlan {
    /// As a person would write it.
    pub(crate) fn manifest(&self, features: &Features) -> Value {
        let dice = Dice {
            seed: self.seed,
            features,
        };
        let job_type = job_type(dice);
        let mut spec = json!({"type": job_type});
        if let Some(mut random) = dice.roll(Feature::Priorities) {
            spec["priority"] = pick(&mut random, &[20, 50, 80, 90]).into();
        }
        if let Some(other) = self.other
            && dice.roll(Feature::Dependencies).is_some()
        {
            spec["dependsOn"] = json!([{"job": other}]);
        }
        if job_type.is_batch()
            && let Some(mut random) = dice.roll(Feature::Periodic)
        {
            spec["periodic"] = json!({
                "schedules": [pick(&mut random, &["*/10 * * * * *", "*/15 * * * * *"])],
                "timeZone": pick(&mut random, &["UTC", "Europe/Berlin"]),
                "overlap": pick(&mut random, &["forbid", "allow", "replace"]),
                "missed": pick(&mut random, &["runOnce", "skip"]),
            });
        }
        if dice
            .roll(Feature::Details)
            .is_some_and(|mut random| random.u8(..8) == 0)
        {
            spec["stopped"] = true.into();
        }
        let names = if dice.roll(Feature::SeveralGroups).is_some() {
            &["main", "extra"][..]
        } else {
            &["main"]
        };
        let group = |(name, number)| GroupBuilder::build(dice.part(number), job_type, &self.key.name, name, self.other);
        spec["groups"] = names.iter().copied().zip(0..).map(group).collect();
        spec
    }

    pub(crate) fn spec(&self, features: &Features) -> JobSpec {
        serde_json::from_value(self.manifest(features)).expect("the generator writes what a job can hold")
    }
}

fn job_type(dice: Dice) -> JobType {
    let types = [
        (Feature::Sysbatch, JobType::Sysbatch),
        (Feature::System, JobType::System),
        (Feature::Batch, JobType::Batch),
        (Feature::Periodic, JobType::Batch),
    ];
    let is_rolled =
        |(feature, _): &(Feature, JobType)| dice.part(9).roll(*feature).is_some_and(|mut random| random.u8(..4) > 0);
    types
        .into_iter()
        .find(is_rolled)
        .map_or(JobType::Service, |(_, job_type)| job_type)
}

/// The jobs of a CSI plugin, by name: one for both of its services, or one for each.
pub(crate) fn csi_plugin(random: &mut fastrand::Rng) -> Vec<(&'static str, Value)> {
    let job = |job_type: &str, plugin_type: &str| {
        let task = json!({"name": "main", "command": ["works"], "csiPlugin": {"id": PLUGIN, "type": plugin_type}, "resources": {"cpu": "250m"}});
        let reschedule = json!({"delay": "1s", "maxDelay": "4s"});
        json!({"type": job_type, "priority": 10, "groups": [{"name": "main", "reschedule": reschedule, "tasks": [task]}]})
    };
    if random.u8(..4) > 0 {
        return vec![("disks", job("system", "monolith"))];
    }
    let mut controller = job("service", "controller");
    let task = &mut controller["groups"][0]["tasks"][0];
    task["image"] = "disks:1".into();
    task["csiPlugin"]["mountDir"] = "/plugin".into();
    vec![("disks", job("system", "node")), ("attacher", controller)]
}
