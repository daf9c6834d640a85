//! Work goes only to agents that understand it, and what they already run is left alone.

use super::harness::*;

impl Harness {
    fn set_agents(&mut self, versions: &[&str]) {
        for (index, version) in versions.iter().enumerate() {
            let agent = AgentInfo {
                version: version.to_string(),
                ..AgentInfo::default()
            };
            self.edit_node(index, |node| node.status.agent = Some(agent));
        }
    }

    fn of_agents(versions: &[&str], count: u32) -> Self {
        let mut harness = Self::new(&vec![4; versions.len()], count);
        harness.set_agents(versions);
        harness
    }
}

#[test]
fn only_what_agents_act_on_keeps_work_from_older_ones() {
    let mut plain = Harness::of_agents(&["0.1.0"], 1).with(|group| group.specimen_note = "x".into());
    assert_eq!(plain.settle(), "0@n0");

    let mut harness = Harness::of_agents(&["0.1.0", "", "0.2.0"], 5).with(|group| group.specimen = "x".into());
    assert_eq!(harness.settle(), "0@n2 1@n2 2@n2 3@n2");
    let why = &harness.ready("j").message;
    assert!(
        why.contains("2 have an agent older than 0.2.0, which `specimen` needs"),
        "{why}"
    );
    harness.set_agents(&["0.10.0"]);
    assert_eq!(harness.settle(), "4@n0");
}

#[test]
fn a_change_waits_for_the_agent_and_stops_nothing() {
    for (r#type, has_new_tasks, steps) in [
        (JobType::Service, false, "amend#0"),
        (JobType::System, false, "amend#0"),
        (JobType::Service, true, "0@n0"),
        (JobType::System, true, "stop#0"),
    ] {
        let case = format!("{type:?}, {has_new_tasks}");
        let mut harness = Harness::of_agents(&["0.1.0"], 1).of_type(r#type).running();
        harness.edit(|group| group.update.health_check = HealthCheck::Specimen);
        if has_new_tasks {
            harness.release("v2");
        }
        assert_eq!(harness.settle(), "", "{case}");
        let why = &harness.ready("j").message;
        assert!(
            why.contains("an agent older than 0.2.0") && !harness.blocked["j"].is_empty(),
            "{case}: {why}"
        );
        let status = &harness.jobs["j"].status.groups[0];
        assert!(
            status.updated == 0 && status.good_version < Some(harness.jobs["j"].metadata.generation),
            "{case}"
        );
        harness.set_agents(&["0.2.0"]);
        assert_eq!(harness.settle(), steps, "{case}");
    }
}

#[test]
fn a_job_for_every_node_says_which_are_too_old() {
    let mut harness = Harness::of_agents(&["0.1.0", "0.2.0"], 1).of_type(JobType::System);
    harness.edit(|group| group.specimen = "x".into());
    harness.run();
    assert_eq!(harness.commands(), "v1");
    let why = "1 of 2 not placed: 1 node has an agent older than 0.2.0, which `specimen` needs";
    assert_eq!(harness.ready("j").message, why);
}

#[test]
fn a_setting_moves_only_the_instances_whose_agents_are_too_old_and_can_wait_for_ever() {
    let mut harness = Harness::of_agents(&["0.1.0", "0.2.0"], 2)
        .with(|group| group.distinct_nodes = true)
        .running();
    harness.edit(|group| {
        group.specimen = "x".into();
        group.update.canaries = 1;
        group.update.auto_revert = true;
    });
    assert_eq!(harness.settle(), "amend#1");
    harness.now = harness.now + Span::seconds(86_400).0;
    assert_eq!(
        (harness.settle().as_str(), harness.state()),
        ("", RolloutState::Progressing)
    );
    harness.set_agents(&["0.1.0", "0.2.0", "0.2.0"]);
    assert_eq!(harness.settle(), "0@n2");
    assert_eq!((harness.run(), harness.state()), (2, RolloutState::Complete));
}

#[test]
fn an_instance_that_fails_meanwhile_comes_back_on_the_good_version() {
    for has_new_tasks in [false, true] {
        let mut harness = Harness::of_agents(&["0.1.0"], 1)
            .running()
            .with(|group| group.specimen = "x".into());
        if has_new_tasks {
            harness.release("v2");
        }
        assert_eq!(harness.report(0, Phase::Failed, WAITING), "");
        assert_eq!(harness.report(0, Phase::Failed, DUE), "stop#0 0@n0");
        assert_eq!(
            harness.allocations[1].spec.job_version,
            harness.allocations[0].spec.job_version
        );
    }
}

#[test]
fn work_leaves_an_agent_that_goes_back_but_batch_work_that_has_begun_ends_there() {
    for (r#type, steps) in [(JobType::Service, "0@n1"), (JobType::Batch, "")] {
        let harness = Harness::of_agents(&["0.2.0"], 1).of_type(r#type);
        let mut harness = harness.with(|group| group.specimen = "x".into()).running();
        harness.set_agents(&["0.1.0"]);
        harness.edit(|group| group.restart.attempts += 1);
        assert_eq!(harness.settle(), "");
        assert_eq!(harness.has_condition(ConditionType::Ready), r#type.is_batch());
        harness.set_agents(&["0.1.0", "0.2.0"]);
        assert_eq!(harness.settle(), steps);
    }
}

#[test]
fn an_agent_whose_node_was_deleted_is_given_no_new_setting() {
    let mut harness = Harness::of_agents(&["0.1.0"], 1).running();
    harness.capacity.set_node(&"n0".into(), None);
    harness.edit(|group| group.specimen = "x".into());
    assert_eq!(harness.settle(), "");
}
