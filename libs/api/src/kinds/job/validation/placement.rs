//! Validates where a group may run.

use crate::syntax::is_label_key;
use crate::{Constraint, Group, JobType, Matcher, Node, Operator, Problems, Span};

pub(super) fn validate(group: &Group, path: &str, problems: &mut Problems) {
    for (path, constraint) in problems.each(path, "constraints", &group.constraints) {
        validate_constraint(constraint, &path, problems);
    }
    for (path, affinity) in problems.each(path, "affinities", &group.affinities) {
        validate_constraint(&affinity.condition(), &path, problems);
        let is_weighty = (1..=100).contains(&affinity.weight.unsigned_abs());
        problems.require(
            is_weighty,
            format_args!("{path}.weight"),
            "must be -100 to 100, but not 0",
        );
    }
    for (path, spread) in problems.each(path, "spread", &group.spread) {
        validate_attribute(&spread.attribute, &path, problems);
    }
    for (path, toleration) in problems.each(path, "tolerations", &group.tolerations) {
        problems.require(
            is_label_key(&toleration.key),
            format_args!("{path}.key"),
            "must be the key of a taint",
        );
    }
    for (path, avoided) in problems.each(path, "avoid", &group.avoid) {
        problems.name(format_args!("{path}.job"), &avoided.job, 63, "-.");
    }
}

/// Refuses the fields that would do nothing in a job of this type.
pub(super) fn validate_for_type(group: &Group, job_type: JobType, path: &str, problems: &mut Problems) {
    let plain = Group::default();
    let mut refuse = |applies: bool, rule: &str, fields: &[(&str, bool)]| {
        for (field, is_given) in fields {
            problems.require(!(applies && *is_given), format_args!("{path}.{field}"), rule);
        }
    };
    let batch_only = [
        ("parallelism", group.parallelism.is_some()),
        ("timeout", group.timeout.is_some()),
    ];
    refuse(
        !job_type.is_batch(),
        "applies only to batch and sysbatch jobs",
        &batch_only,
    );
    let paced = [
        ("update", group.update != plain.update),
        ("drain", group.drain != plain.drain),
    ];
    refuse(
        job_type.is_batch(),
        "does not apply to batch work, which is replaced at once and may finish",
        &paced,
    );
    refuse(
        job_type.is_per_node(),
        "does not apply to a job that runs once on every eligible node",
        &[
            ("count", group.count != 1),
            ("update.canaries", group.update.canaries > 0),
            ("affinities", !group.affinities.is_empty()),
            ("spread", !group.spread.is_empty()),
            ("distinctNodes", group.distinct_nodes),
            ("drain", group.drain != plain.drain),
        ],
    );
    refuse(
        true,
        "must be at least 1",
        &[("parallelism", group.parallelism == Some(0))],
    );
    refuse(
        true,
        "must be longer than 0s",
        &[("timeout", group.timeout == Some(Span::default()))],
    );
}

fn validate_constraint(constraint: &Constraint, path: &str, problems: &mut Problems) {
    validate_attribute(&constraint.attribute, path, problems);
    let takes_list = matches!(
        constraint.operator,
        Operator::In | Operator::NotIn | Operator::ContainsAny
    );
    let takes_one = !takes_list && !matches!(constraint.operator, Operator::Exists | Operator::Absent);
    let mut check = |field: &str, is_taken: bool, is_empty: bool| {
        let rule = if is_taken {
            "is required with this operator"
        } else {
            "has no meaning with this operator"
        };
        problems.require(is_taken != is_empty, format_args!("{path}.{field}"), rule);
    };
    check("value", takes_one, constraint.value.is_empty());
    check("values", takes_list, constraint.values.is_empty());
    if let Err(problem) = Matcher::new(constraint) {
        problems.add(format_args!("{path}.value"), problem);
    }
}

fn validate_attribute(attribute: &str, path: &str, problems: &mut Problems) {
    let known = Node::ATTRIBUTES.contains(&attribute) || attribute.strip_prefix("labels.").is_some_and(is_label_key);
    let rule = format_args!(
        "{attribute:?} is not labels.KEY or one of: {}",
        Node::ATTRIBUTES.join(", ")
    );
    problems.require(known, format_args!("{path}.attribute"), rule);
}
