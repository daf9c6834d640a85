//! Work goes only to agents that understand it, and what they already run is left alone.

use super::bench::*;

impl Bench {
    fn set_agents(&mut self, versions: &[&str]) {
        for (index, version) in versions.iter().enumerate() {
            let agent = AgentInfo { version: version.to_string(), ..AgentInfo::default() };
            self.edit_node(index, |node| node.status.agent = Some(agent));
        }
    }

    fn of_agents(versions: &[&str], count: u32) -> Self {
        let mut bench = Self::new(&vec![4; versions.len()], count);
        bench.set_agents(versions);
        bench
    }
}

#[test]
fn only_what_agents_act_on_keeps_work_from_older_ones() {
    let mut plain = Bench::of_agents(&["0.1.0"], 1).with(|group| group.specimen_note = "x".into());
    assert_eq!(plain.settle(), "0@n0");

    let mut bench = Bench::of_agents(&["0.1.0", "", "0.2.0"], 5).with(|group| group.specimen = "x".into());
    assert_eq!(bench.settle(), "0@n2 1@n2 2@n2 3@n2");
    let why = &bench.ready("j").message;
    assert!(why.contains("2 have an agent older than 0.2.0, which `specimen` needs"), "{why}");
    bench.set_agents(&["0.10.0"]);
    assert_eq!(bench.settle(), "4@n0");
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
        let mut bench = Bench::of_agents(&["0.1.0"], 1).of_type(r#type).running();
        bench.edit(|group| group.update.health_check = HealthCheck::Specimen);
        if has_new_tasks {
            bench.release("v2");
        }
        assert_eq!(bench.settle(), "", "{case}");
        let why = &bench.ready("j").message;
        assert!(why.contains("an agent older than 0.2.0") && !bench.wants["j"].is_empty(), "{case}: {why}");
        let status = &bench.jobs["j"].status.groups[0];
        assert!(status.updated == 0 && status.good_version < Some(bench.jobs["j"].metadata.generation), "{case}");
        bench.set_agents(&["0.2.0"]);
        assert_eq!(bench.settle(), steps, "{case}");
    }
}

#[test]
fn a_job_for_every_node_says_which_are_too_old() {
    let mut bench = Bench::of_agents(&["0.1.0", "0.2.0"], 1).of_type(JobType::System);
    bench.edit(|group| group.specimen = "x".into());
    bench.run();
    assert_eq!(bench.commands(), "v1");
    let why = "1 of 2 not placed: 1 node has an agent older than 0.2.0, which `specimen` needs";
    assert_eq!(bench.ready("j").message, why);
}

#[test]
fn a_setting_moves_only_the_instances_whose_agents_are_too_old_and_can_wait_for_ever() {
    let mut bench = Bench::of_agents(&["0.1.0", "0.2.0"], 2).with(|group| group.distinct_nodes = true).running();
    bench.edit(|group| (group.specimen, group.update.canaries, group.update.auto_revert) = ("x".into(), 1, true));
    assert_eq!(bench.settle(), "amend#1");
    bench.now = bench.now + Span::seconds(86_400).0;
    assert_eq!((bench.settle().as_str(), bench.state()), ("", RolloutState::Progressing));
    bench.set_agents(&["0.1.0", "0.2.0", "0.2.0"]);
    assert_eq!(bench.settle(), "0@n2");
    assert_eq!((bench.run(), bench.state()), (2, RolloutState::Complete));
}

#[test]
fn an_instance_that_fails_meanwhile_comes_back_on_the_good_version() {
    for has_new_tasks in [false, true] {
        let mut bench = Bench::of_agents(&["0.1.0"], 1).running().with(|group| group.specimen = "x".into());
        if has_new_tasks {
            bench.release("v2");
        }
        assert_eq!(bench.report(0, Phase::Failed, WAITING), "");
        assert_eq!(bench.report(0, Phase::Failed, DUE), "stop#0 0@n0");
        assert_eq!(bench.allocations[1].spec.job_version, bench.allocations[0].spec.job_version);
    }
}

#[test]
fn work_leaves_an_agent_that_goes_back_but_batch_work_that_has_begun_ends_there() {
    for (r#type, steps) in [(JobType::Service, "0@n1"), (JobType::Batch, "")] {
        let bench = Bench::of_agents(&["0.2.0"], 1).of_type(r#type);
        let mut bench = bench.with(|group| group.specimen = "x".into()).running();
        bench.set_agents(&["0.1.0"]);
        bench.edit(|group| group.restart.attempts += 1);
        assert_eq!(bench.settle(), "");
        assert_eq!(bench.holds(ConditionType::Ready), r#type.is_batch());
        bench.set_agents(&["0.1.0", "0.2.0"]);
        assert_eq!(bench.settle(), steps);
    }
}

#[test]
fn an_agent_whose_node_was_deleted_is_given_no_new_setting() {
    let mut bench = Bench::of_agents(&["0.1.0"], 1).running();
    bench.capacity.set_node(&"n0".into(), None);
    bench.edit(|group| group.specimen = "x".into());
    assert_eq!(bench.settle(), "");
}
