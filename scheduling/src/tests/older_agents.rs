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
        (JobType::Batch, false, "amend#0"),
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
