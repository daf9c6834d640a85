//! The order in which objects are written.
//!
//! The scheduler acts on a job as soon as it is stored. So what the job reads or waits for is written first: a job
//! that came before its migration would find the previous one complete, and roll out.

use std::collections::BTreeMap;

use orch_api::{ApplyOrder, Kind, ObjectKey};
use serde_json::Value;

/// What decides when an item is written.
pub struct Planned<'a> {
    pub kind: Kind,
    /// With the namespace filled in.
    pub key: ObjectKey,
    pub json: &'a Value,
}

/// Namespaces, then all else but jobs, then each job after those of its `dependsOn` that are among the items.
///
/// The items of one wave keep their order, and may be written at once. Jobs in or behind a cycle come last, for the
/// server to refuse.
pub fn waves<T>(items: Vec<T>, object_of: impl Fn(&T) -> Planned) -> Vec<Vec<T>> {
    const FIRST_JOBS: usize = 2;
    let objects: Vec<_> = items.iter().map(object_of).collect();
    let jobs = objects
        .iter()
        .enumerate()
        .filter(|(_, object)| object.kind.info().apply_order == ApplyOrder::Last);
    let places: BTreeMap<_, _> = jobs.clone().map(|(index, job)| (&job.key, index)).collect();
    let mut awaited = vec![0_usize; items.len()];
    let mut dependents = vec![Vec::new(); items.len()];
    for (index, Planned { key, json, .. }) in jobs.clone() {
        let names = json["spec"]["dependsOn"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|one| one["job"].as_str());
        for dependency in names.filter_map(|name| places.get(&ObjectKey::new(&key.namespace, name))) {
            awaited[index] += 1;
            dependents[*dependency].push(index);
        }
    }
    let rank = |object: &Planned| match object.kind.info().apply_order {
        ApplyOrder::First => 0,
        ApplyOrder::Middle => 1,
        ApplyOrder::Last => usize::MAX,
    };
    let mut ranks: Vec<_> = objects.iter().map(rank).collect();
    let mut free: Vec<_> = jobs
        .map(|(index, _)| index)
        .filter(|index| awaited[*index] == 0)
        .collect();
    let mut rank = FIRST_JOBS;
    while !free.is_empty() {
        for index in std::mem::take(&mut free) {
            ranks[index] = rank;
            for &dependent in &dependents[index] {
                awaited[dependent] -= 1;
                if awaited[dependent] == 0 {
                    free.push(dependent);
                }
            }
        }
        rank += 1;
    }
    let mut waves = BTreeMap::<_, Vec<_>>::new();
    for (rank, item) in ranks.into_iter().zip(items) {
        waves.entry(rank).or_default().push(item);
    }
    waves.into_values().collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_job_comes_after_what_it_reads_and_waits_for() {
        // `NAMESPACE/JOB:DEPENDENCY,...`, or the plural of another kind.
        for (given, wanted) in [
            (
                "a/web secrets namespaces configmaps",
                "namespaces | secrets configmaps | web",
            ),
            ("a/web:db,migrate a/migrate:db a/db a/other", "db other | migrate | web"),
            ("a/web:absent,db b/db", "web db"),
            ("a/web:db,db a/db", "db | web"),
            ("a/web:hen a/hen:egg a/egg:hen a/db", "db | web hen egg"),
        ] {
            let items = given.split(' ').map(|word| match word.split_once('/') {
                Some((namespace, job)) => {
                    let (name, names) = job.split_once(':').unwrap_or((job, ""));
                    let dependencies = Vec::from_iter(names.split_terminator(',').map(|name| json!({"job": name})));
                    (
                        Kind::Job,
                        ObjectKey::new(namespace, name),
                        json!({"spec": {"dependsOn": dependencies}}),
                    )
                }
                None => (Kind::from_plural(word).unwrap(), ObjectKey::new("a", word), Value::Null),
            });
            let waves = waves(items.collect(), |(kind, key, json)| Planned {
                kind: *kind,
                key: key.clone(),
                json,
            });
            let names = waves
                .iter()
                .map(|wave| Vec::from_iter(wave.iter().map(|(_, key, _)| &*key.name)).join(" "));
            assert_eq!(Vec::from_iter(names).join(" | "), wanted, "{given}");
        }
    }
}
