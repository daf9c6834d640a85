//! A field that the scheduler would ignore is refused.

use super::harness::*;

#[test]
fn a_field_is_refused_where_it_would_do_nothing() {
    use JobType::*;
    type Case = (&'static str, fn(&mut Group), &'static [JobType]);
    let cases: [Case; 9] = [
        ("parallelism", |group| group.parallelism = Some(1), &[Batch, Sysbatch]),
        ("parallelism", |group| group.parallelism = Some(0), &[]),
        (
            "timeout",
            |group| group.timeout = Some(Span::seconds(1)),
            &[Batch, Sysbatch],
        ),
        ("count", |group| group.count = 2, &[Service, Batch]),
        ("distinctNodes", |group| group.distinct_nodes = true, &[Service, Batch]),
        ("drain", |group| group.drain.max_parallel = 2, &[Service]),
        ("update", |group| group.update.max_parallel = 2, &[Service, System]),
        ("update", |group| group.update.canaries = 1, &[Service]),
        (
            "update.canaries",
            |group| {
                group.update.canaries = 1;
                group.disconnect.replace = false;
            },
            &[],
        ),
    ];
    for (field, change, allowed) in cases {
        for r#type in [Service, Batch, System, Sysbatch] {
            let mut job = job("j", 1);
            job.spec.r#type = r#type;
            change(&mut job.spec.groups[0]);
            let mut problems = Problems::default();
            job.validate(&mut problems);
            let is_refused = format!("{problems:?}").contains(&format!("\"spec.groups[0].{field}"));
            assert_eq!(is_refused, !allowed.contains(&r#type), "{field} in {type:?}");
        }
    }
}
